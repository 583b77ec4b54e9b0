#include <csignal>

#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd::slurm {
namespace {

// Returns whether any job is left.
Result<bool> narrow_by_filters(QueryOptions& options, proto::JobSelection& selection,
                               const spec::InvocationContext& caller) {
  return fetch_jobs(selection, caller).map([&](const proto::Listing& listing) {
    std::vector<Entry> jobs(listing.jobs().begin(), listing.jobs().end());
    filter_jobs(options, jobs);
    selection.clear_jobs();
    for (const Entry& entry : jobs) selection.add_jobs(client::label_of(entry.job()));
    return !jobs.empty();
  });
}

Result<int> cancel_jobs(QueryOptions& options, Words operands,
                        const spec::InvocationContext& caller) {
  constexpr auto filters = std::to_array<QueryOption>(
      {"name", "partition", "state", "user", "me", "account", "nodelist"});
  const bool is_filtered =
      std::ranges::any_of(filters, [&](QueryOption name) { return options.has(name); });
  if (operands.empty() && !is_filtered)
    options.fail("name the jobs to cancel, or use --me for all");
  const auto signal = options.read("signal", parse_signal, exit_status::failure);
  if (const auto status = options.exit_early()) return *status;

  proto::RpcRequest call;
  proto::JobSelection& selection = *call.mutable_cancel();
  name_jobs(selection, operands);
  const Result<bool> has_jobs = is_filtered ? narrow_by_filters(options, selection, caller) : true;
  if (!has_jobs) return fail(has_jobs.error());
  if (const auto status = options.exit_early()) return *status;
  if (!*has_jobs) return 0;
  if (signal && signal != SIGKILL) {
    selection.mutable_signal()->set_number(*signal);
    const bool is_for_script =
        options.has("batch") || std::ranges::any_of(operands, [](const std::string& name) {
          return name.ends_with(".batch");
        });
    selection.mutable_signal()->set_to_script(is_for_script || options.has("full"));
    selection.mutable_signal()->set_to_steps(!is_for_script);
  }
  selection.set_skips_unknown(!signal &&
                              std::ranges::all_of(selection.jobs(), [](std::string_view name) {
                                return digits.find(name.substr(0, 1)) != npos;
                              }));
  return call_controller({std::nullopt, caller.environment}, call).map([](const auto&) {
    return 0;
  });
}

}  // namespace

int scancel(Words arguments, const spec::InvocationContext& caller) {
  QueryOptions options(scancel_table);
  const auto operands = options.add_mixed_words(arguments);
  return status_or_report(cancel_jobs(options, operands, caller));
}

}  // namespace ramify::cmd::slurm
