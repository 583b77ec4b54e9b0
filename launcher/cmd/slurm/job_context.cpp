#include "base/environment.h"
#include "base/file.h"
#include "base/size.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/client/state_directory.h"
#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::slurm {

void JobContext::load_file(const std::string& path) {
  if (files.contains(path)) return;
  files.emplace(path, read_file(path, 64 * mebibyte).map_error([&](const Error& error) {
    return Error{fmt::format("cannot read {}: {}", quote(path), error.message)};
  }));
}

void JobContext::load_for(const JobOptions& options, bool is_new_job) {
  if (const auto path = options.text("nodefile")) load_file(*path);
  for (const auto& list : {options.text("nodelist"), options.text("exclude")}) {
    if (list && list->find('/') != npos) load_file(*list);
  }
  if (!is_new_job || inventory || (!options.has("gpus") && !options.has("ntasks-per-gpu"))) return;
  proto::ClusterConfig config;
  config.set_file(variable(client::config_variable));
  const auto endpoint = client::StateDirectory(std::nullopt, caller.environment).endpoint();
  if (auto loaded = client::load_inventory(endpoint ? endpoint->cluster() : config))
    inventory = std::move(*loaded);
}

std::string JobContext::variable(std::string_view name) const {
  return std::string(find_variable(caller.environment, name).value_or(""));
}

}  // namespace ramify::cmd::slurm
