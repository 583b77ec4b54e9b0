#include "launcher/step/line_merger.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ramify::step {
namespace {

constexpr Duration quiet_time{50};
constexpr std::chrono::seconds max_parked_time{1};
constexpr std::chrono::seconds max_held_time{2};
constexpr std::size_t max_waiting_bytes = 8 * overlay::max_line_size;
constexpr std::string_view erase_line = "\x1b[K";

std::size_t weight_of(std::string_view text) { return text.size() + 64; }

}  // namespace

void LineMerger::add(const overlay::OutputFragment& fragment, TimePoint now) {
  if (line_is_owned() && open_->rank == fragment.rank) {
    write(fragment, now);
  } else if (fragment.form == Form::prompt) {
    park(fragment, now);
  } else if (std::string start = unpark(fragment.rank); line_is_owned()) {
    held_.push_back({fragment.rank, fragment.form, std::move(start.append(fragment.text)), now});
    waiting_bytes_ += weight_of(held_.back().text);
  } else {
    write(
        {fragment.rank, fragment.form, start.empty() ? fragment.text : start.append(fragment.text)},
        now);
  }
  tick(now);
}

void LineMerger::show_status(std::string_view line) {
  if (std::exchange(status_shown_, false)) output_ += erase_line;
  if (open_ || line.empty()) return;
  output_.append(line).append("\r");
  status_shown_ = true;
}

std::optional<TimePoint> LineMerger::deadline() const {
  if (held_.empty() && parked_.empty()) return std::nullopt;
  if (waiting_bytes_ > max_waiting_bytes || (!line_is_owned() && !held_.empty())) {
    return TimePoint::min();
  }
  const TimePoint oldest = std::min(held_.empty() ? TimePoint::max() : held_.front().since,
                                    parked_.empty() ? TimePoint::max() : parked_.front().since);
  if (line_is_owned()) return std::max(oldest, open_->since) + max_held_time;
  return std::min(last_write_ + quiet_time, oldest + max_parked_time);
}

void LineMerger::tick(TimePoint now) {
  for (auto due = deadline(); due && *due <= now; due = deadline()) release_next(now);
}

void LineMerger::finish(TimePoint now) {
  while (deadline()) release_next(now);
  if (style_.ends_last_line) end_line();
}

void LineMerger::end_line() {
  if (std::exchange(open_, std::nullopt)) output_ += '\n';
}

void LineMerger::release_next(TimePoint now) {
  if (held_.empty()) {
    const Rank rank = parked_.front().rank;
    write({rank, Form::prompt, unpark(rank)}, now);
  }
  for (; !held_.empty(); held_.pop_front()) {
    const Waiting& next = held_.front();
    waiting_bytes_ -= weight_of(next.text);
    write({next.rank, next.form, next.text}, now);
  }
}

void LineMerger::park(const overlay::OutputFragment& fragment, TimePoint now) {
  const auto [entry, is_new] = parked_by_rank_.try_emplace(fragment.rank);
  if (is_new)
    entry->second = parked_.insert(parked_.end(), {fragment.rank, fragment.form, "", now});
  entry->second->text += fragment.text;
  waiting_bytes_ += fragment.text.size();
}

std::string LineMerger::unpark(Rank rank) {
  const auto entry = parked_by_rank_.extract(rank);
  if (!entry) return {};
  std::string text = std::move(entry.mapped()->text);
  parked_.erase(entry.mapped());
  waiting_bytes_ -= text.size();
  return text;
}

void LineMerger::write(const overlay::OutputFragment& fragment, TimePoint now) {
  const bool continues = open_ && open_->rank == fragment.rank;
  if (continues) open_->form = fragment.form;
  if (fragment.text.empty()) return;
  show_status("");
  if (open_ && !continues) close_line_before(fragment);

  const auto& form =
      number(fragment.rank) & errors_mark ? style_.errors_label : style_.output_label;
  if (!form || fragment.rank == own_messages) {
    output_ += fragment.text;
  } else {
    const std::string label = form->of(origin_of_(Rank{number(fragment.rank) & ~errors_mark}));
    for (std::string_view rest = fragment.text; !rest.empty();) {
      if (!continues || rest.size() < fragment.text.size()) output_ += label;
      const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      output_ += line;
      rest.remove_prefix(line.size());
    }
  }

  last_write_ = now;
  if (fragment.text.ends_with('\n')) {
    open_.reset();
  } else if (!continues) {
    open_ = {fragment.rank, fragment.form, now};
  }
}

// A newline is inserted only between lines of text, and never into binary data.
void LineMerger::close_line_before(const overlay::OutputFragment& next) {
  const bool stream_of_bytes =
      open_->form == Form::binary || (open_->form == Form::overlong && next.form == Form::overlong);
  if (style_.output_label || next.rank == own_messages ||
      (style_.separates_lines && !stream_of_bytes))
    output_ += '\n';
}

}  // namespace ramify::step
