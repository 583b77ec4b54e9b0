#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/duration.h"
#include "launcher/overlay/output_fragment.h"
#include "launcher/spec/step_spec.h"

namespace ramify::step {

// Merges the ranks' pieces into one stream in which no two ranks share a line.
//
// Whole lines pass at once. A prompt is parked until the stream falls quiet, since the rest of its
// line is often just behind. Once shown it has the floor: the others are held until its line ends,
// or until they have waited too long and a newline is put in.
class LineMerger {
 public:
  // Marks a piece as standard error, where that has a label of its own.
  static constexpr std::uint32_t errors_mark = std::uint32_t{1} << 31U;

  explicit LineMerger(spec::OutputStyle style) : style_(std::move(style)) {}

  void add(const overlay::OutputFragment& fragment, TimePoint now);
  // A whole line of Ramify's own.
  void add_own(std::string_view line, TimePoint now) {
    add({own_messages, Form::lines, line}, now);
  }

  // A line for a terminal, which the next output or status erases. It waits for a whole line.
  void show_status(std::string_view line);

  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);
  // Holds nothing back any longer.
  void finish(TimePoint now);

  // What is ready to be written. The caller takes from it.
  std::string& output() { return output_; }

 private:
  using Form = overlay::OutputFragment::Form;
  static constexpr Rank own_messages{max_ranks};

  struct Waiting {
    Rank rank;
    Form form;
    std::string text;
    TimePoint since;
  };
  struct OpenLine {
    Rank rank;
    Form form;
    TimePoint since;
  };

  bool line_is_owned() const { return open_ && open_->form == Form::prompt; }
  void release_next(TimePoint now);
  void park(const overlay::OutputFragment& fragment, TimePoint now);
  std::string unpark(Rank rank);
  void write(const overlay::OutputFragment& fragment, TimePoint now);
  void close_line_before(const overlay::OutputFragment& next);

  spec::OutputStyle style_;
  std::string output_;
  std::optional<OpenLine> open_;
  TimePoint last_write_;
  bool status_shown_ = false;

  std::deque<Waiting> held_;
  std::list<Waiting> parked_;  // Oldest first.
  std::map<Rank, std::list<Waiting>::iterator> parked_by_rank_;
  std::size_t waiting_bytes_ = 0;
};

}  // namespace ramify::step
