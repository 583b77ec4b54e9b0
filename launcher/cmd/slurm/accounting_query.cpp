#include "launcher/cmd/slurm/accounting_query.h"

#include <map>
#include <set>
#include <utility>

#include "launcher/cmd/cluster_command.h"

namespace ramify::cmd::slurm {

AccountingQuery::AccountingQuery(const OptionTable& table, Words arguments,
                                 spec::InvocationContext context)
    : caller(std::move(context)), options(table) {
  options.add_variables(caller.environment);
  operands = options.add_mixed_words(arguments);
}

Result<proto::RpcResponse> AccountingQuery::call(proto::RpcRequest request) const {
  return call_controller({std::nullopt, caller.environment}, std::move(request));
}

Result<std::vector<AccountedJob>> AccountingQuery::read_jobs(const std::vector<JobStepName>& names,
                                                             bool with_ended_steps) const {
  proto::RpcRequest request;
  proto::JobSelection& selection = *request.mutable_list_jobs();
  std::set<std::string> distinct;
  for (const JobStepName& name : names) {
    if (distinct.insert(name.job).second) selection.add_jobs(name.job);
  }
  selection.set_all(names.empty());
  selection.set_skips_unknown(true);
  selection.set_with_steps(with_ended_steps);
  auto response = call(std::move(request));
  if (!response) return fail(response.error());

  std::map<std::uint32_t, Entry*> entries;
  for (Entry& entry : *response->mutable_listing()->mutable_jobs())
    entries[entry.job().id()] = &entry;
  const sched::Time now = client::wall_clock();
  std::vector<AccountedJob> jobs;
  jobs.reserve(entries.size());
  for (const auto& [id, entry] : entries) jobs.push_back(account_for(std::move(*entry), now));
  return jobs;
}

}  // namespace ramify::cmd::slurm
