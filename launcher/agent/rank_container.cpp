#include "launcher/agent/rank_container.h"

#include "base/environment.h"
#include "launcher/agent/copies.h"
#include "launcher/agent/pmi_libraries.h"

namespace ramify::agent {

container::Request container_request(const HostPlan& plan, const cache::Placed& copies,
                                     const std::filesystem::path& step_directory) {
  const auto& environment = plan.launch.environment();
  const proto::Container& options = plan.options().container();
  container::Request request{.options = options,
                             .image = copies.image.empty() ? options.image() : copies.image,
                             .image_digest = copies.image_digest,
                             .cache = cache_settings(plan),
                             .environment = {environment.begin(), environment.end()},
                             .step_directory = step_directory};
  if (!copies.folder.empty()) request.mounts.push_back({copies.folder, copies.folder});
  if (const std::string target = pmi_libraries_in_container(step_directory); !target.empty())
    request.mounts.push_back({pmi_library_directory(), target, true});
  for (const proto::LaunchPlan::Program& program : plan.launch.programs()) {
    if (program.options().starts_among_copies() && !copies.folder.empty()) {
      request.directories.push_back({copies.folder, true});
    } else if (program.options().starts_in_step_directory()) {
      request.directories.push_back({step_directory, true});
    } else {
      // The plan gives a program PWD only if its directory was named.
      request.directories.push_back(
          {program.directory(), find_variable(program.variables(), "PWD").has_value()});
    }
  }
  return request;
}

std::string pmi_libraries_in_container(const std::filesystem::path& step_directory) {
  return pmi_library_directory().empty() ? "" : step_directory / "libpmi";
}

}  // namespace ramify::agent
