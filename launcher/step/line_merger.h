#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/duration.h"
#include "launcher/overlay/output_fragment.h"
#include "launcher/spec/job_spec.h"

namespace ramify::step {

// Merges the ranks' output fragments into one stream in which no two ranks share a line.
//
// Whole lines pass at once. A prompt (an unfinished line) is parked until the stream falls quiet,
// since the rest of its line often follows at once. When a prompt is shown, its rank owns the line:
// other ranks' output is held until the line ends, or until a newline is inserted after a timeout.
class LineMerger {
 public:
  // This bit of a fragment's rank marks it as standard error, if that has a label of its own.
  static constexpr std::uint32_t errors_mark = std::uint32_t{1} << 31U;
  static constexpr Rank own_messages{max_ranks};  // The rank of Ramify's own lines.

  // Gives the facts for a label of the line that the rank has just written.
  using OriginOf = std::function<spec::LineOrigin(Rank)>;

  LineMerger(spec::OutputStyle style, OriginOf origin_of)
      : style_(std::move(style)), origin_of_(std::move(origin_of)) {}

  void add(const overlay::OutputFragment& fragment, TimePoint now);

  // Shows a status line on a terminal until the next output. It is skipped while a line is open.
  void show_status(std::string_view line);

  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);
  // The rank that has left a line unfinished will not go on with it.
  void end_line();
  // Releases all output that is held or parked.
  void finish(TimePoint now);

  // The bytes that are ready to be written. The caller removes those that it takes.
  std::string& output() { return output_; }

 private:
  using Form = overlay::OutputFragment::Form;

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
  OriginOf origin_of_;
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
