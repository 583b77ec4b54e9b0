#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "launcher/overlay/output_fragment.h"

namespace ramify::agent {

// Cuts what one rank writes to one stream into fragments, at the ends of lines where it can.
class LineSplitter {
 public:
  using Emit = std::function<void(Bytes encoded_fragment)>;

  // A step's only rank cannot be interleaved with another, so its bytes pass unbuffered.
  LineSplitter(Rank rank, bool only_rank) : rank_(rank), only_rank_(only_rank) {}

  Rank rank() const { return rank_; }

  // `bytes` is what one read gave.
  void feed(std::string_view bytes, const Emit& emit);
  // Whether an unfinished line is held that should be shown if the rank now pauses.
  bool holds_prompt() const { return !held_.empty() && !ends_stdio_block_; }
  void pause(const Emit& emit);
  void finish(const Emit& emit);

 private:
  using Form = overlay::OutputFragment::Form;

  void send(Form form, std::string_view more, const Emit& emit);

  Rank rank_;
  bool only_rank_;
  std::string held_;
  std::size_t line_length_ = 0;  // Of the unfinished line, sent or held.
  bool ends_stdio_block_ = false;
  bool is_binary_ = false;
};

}  // namespace ramify::agent
