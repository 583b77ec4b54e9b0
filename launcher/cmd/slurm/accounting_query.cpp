#include "launcher/cmd/slurm/accounting_query.h"

#include <set>
#include <utility>

#include "base/step_result.h"
#include "launcher/cmd/cluster_command.h"

namespace ramify::cmd::slurm {

AccountingQuery::AccountingQuery(const OptionTable& table, Words arguments,
                                 spec::InvocationContext context)
    : caller(std::move(context)), options(table) {
  options.add_variables(caller.environment);
  operands = options.add_mixed_words(arguments);
}

Result<proto::RpcResponse> AccountingQuery::call(proto::RpcRequest request) const {
  return call_controller(directory(), std::move(request));
}

Result<std::vector<AccountedJob>> AccountingQuery::read_jobs(const std::vector<JobStepName>& names,
                                                             bool with_ended_steps) const {
  std::vector<AccountedJob> jobs;
  const auto add = [&](JobBatch batch) {
    warn_of_pruned_jobs(batch);
    const sched::Time now = client::wall_clock();
    for (Entry& entry : batch.entries) jobs.push_back(account_for(std::move(entry), now));
    return 0;
  };
  const auto read = for_each_job_batch(directory(), selection_of(names, with_ended_steps), add);
  if (!read) return fail(read.error());
  return jobs;
}

proto::JobSelection selection_of(const std::vector<JobStepName>& names, bool with_ended_steps) {
  proto::JobSelection selection;
  std::set<std::string> distinct;
  for (const JobStepName& name : names) {
    if (distinct.insert(name.job).second) selection.add_jobs(name.job);
  }
  selection.set_all(names.empty());
  selection.set_skips_unknown(true);
  selection.set_with_steps(with_ended_steps);
  return selection;
}

void warn_of_pruned_jobs(const JobBatch& batch) {
  if (batch.pruned_jobs.empty()) return;
  const bool is_one = batch.pruned_jobs.size() == 1;
  print_error({fmt::format("{} {} {} been pruned from the history", is_one ? "job" : "jobs",
                           printable(list_of(batch.pruned_jobs)), is_one ? "has" : "have")});
}

}  // namespace ramify::cmd::slurm
