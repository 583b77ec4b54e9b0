#include "launcher/agent/line_splitter.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace ramify::agent {
namespace {

// A program that buffers its output writes it in multiples of this, and stops in mid-line for as
// long as it computes. Nobody waits for such a half line, and showing it would tear it.
constexpr std::size_t stdio_block = 4096;

// Up to and including the last newline.
std::string_view whole_lines(std::string_view bytes) {
  const auto* last = static_cast<const char*>(memrchr(bytes.data(), '\n', bytes.size()));
  return bytes.substr(0, last ? last + 1 - bytes.data() : 0);
}

bool looks_like_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char c) {
    return (c < ' ' && (c < '\a' || c > '\r') && c != '\033') || c >= 0xf8;
  });
}

}  // namespace

void LineSplitter::feed(std::string_view bytes, const Emit& emit) {
  if (only_rank_) {
    send(Form::binary, bytes, emit);
    return;
  }
  ends_stdio_block_ = bytes.size() % stdio_block == 0;
  is_binary_ = bytes.find('\0') != npos || (is_binary_ && bytes.find('\n') == npos);

  if (const std::string_view lines = whole_lines(bytes); !lines.empty()) {
    send(line_length_ > overlay::max_line_size ? Form::overlong : Form::lines, lines, emit);
    bytes.remove_prefix(lines.size());
    line_length_ = 0;
  }
  line_length_ += bytes.size();
  if (line_length_ > overlay::max_line_size) {
    send(Form::overlong, bytes, emit);
  } else {
    held_ += bytes;
  }
}

void LineSplitter::pause(const Emit& emit) {
  if (holds_prompt()) send(Form::prompt, {}, emit);
}

void LineSplitter::finish(const Emit& emit) {
  if (line_length_ > 0 && line_length_ <= overlay::max_line_size) send(Form::last, {}, emit);
}

void LineSplitter::send(Form form, std::string_view more, const Emit& emit) {
  if (form != Form::lines && (is_binary_ || !looks_like_text(held_))) form = Form::binary;
  emit(overlay::OutputFragment{rank_, form, held_}.encode(more));
  held_.clear();
  if (held_.capacity() > 16 * stdio_block) held_.shrink_to_fit();
}

}  // namespace ramify::agent
