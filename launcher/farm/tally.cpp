#include "launcher/farm/tally.h"

#include <algorithm>

#include "base/os/spawn.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::farm {
namespace {

constexpr std::size_t max_failed_lines = 10;

// Digits that would be noise are left out.
std::string format_roughly(Duration time) {
  if (time >= std::chrono::hours(1)) time = std::chrono::round<std::chrono::minutes>(time);
  if (time >= std::chrono::seconds(1)) time = std::chrono::round<std::chrono::seconds>(time);
  return format_duration(time);
}

}  // namespace

void Tally::add(const Task& task, const Outcome& outcome) {
  if (is_success(outcome)) {
    ++succeeded;
  } else if (outcome.cause() != Outcome::INTERRUPTED) {
    ++failed;
    failed_lines.insert(task.line);
    if (failed_lines.size() > max_failed_lines) failed_lines.erase(*failed_lines.rbegin());
  }
}

std::string Tally::progress(std::uint64_t running, Duration elapsed) const {
  const std::uint64_t ended = succeeded + failed;
  const std::uint64_t done = ended + std::max(skipped, expected_skips);
  std::string text =
      total ? fmt::format("{} of {} done", std::min(done, *total), count_of(*total, "task"))
            : count_of(done, "task") + " done";
  if (failed > 0) text += fmt::format(", {} failed", failed);
  text += fmt::format(", {} running", running);
  if (ended == 0 || done >= total.value_or(0)) return text;
  const auto left = elapsed * (static_cast<double>(*total - done) / static_cast<double>(ended));
  return fmt::format("{}, about {} left", text,
                     format_roughly(std::chrono::ceil<std::chrono::seconds>(left)));
}

std::string Tally::summary(Duration elapsed) const {
  const std::uint64_t done = succeeded + failed + skipped;
  const std::uint64_t all = std::max(done, total.value_or(0));
  std::string text = fmt::format("{} in {}: {} succeeded", count_of(all, "task"),
                                 format_roughly(elapsed), succeeded);
  if (failed > 0) {
    text += fmt::format(", {} failed ({} {}{})", failed, failed == 1 ? "line" : "lines",
                        join(failed_lines, ", "), failed > failed_lines.size() ? " and more" : "");
  }
  if (skipped > 0) text += fmt::format(", {} had succeeded before", skipped);
  if (all > done) text += fmt::format(", {} unfinished", all - done);
  return total ? text : text + ", and the rest unfinished or unread";
}

std::string describe(const Outcome& outcome, const proto::FarmSettings& settings) {
  const std::uint64_t memory = settings.memory_per_rank() * std::max(settings.ranks(), 1U);
  switch (outcome.cause()) {
    case Outcome::NOT_STARTED: return fmt::format("did not start ({})", outcome.detail());
    case Outcome::TIMED_OUT:
      return "timed out after " + format_duration(Duration(settings.timeout_ms()));
    case Outcome::OUT_OF_MEMORY:
      return fmt::format("ran out of memory at its limit of {}", format_size(memory));
    case Outcome::INTERRUPTED: return "was interrupted";
    case Outcome::HOST_LOST: return "lost a host";
    default: return os::describe_wait_status(outcome.wait_status());
  }
}

}  // namespace ramify::farm
