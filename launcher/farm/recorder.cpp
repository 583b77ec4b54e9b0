#include "launcher/farm/recorder.h"

#include <utility>

#include "base/text.h"
#include "launcher/farm/tally.h"

namespace ramify::farm {
namespace {

std::string describe_attempts(const Task& task, bool runs_again) {
  if (runs_again) return ". It will run again";
  return task.next_attempt() > 1 ? fmt::format(", in attempt {}", task.next_attempt()) : "";
}

// To a POSIX shell, "a &>b" puts "a" into the background.
std::string_view advice_on_background(const Task& task) {
  const bool is_misread = task.shell.empty() && task.command.find("&>") != npos;
  return is_misread ? "For '&>', begin the file with #!/bin/bash" : "End the line with 'wait'";
}

}  // namespace

Status Recorder::add_output(const proto::FarmReport::Output& block) {
  const AttemptId id{block.id()};
  if (is_truncated(id)) return {};
  Printer::Entry& entry = entries_[id];
  Status kept = (block.is_errors() ? entry.errors : entry.output).append(block.data());
  if (!kept) {
    entries_.erase(id);
    truncated_.insert(id);
  }
  return kept;
}

Printer::Entry Recorder::finish(const Attempt& attempt, const Outcome& outcome,
                                const std::string& hosts, bool runs_again) {
  // The output of an attempt that lost a host is incomplete, and the next will print it again.
  const bool is_loss = outcome.cause() == Outcome::HOST_LOST;
  const auto output = entries_.extract(attempt.id);
  Printer::Entry entry = output && !is_loss ? std::move(output.mapped()) : Printer::Entry();

  const Task& task = attempt.task;
  const bool is_explained = outcome.cause() == Outcome::INTERRUPTED || (is_loss && runs_again);
  if (!is_success(outcome) && !is_explained) {
    entry.message =
        fmt::format("{}:{}: {} on {} {}{}", farm_.tasks.name, task.line, quote(task.command), hosts,
                    describe(outcome, farm_.settings), describe_attempts(task, runs_again));
  } else if (is_success(outcome) && outcome.left_processes()) {
    entry.message = fmt::format("{}:{}: {} on {} left processes running, which were killed. {}",
                                farm_.tasks.name, task.line, quote(task.command), hosts,
                                advice_on_background(task));
  }
  if (farm_.log)
    entry.record = format_record(attempt, outcome, hosts, std::chrono::system_clock::now());
  return entry;
}

}  // namespace ramify::farm
