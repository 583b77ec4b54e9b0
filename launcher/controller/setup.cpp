#include "launcher/controller/setup.h"

#include <sys/auxv.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/os/executable.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/controller/database.h"
#include "launcher/controller/local_disk.h"
#include "launcher/controller/setup_review.h"
#include "launcher/spec/allocation.h"

namespace ramify::controller {

proto::ControllerSetup own_setup(proto::ClusterConfig cluster) {
  proto::ControllerSetup record;
  *record.mutable_cluster() = std::move(cluster);
  const std::string executable = os::own_executable();
  record.set_executable(executable);

  // A site may install a version by changing a symbolic link on this path.
  std::error_code absent;
  const auto* const started_as =
      reinterpret_cast<const char*>(getauxval(AT_EXECFN));  // NOLINT(performance-no-int-to-ptr)
  const auto path = std::filesystem::absolute(started_as, absent);
  const bool leads_here = path.filename() == "ramify" && equivalent(path, executable, absent);
  record.set_installed_path(leads_here ? path.native() : executable);
  return record;
}

void change_file(proto::ClusterConfig& cluster, const std::string& file) {
  if (file.empty()) return;
  const bool is_virtual = cluster.is_virtual();
  cluster.Clear();
  cluster.set_is_virtual(is_virtual);
  cluster.set_file(file);
}

Result<CheckedSetup> check_setup(const client::StateDirectory& directory,
                                 proto::ControllerSetup record, bool force) {
  if (const Status local = check_local_disk(directory.path()); !local) return fail(local.error());
  record.clear_files();
  std::vector<std::string> notices;
  const auto warn = [&](const std::string& warning) { notices.push_back(warning); };
  const auto read_and_keep = [&](const std::filesystem::path& path) {
    Result<std::string> contents = client::read_config_file(path);
    if (!contents) return contents;
    proto::ControllerSetup::File& file = *record.add_files();
    file.set_path(path.native());
    file.set_contents(*contents);
    return contents;
  };
  auto inventory = client::load_inventory(record.cluster(), warn, read_and_keep);
  if (!inventory) return fail(inventory.error());
  if (record.cluster().is_virtual() && inventory->size() > spec::max_virtual_hosts) {
    return fail("--virtual-hosts: one machine plays at most {} hosts, and the file has {}",
                spec::max_virtual_hosts, inventory->size());
  }

  const auto queue = Database::read_queue(directory.database());
  if (!queue) return fail(queue.error());
  const auto effects = review_setup(*inventory, *queue, force);
  if (!effects) return fail(effects.error());
  std::ranges::for_each(*effects, warn);
  return CheckedSetup{{std::move(record), std::move(*inventory)},
                      std::move(notices),
                      !std::ranges::all_of(queue->jobs, is_pending)};
}

Result<Setup> restore_setup(proto::ControllerSetup record) {
  const auto read_kept = [&](const std::filesystem::path& path) -> Result<std::string> {
    for (const proto::ControllerSetup::File& file : record.files()) {
      if (file.path() == path.native()) return file.contents();
    }
    return fail("{}", errno_text(ENOENT));
  };
  auto inventory = client::load_inventory(record.cluster(), {}, read_kept);
  if (!inventory) return fail(inventory.error());
  return Setup{std::move(record), std::move(*inventory)};
}

}  // namespace ramify::controller
