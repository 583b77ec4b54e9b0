#include "launcher/agent/singleton_detector.h"

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "base/text.h"

namespace ramify::agent {
namespace {

constexpr Duration min_poll_interval{2};
constexpr std::chrono::seconds connect_timeout{5};
constexpr int max_wrapper_depth = 8;
constexpr std::size_t max_children_checked = 4;

std::string read_proc(pid_t pid, std::string_view file) {
  return read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

bool names_mpi_library(std::string_view text) {
  return text.find("/libmpi.so") != npos || text.find("/libmpich.so") != npos ||
         text.find("/libmpi_") != npos;
}

}  // namespace

// Merely loading a library touches little of its code: up to 500 kB of Intel's 30 MB, and under
// 100 kB of the others'. MPI_Init touches more than half, or over a megabyte.
std::optional<std::string> initialized_mpi_in(std::string_view smaps) {
  constexpr std::uint64_t small_library_kb = 600;  // Language bindings, say.
  constexpr std::uint64_t threshold_kb = 800;
  for (std::size_t at = 0; (at = smaps.find(" r-xp ", at)) != npos; ++at) {
    const std::string_view mapping = smaps.substr(at);
    const std::string_view heading = mapping.substr(0, mapping.find('\n'));
    if (!names_mpi_library(heading)) continue;
    const std::uint64_t size = cgroup::value_of("Size:", mapping).value_or(0);
    const std::uint64_t touched = cgroup::value_of("Rss:", mapping).value_or(0);
    const bool is_locked = cgroup::value_of("Locked:", mapping) > 0U;  // And so all resident.
    if (!is_locked && size > small_library_kb && touched > std::min(size / 2, threshold_kb))
      return std::string(heading.substr(heading.find('/')));
  }
  return std::nullopt;
}

std::optional<std::string> explain_singleton(const HostPlan& plan, std::string_view variables,
                                             std::string_view library) {
  const auto environment = split(variables, '\0');
  const auto name_space = find_variable(environment, "PMIX_NAMESPACE");
  const auto descriptor = find_variable(environment, "PMI_FD");
  const auto port = find_variable(environment, "PMI_PORT");
  const bool has_other_launcher =
      (name_space && name_space != plan.world.name_space) ||
      (descriptor && descriptor != std::to_string(os::extra_descriptor)) ||
      (port && !plan.options().uses_pmi_port()) ||
      find_variable(environment, "PALS_APINFO");  // Cray's PMI.
  if (has_other_launcher) return std::nullopt;
  if (plan.options().withholds_pmi())
    return "--mpi=none hides the launcher from it. Leave that out";
  if (!name_space || (!descriptor && !port)) {
    return "a wrapper, such as a container, sudo or 'env -i', has dropped the PMI_* or PMIX_* "
           "variables. Have it pass them on, and descriptor PMI_FD too";
  }
  return fmt::format(
      "{} was built, or is set, to use neither PMI nor PMIx. Unless the program never calls "
      "MPI_Init, check that, and that it is the MPI that you meant",
      library);
}

SingletonDetector::SingletonDetector(EventLoop& loop, const HostPlan& plan,
                                     const ProcessTracker& tracker, const FenceMonitor& clients,
                                     const Reporter& reporter)
    : plan_(plan), tracker_(tracker), clients_(clients), reporter_(reporter), next_poll_(loop) {
  next_poll_.after(min_poll_interval, [this] { poll(); });
}

void SingletonDetector::on_exited(Rank rank) {
  if (warning_.has_rank() && Rank{warning_.rank()} == rank && next_poll_.pending()) warn();
}

void SingletonDetector::poll() {
  if (tracker_.ranks().empty() || clients_.any_connected()) return;
  const auto [pid, rank] = *tracker_.ranks().rbegin();
  if (const auto cause = find_cause(pid, 0)) {
    warning_.set_is_singleton(true);
    warning_.set_rank(number(rank));
    warning_.set_text(
        fmt::format("started MPI without contacting the launcher, so each of the {} ranks "
                    "runs alone, as rank 0 of 1. The likely cause: {}",
                    plan_.world.size(), *cause));
    next_poll_.after_running(connect_timeout, [this] { warn(); });
    return;
  }
  const auto age = std::chrono::floor<Duration>(Clock::now() - start_);
  next_poll_.after(std::max(min_poll_interval, age / 8), [this] { poll(); });
}

std::optional<std::string> SingletonDetector::find_cause(pid_t pid, int depth) const {
  // The kernel produces maps much more cheaply than smaps.
  const auto library = names_mpi_library(read_proc(pid, "maps"))
                           ? initialized_mpi_in(read_proc(pid, "smaps"))
                           : std::nullopt;
  if (library) return explain_singleton(plan_, read_proc(pid, "environ"), *library);
  if (depth == max_wrapper_depth) return std::nullopt;
  const std::string list = read_proc(pid, fmt::format("task/{}/children", pid));
  const auto children = words(list);
  for (const auto child :
       std::span(children).last(std::min(children.size(), max_children_checked))) {
    if (auto cause = find_cause(parse_number<pid_t>(child).value_or(0), depth + 1)) return cause;
  }
  return std::nullopt;
}

void SingletonDetector::warn() {
  next_poll_.cancel();
  if (!clients_.any_connected()) reporter_.warn(warning_);
}

}  // namespace ramify::agent
