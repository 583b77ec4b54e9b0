#include "launcher/agent/environment.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "launcher/process/spawn.h"
#include "launcher/step/plan.h"
#include "launcher/step/task_environment.h"
#include "launcher/step/variables.h"
#include "tree/crypto.h"

namespace ramify {
namespace {

using Entries = std::vector<std::string>;
using Fact = RankVariable::Fact;

template <class Value>
std::string entry(std::string_view name, const Value& value) {
  return fmt::format("{}={}", name, value);
}

Entries identity(const wire::Plan& plan, const pmi::Job& job, const HostFacts& host, Rank rank) {
  const wire::Lease& lease = plan.lease();
  Entries entries{
      entry("RAMIFY_RANK", number(rank)),
      entry("RAMIFY_SIZE", job.size()),
      entry("RAMIFY_LOCAL_RANK", job.local_rank_of(rank)),
      entry("RAMIFY_LOCAL_SIZE", job.local_ranks.size()),
      entry("RAMIFY_NODE_RANK", number(job.host)),
      entry("RAMIFY_HOST", host.name),
      entry("RAMIFY_HOSTFILE", host.hostfile),
      entry("RAMIFY_JOB", lease.job() != 0 ? std::to_string(lease.job()) : plan.job_id()),
      entry("RAMIFY_STEP", lease.step()),
      entry("PMI_FD", extra_descriptor),
      entry("PMI_RANK", number(rank)),
      entry("PMI_SIZE", job.size()),
      entry("PMI_JOBID", job.id),
      entry("OMPI_UNIVERSE_SIZE", job.universe_size),  // Open MPI 4 does not ask PMIx.
  };
  if (job.parent) entries.emplace_back("PMI_SPAWNED=1");
  return entries;
}

std::string value_of(Fact fact, const wire::Plan& plan, const pmi::Job& job, const HostFacts& host,
                     Rank rank) {
  std::string ranks;
  switch (fact) {
    case Fact::rank: return std::to_string(number(rank));
    case Fact::size: return std::to_string(job.size());
    case Fact::local_rank: return std::to_string(job.local_rank_of(rank));
    case Fact::local_size: return std::to_string(job.local_ranks.size());
    case Fact::host_number: return std::to_string(number(job.host));
    case Fact::host_name: return host.name;
    case Fact::host_cpus: return std::to_string(plan.host_cpus(static_cast<int>(job.host)));
    case Fact::pid: return {std::string(most_pid_digits, '\0')};
    case Fact::local_ranks: break;
  }
  for (const Rank each : job.local_ranks)
    ranks += fmt::format("{}{}", ranks.empty() ? "" : ",", number(each));
  return ranks;
}

}  // namespace

// The key is visible on the fabric, so it must not reveal the namespace.
std::string fabric_key_of(const pmi::World& world) {
  const std::string step = world.name_space.substr(0, world.name_space.find('@'));
  return fmt::format("{:016x}-{:016x}", tree::digest(step + "/0"), tree::digest(step + "/1"));
}

Entries mpi_settings(const HostFacts& host, bool keep_to_loopback) {
  Entries settings{
      // Without it, Open MPI 4 ignores PMIx and runs every rank as a job of one.
      "OMPI_MCA_schizo=ompi",
      // MPICH 5 aborts when it is offered both PMI-1 and PMIx and must choose.
      "MPIR_CVAR_PMI_VERSION=1",
      // Intel MPI would rather believe SLURM_* variables, which may describe another step.
      "I_MPI_NODEMAP_ALGORITHM=pmi_process_mapping",
      // Open MPI's names in /dev/shm can collide between steps, and outlast a killed one.
      entry("OMPI_MCA_btl_vader_backing_directory", host.directory),
      entry("OMPI_MCA_btl_sm_backing_directory", host.directory),
      entry("OMPI_MCA_osc_sm_backing_directory", host.directory),
      entry("OMPI_MCA_osc_rdma_backing_directory", host.directory),
      // Open MPI 5 will not start on Omni-Path without it.
      entry("OMPI_MCA_orte_precondition_transports", host.fabric_key),
  };
  if (host.oversubscribed) {
    settings.insert(settings.end(), {"OMPI_MCA_mpi_oversubscribe=1", "I_MPI_THREAD_YIELD=1"});
  }
  // Or Open MPI 4 may move the rank, by a policy that was meant for its own launcher.
  if (host.pinned) settings.emplace_back("OMPI_MCA_orte_bound_at_launch=1");
  if (keep_to_loopback) settings.emplace_back("OMPI_MCA_btl_tcp_if_include=lo");
  return settings;
}

RankEnvironment::RankEnvironment(const wire::Plan& plan, const pmi::Job& job, const HostFacts& host,
                                 Rank rank, std::vector<std::string> pmix_variables)
    : own_(identity(plan, job, host, rank)), searches_directory_(plan.searches_directory()) {
  const auto& variables = plan.programs(static_cast<int>(job.program_of(rank))).variables();
  const auto is_set = [&](std::string_view name) {
    return find_variable(variables, name) || find_variable(plan.environment(), name);
  };

  std::ranges::move(pmix_variables, std::back_inserter(own_));
  if (plan.withholds_pmi()) {
    std::erase_if(own_, [](std::string_view text) { return text.starts_with("PMI"); });
  }
  // Open MPI refuses to have both a list to include and one to exclude.
  const bool keep_to_loopback =
      plan.tree().virtual_hosts() && !is_set("OMPI_MCA_btl_tcp_if_exclude");
  std::string supplied;
  for (std::string& setting : mpi_settings(host, keep_to_loopback)) {
    if (is_set(name_of(setting))) continue;
    supplied.append(supplied.empty() ? "" : ",").append(name_of(setting));
    own_.push_back(std::move(setting));
  }
  own_.push_back(entry(defaults_variable, supplied));

  own_.reserve(own_.size() + plan.rank_variables().size());  // So that pid_digits_ stays valid.
  for (const wire::Plan::RankVariable& variable : plan.rank_variables()) {
    const auto fact = static_cast<Fact>(variable.fact());
    std::string& text =
        own_.emplace_back(entry(variable.name(), value_of(fact, plan, job, host, rank)));
    if (fact == Fact::pid) pid_digits_ = std::span(text).last(most_pid_digits);
  }

  std::unordered_set<std::string_view> taken;
  std::vector<const char*> overriding;
  const auto override_with = [&](const std::string& text) {
    if (taken.insert(name_of(text)).second) overriding.push_back(text.c_str());
  };
  std::ranges::for_each(own_, override_with);
  for (int i = variables.size(); i-- > 0;) override_with(variables[i]);
  task_changes_ = changes_for_rank(plan, job.local_rank_of(rank), own_);
  for (const std::string& change : task_changes_) {
    name_of(change) == change ? void(taken.insert(change)) : override_with(change);
  }

  for (const std::string& text : plan.environment()) {
    if (!taken.contains(name_of(text))) entries_.push_back(text.c_str());
  }
  entries_.insert(entries_.end(), overriding.begin(), overriding.end());
  entries_.push_back(nullptr);
}

std::string RankEnvironment::search_path() const {
  const std::string path(search_path_of(std::span(entries_).first(entries_.size() - 1)));
  return path + (searches_directory_ ? ":." : "");
}

}  // namespace ramify
