#include "launcher/agent/solo_watch.h"

#include "base/file.h"
#include "base/text.h"
#include "launcher/process/spawn.h"
#include "launcher/step/variables.h"

namespace ramify {
namespace {

constexpr Duration least_between_looks{2};
constexpr std::chrono::seconds time_to_call{5};
constexpr int deepest_wrapping = 8;
constexpr std::size_t most_children_seen = 4;

std::string read_of(pid_t pid, std::string_view file) {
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
  constexpr std::uint64_t telling_kb = 800;
  for (std::size_t at = 0; (at = smaps.find(" r-xp ", at)) != npos; ++at) {
    const std::string_view mapping = smaps.substr(at);
    const std::string_view heading = mapping.substr(0, mapping.find('\n'));
    if (!names_mpi_library(heading)) continue;
    const std::uint64_t size = cgroup::value_of("Size:", mapping).value_or(0);
    const std::uint64_t touched = cgroup::value_of("Rss:", mapping).value_or(0);
    const bool is_locked = cgroup::value_of("Locked:", mapping) > 0U;  // And so all resident.
    if (!is_locked && size > small_library_kb && touched > std::min(size / 2, telling_kb))
      return std::string(heading.substr(heading.find('/')));
  }
  return std::nullopt;
}

SoloWatch::SoloWatch(EventLoop& loop, const Custody& custody, const Reporter& reporter,
                     const pmi::Job& job, bool withholds_pmi)
    : custody_(custody),
      reporter_(reporter),
      job_(job),
      withholds_pmi_(withholds_pmi),
      next_look_(loop) {
  next_look_.after(least_between_looks, [this] { look(); });
}

void SoloWatch::rank_exited(Rank rank) {
  if (soloist_ && soloist_->rank == rank && next_look_.pending()) warn();
}

void SoloWatch::look() {
  if (custody_.ranks().empty()) return;
  const auto [pid, rank] = *custody_.ranks().rbegin();
  if (auto cause = find_cause(pid, 0)) {
    soloist_ = {rank, std::move(*cause)};
    next_look_.after_awake(time_to_call, [this] { warn(); });
    return;
  }
  const auto age = std::chrono::floor<Duration>(Clock::now() - start_);
  next_look_.after(std::max(least_between_looks, age / 8), [this] { look(); });
}

std::optional<std::string> SoloWatch::find_cause(pid_t pid, int depth) const {
  // The summary is much cheaper for the kernel to make.
  const auto library = names_mpi_library(read_of(pid, "maps"))
                           ? initialized_mpi_in(read_of(pid, "smaps"))
                           : std::nullopt;
  if (!library) {
    if (depth == deepest_wrapping) return std::nullopt;
    const std::string list = read_of(pid, fmt::format("task/{}/children", pid));
    const auto children = words(list);
    for (const std::string_view child :
         std::span(children).last(std::min(children.size(), most_children_seen))) {
      if (auto cause = find_cause(parse_number<pid_t>(child).value_or(0), depth + 1)) return cause;
    }
    return std::nullopt;
  }

  const std::string text = read_of(pid, "environ");
  const auto environment = split(text, '\0');
  const auto name_space = find_variable(environment, "PMIX_NAMESPACE");
  const auto descriptor = find_variable(environment, "PMI_FD");
  const bool has_other_launcher = (name_space && name_space != job_.name_space) ||
                                  (descriptor && descriptor != std::to_string(extra_descriptor)) ||
                                  find_variable(environment, "PMI_PORT") ||
                                  find_variable(environment, "PALS_APINFO");  // Cray's PMI.
  if (has_other_launcher) return std::nullopt;
  if (withholds_pmi_) return "--mpi=none hides the launcher from it. Leave that out";
  if (!name_space || !descriptor) {
    return "a wrapper, such as a container, sudo or 'env -i', has dropped the PMI_* or PMIX_* "
           "variables. Have it pass them on, and descriptor PMI_FD too";
  }
  return fmt::format(
      "{} was built, or is set, to use neither PMI nor PMIx. Unless the program never calls "
      "MPI_Init, check that, and that it is the MPI that you meant",
      *library);
}

void SoloWatch::warn() {
  next_look_.cancel();
  reporter_.warn(soloist_->rank,
                 fmt::format("started MPI without contacting the launcher, so each of the {} ranks "
                             "runs alone, as rank 0 of 1. The likely cause: {}",
                             job_.size(), soloist_->cause));
}

}  // namespace ramify
