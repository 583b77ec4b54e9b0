#include "launcher/agent/rank_output.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace ramify::agent {
namespace {

constexpr std::size_t read_size = std::size_t{64} * 1024;
constexpr Duration prompt_delay{50};
constexpr std::size_t tail_bytes = 512;
constexpr Duration linger_timeout{1000};
constexpr std::size_t max_after_linger = std::size_t{2} * 1024 * 1024;  // Twice the largest pipe.

}  // namespace

RankOutput::RankOutput(EventLoop& loop, const Reporter& reporter, tree::net::Stream stream)
    : loop_(loop),
      reporter_(reporter),
      ended_(stream == tree::net::Stream::output ? overlay::SubtreeState::output_ended
                                                 : overlay::SubtreeState::errors_ended),
      resume_timer_(loop),
      linger_(loop),
      window_([this](std::size_t) {
        if (!stalled_.empty() && !resume_timer_.pending()) resume_timer_.soon([this] { resume(); });
      }),
      emit_([this, stream](Bytes fragment) {
        reporter_.overlay().pass_output(stream, window_.charge(std::move(fragment)));
      }) {}

void RankOutput::add_source(Fd reader, const LineSplitter& splitter) {
  const bool is_pty = isatty(reader.get());
  const auto source = sources_.insert(
      sources_.end(), {FdWatcher(loop_, std::move(reader)), splitter, Timer(loop_), is_pty});
  source->pipe.when_readable([this, source] { read_or_queue(source); });
}

// The sender cannot be blocked, so while there is no credit only a bounded amount is kept.
void RankOutput::inject(Rank rank, std::string_view text) {
  if (text.empty() || (sources_.empty() && stage_ != Stage::running)) return;
  text = text.substr(0, overlay::max_line_size);
  injected_without_credit_ =
      window_.has_room() ? 0 : injected_without_credit_ + tree::net::cost_of(text.size());
  if (injected_without_credit_ > overlay::max_line_size) return;
  emit_(overlay::OutputFragment{rank, overlay::OutputFragment::Form::lines, text}.encode(
      text.ends_with('\n') ? "" : "\n"));
}

void RankOutput::on_ranks_ended() {
  stage_ = Stage::lingering;
  if (sources_.empty()) reporter_.overlay().reach(ended_);
  linger_.after(linger_timeout, [this] {
    stage_ = Stage::closing;
    for (auto source = sources_.begin(); source != sources_.end();) read_or_queue(source++);
  });
}

std::string_view RankOutput::tail(Rank rank) {
  const auto source =
      std::ranges::find(sources_, rank, [](const Source& any) { return any.splitter.rank(); });
  if (source != sources_.end()) feed(*source, read_some(source->pipe.fd(), read_size).data);
  return tail_[rank];
}

void RankOutput::feed(Source& source, std::string_view data) {
  if (data.empty()) return;
  std::string& text = tail_[source.splitter.rank()];
  text += data.substr(data.size() - std::min(data.size(), tail_bytes));
  text.erase(0, text.size() - std::min(text.size(), tail_bytes));
  source.splitter.feed(data, emit_);
}

// Sources that find the window closed queue for it, so that none is starved.
void RankOutput::read_or_queue(Sources::iterator source) {
  if (source->stalled) return;
  if (window_.has_room() && stalled_.empty()) {
    read(source);
  } else {
    source->stalled = true;
    stalled_.push_back(source);
  }
}

void RankOutput::resume() {
  while (window_.has_room() && !stalled_.empty()) {
    const auto source = stalled_.front();
    stalled_.pop_front();
    source->stalled = false;
    read(source);
  }
}

// A pty gives at most 4 KiB to a read, and a flood in fragments so small would be slow.
ReadResult RankOutput::read_block(const Source& source) {
  constexpr std::size_t min_flood_read = 1024;
  ReadResult result = read_some(source.pipe.fd(), read_size);
  if (!source.is_pty || result.data.size() < min_flood_read) return result;
  joined_reads_.clear();
  while (!result.data.empty()) {
    joined_reads_ += result.data;
    if (joined_reads_.size() == read_size) break;
    result = read_some(source.pipe.fd(), read_size - joined_reads_.size());
  }
  return {.data = joined_reads_};
}

// A read that finds nothing was made because a timer expired.
void RankOutput::read(Sources::iterator source) {
  const ReadResult result = read_block(*source);
  if (!result.data.empty()) {
    feed(*source, result.data);
  } else if (!result.ended) {
    source->splitter.pause(emit_);
  }
  if (stage_ == Stage::closing) source->read_after_linger += result.data.size();
  if (result.ended || (stage_ == Stage::closing &&
                       (result.data.empty() || source->read_after_linger > max_after_linger))) {
    if (!result.ended && warns_of_truncation_)
      reporter_.warn(source->splitter.rank(),
                     "left behind a process that still held its output; it is killed");
    close(source);
    return;
  }

  const auto again = [this, source] { read_or_queue(source); };
  source->pipe.when_readable(again);
  if (stage_ == Stage::closing) {
    source->timer.soon(again);
  } else if (!source->splitter.holds_prompt()) {
    source->timer.cancel();
  } else if (!source->timer.pending()) {
    source->timer.after(prompt_delay, again);
  }
}

void RankOutput::close(Sources::iterator source) {
  source->splitter.finish(emit_);
  sources_.erase(source);
  if (sources_.empty() && stage_ != Stage::running) reporter_.overlay().reach(ended_);
}

}  // namespace ramify::agent
