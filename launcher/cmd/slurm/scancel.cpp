#include <csignal>

#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::slurm {

Result<int> scancel(Query& query) {
  QueryOptions& options = query.options;
  const Words operands = query.operands;
  constexpr auto filters = std::to_array<QueryOption>(
      {"name", "partition", "state", "user", "me", "account", "nodelist"});
  const bool is_filtered =
      std::ranges::any_of(filters, [&](QueryOption name) { return options.has(name); });
  if (operands.empty() && !is_filtered)
    options.fail("name the jobs to cancel, or use --me for all");
  const auto signal = options.read("signal", parse_signal);
  if (const auto status = options.exit_early()) return *status;

  proto::RpcRequest request;
  proto::JobSelection& selection = *request.mutable_cancel();
  name_jobs(selection, operands);
  if (is_filtered) {
    const auto jobs = query.list_jobs(selection);
    if (!jobs || jobs->empty()) return jobs.map([](const auto&) { return 0; });
    selection.clear_jobs();
    for (const Entry& entry : *jobs) selection.add_jobs(client::label_of(entry.job()));
  }
  if (signal && signal != SIGKILL) {
    selection.mutable_signal()->set_number(*signal);
    const auto is_batch = [](const std::string& name) { return name.ends_with(".batch"); };
    const bool is_for_script = options.has("batch") || std::ranges::any_of(operands, is_batch);
    selection.mutable_signal()->set_to_script(is_for_script || options.has("full"));
    selection.mutable_signal()->set_to_steps(!is_for_script);
  }
  const auto is_id = [](std::string_view name) { return digits.find(name.substr(0, 1)) != npos; };
  selection.set_skips_unknown(!signal && std::ranges::all_of(selection.jobs(), is_id));
  return query.call(request).map([](const auto&) { return 0; });
}

}  // namespace ramify::cmd::slurm
