#include "launcher/cmd/doctor/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/host_list.h"
#include "base/step_result.h"
#include "launcher/step/console.h"

namespace ramify::cmd::doctor {
namespace {

constexpr std::chrono::seconds min_wait_shown{2};

}  // namespace

Progress::Progress() : is_terminal_(step::Console::is_terminal()) {}

void Progress::begin(std::string activity, std::string detail) {
  if (!is_terminal_ && activity != activity_) write_all(STDERR_FILENO, format_message(activity));
  activity_ = std::move(activity);
  detail_ = std::move(detail);
  began_ = Clock::now();
  show_waiting({});
}

void Progress::show_waiting(std::span<const std::string> awaited) {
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
