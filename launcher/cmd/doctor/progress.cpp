#include "launcher/cmd/doctor/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/host_list.h"
#include "base/text.h"
#include "launcher/step/console.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::chrono::seconds min_wait_shown{2};

std::string activity_of(const TestRun& test) {
  const std::string_view where = test.host_ranks.size() > 1 ? "across hosts" : "on each host";
  switch (test.layer) {
    case Layer::reach: return "reaching each host";
    case Layer::survey: return "reading hardware and limits";
    case Layer::start: return "starting 'true' in every slot";
    case Layer::pmi: return fmt::format("wiring up PMI-1 {}", where);
    case Layer::pmix: return fmt::format("wiring up PMIx {}", where);
    case Layer::network: return "connecting hosts to each other";
    case Layer::libraries: return "listing the program's libraries";
    case Layer::mpi: break;
  }
  return test.is_timed ? "timing the start-up" : fmt::format("running the program {}", where);
}

}  // namespace

Progress::Progress() : is_terminal_(step::Console::is_terminal()) {}

void Progress::begin(std::string activity, std::string detail) {
  if (!is_terminal_ && activity != activity_) write_all(STDERR_FILENO, format_message(activity));
  activity_ = std::move(activity);
  detail_ = std::move(detail);
  began_ = Clock::now();
  wait_for({});
}

void Progress::begin(std::span<const TestRun> tests) {
  const std::uint64_t most = std::ranges::max(tests, {}, &TestRun::ranks).ranks();
  begin(activity_of(tests.front()), most > 1 ? ", with " + count_of(most, "rank") : "");
}

void Progress::wait_for(std::span<const std::string> awaited) {
  std::string line = fmt::format("ramify: {}{}", activity_, detail_);
  const auto waited = std::chrono::floor<std::chrono::seconds>(Clock::now() - began_);
  if (waited >= min_wait_shown && !awaited.empty())
    line += fmt::format("; waiting {} for {}", format_duration(waited), fold_hosts(awaited));
  redraw(std::move(line));
}

void Progress::redraw(std::string line) {
  if (!is_terminal_ || line == drawn_) return;
  if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground >= 0 && foreground != getpgrp())
    return;
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  write_all(STDERR_FILENO, "\r\33[K" + line.substr(0, size.ws_col > 0 ? size.ws_col - 1 : 79));
  drawn_ = std::move(line);
}

}  // namespace ramify::cmd::doctor
