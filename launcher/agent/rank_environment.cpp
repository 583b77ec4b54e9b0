#include "launcher/agent/rank_environment.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <unordered_set>

#include "base/environment.h"
#include "base/os/spawn.h"
#include "base/text.h"
#include "launcher/agent/pmi_libraries.h"
#include "launcher/agent/rank_container.h"
#include "launcher/spec/plan.h"
#include "launcher/spec/site_slurm_environment.h"
#include "tree/net/crypto.h"

namespace ramify::agent {
namespace {

using Entries = std::vector<std::string>;
using proto::RankVariable;

template <class Value>
std::string entry(std::string_view name, const Value& value) {
  return fmt::format("{}={}", name, value);
}

Entries identity_variables(const HostPlan& plan, const HostInfo& host, Rank rank) {
  const pmi::LocalWorld& world = plan.world;
  Entries entries{
      entry("RAMIFY_RANK", number(rank)),
      entry("RAMIFY_SIZE", world.size()),
      entry("RAMIFY_LOCAL_RANK", world.local_rank_of(rank)),
      entry("RAMIFY_LOCAL_SIZE", world.local_ranks.size()),
      entry("RAMIFY_NODE_RANK", number(world.host)),
      entry("RAMIFY_HOST", plan.host_name()),
      entry("RAMIFY_HOSTFILE", host.hostfile),
      entry("RAMIFY_JOB", plan.job_id()),
      entry("RAMIFY_RESTART", plan.launch.attempt()),
      entry("RAMIFY_STEP", plan.launch.credential().step()),
      plan.options().uses_pmi_port() ? entry("PMI_ID", number(rank))
                                     : entry("PMI_FD", os::extra_descriptor),
      entry("PMI_RANK", number(rank)),
      entry("PMI_SIZE", world.size()),
      entry("PMI_JOBID", world.id),
      entry("OMPI_UNIVERSE_SIZE", world.universe_size),  // Open MPI 4 does not ask PMIx.
  };
  if (world.parent) entries.emplace_back("PMI_SPAWNED=1");
  return entries;
}

// The folder of libraries goes last, so that the host's own come first.
Entries copy_variables(const HostPlan& plan, const cache::Placed& copies, Rank rank) {
  const auto callers = plan.variables_of(rank);
  Entries entries = copies.variables;
  if (!copies.folder.empty()) entries.push_back(entry("RAMIFY_COPIES", copies.folder));
  if (plan.program_of(rank).options().starts_among_copies() && !copies.folder.empty())
    entries.push_back(entry("PWD", copies.folder));
  if (!copies.libraries.empty()) {
    const std::string_view path = callers("LD_LIBRARY_PATH").value_or("");
    entries.push_back(
        fmt::format("LD_LIBRARY_PATH={}{}{}", path, path.empty() ? "" : ":", copies.libraries));
  }
  return entries;
}

// Slurm's libpmi needs no variable of PMI's, and so works under 'srun --mpi=none'. Ours has its
// own.
void withhold_pmi(const HostPlan& plan, Entries& entries) {
  std::erase_if(entries, [](std::string_view text) { return text.starts_with("PMI"); });
  if (!plan.has_terminal() && !plan.options().uses_pmi_port())
    entries.push_back(entry("RAMIFY_PMI_FD", os::extra_descriptor));
}

// If a site's Slurm serves PMI to the ranks, they need the libraries that go with it.
bool gets_pmi_libraries(const HostPlan& plan, Rank rank) {
  return (!plan.options().withholds_pmi() || plan.launch.slurm_tasks().empty()) &&
         wants_pmi_libraries(plan.variables_of(rank)("RAMIFY_LIBPMI")) == true;
}

// The kernel refuses to start a program that has a variable of 128 KiB, so a long list stays empty.
std::string list_unless_long(const auto& items) {
  constexpr std::size_t max_size = std::size_t{32} * 1024;
  const std::string list = join(items, " ");
  return list.size() > max_size ? "" : list;
}

std::string list_programs(RankVariable::Fact fact, const pmi::World& world) {
  std::vector<std::uint32_t> numbers;
  for (std::uint32_t first = 0; const std::uint32_t end : world.program_ends) {
    numbers.push_back(fact == RankVariable::FIRST_RANKS ? first : end - first);
    first = end;
  }
  return list_unless_long(numbers);
}

std::string value_of(RankVariable::Fact fact, const HostPlan& plan, const HostInfo& host,
                     Rank rank) {
  const auto& command = plan.program_of(rank).command();
  const pmi::LocalWorld& world = plan.world;
  switch (fact) {
    case RankVariable::RANK: return std::to_string(number(rank));
    case RankVariable::SIZE: return std::to_string(world.size());
    case RankVariable::LOCAL_RANK: return std::to_string(world.local_rank_of(rank));
    case RankVariable::LOCAL_SIZE: return std::to_string(world.local_ranks.size());
    case RankVariable::HOST_NUMBER: return std::to_string(number(world.host));
    case RankVariable::HOST_NAME: return plan.host_name();
    case RankVariable::HOST_CPUS: return std::to_string(plan.granted().cpus());
    case RankVariable::HOST_GPUS: return std::to_string(plan.granted().gpus());
    case RankVariable::PID: return {std::string(os::max_pid_digits, '\0')};
    case RankVariable::PROGRAM_COUNT: return std::to_string(world.program_ends.size());
    case RankVariable::PROGRAM_SIZES:
    case RankVariable::FIRST_RANKS: return list_programs(fact, world);
    case RankVariable::PROGRAM_NAME: return std::filesystem::path(command[0]).filename();
    case RankVariable::ARGUMENTS:
      return list_unless_long(Entries(command.begin() + 1, command.end()));
    case RankVariable::STEP_DIRECTORY: return host.directory;
    default: break;  // LOCAL_RANKS.
  }
  std::vector<std::uint32_t> ranks(world.local_ranks.size());
  std::ranges::transform(world.local_ranks, ranks.begin(), [](Rank each) { return number(each); });
  return join(ranks, ",");
}

}  // namespace

// The key is visible on the fabric, so it must not reveal the namespace.
std::string fabric_key_of(const pmi::World& world) {
  const std::string step = world.name_space.substr(0, world.name_space.find('@'));
  return fmt::format("{:016x}-{:016x}", tree::net::digest(step + "/0"),
                     tree::net::digest(step + "/1"));
}

Entries mpi_settings(const HostInfo& host, bool keep_to_loopback) {
  Entries settings{
      // Without it, Open MPI 4 ignores PMIx and runs every rank as a job of one.
      "OMPI_MCA_schizo=ompi",
      // MPICH 5 aborts when it is offered both PMI-1 and PMIx and must choose.
      "MPIR_CVAR_PMI_VERSION=1",
      // Intel MPI otherwise trusts SLURM_* variables, which may describe another step.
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
  // Otherwise Open MPI 4 may move the rank, by a policy that was meant for its own launcher.
  if (host.pinned) settings.emplace_back("OMPI_MCA_orte_bound_at_launch=1");
  if (host.survives) settings.emplace_back("OMPI_MCA_mpi_ft_enable=1");
  if (host.signals_deaths) settings.emplace_back("MPIR_CVAR_ENABLE_FT=1");
  if (keep_to_loopback) settings.emplace_back("OMPI_MCA_btl_tcp_if_include=lo");
  return settings;
}

RankEnvironment::RankEnvironment(const HostPlan& plan, const HostInfo& host, Rank rank, Entries own,
                                 const container::Container* container)
    : own_(identity_variables(plan, host, rank)),
      searches_cwd_(plan.options().searches_directory()) {
  const proto::LaunchPlan& launch = plan.launch;
  const auto& variables = plan.program_of(rank).variables();
  const Words images = container ? Words(container->variables) : Words();
  const auto is_set = [&, callers = plan.variables_of(rank)](std::string_view name) {
    return callers(name) || find_variable(images, name);
  };

  std::ranges::move(own, std::back_inserter(own_));
  if (plan.options().withholds_pmi()) withhold_pmi(plan, own_);
  std::ranges::move(copy_variables(plan, host.copies, rank), std::back_inserter(own_));
  // Open MPI refuses to have both a list to include and one to exclude.
  const bool keep_to_loopback =
      launch.tree().virtual_hosts() && !is_set("OMPI_MCA_btl_tcp_if_exclude");
  std::string supplied;
  for (std::string& setting : mpi_settings(host, keep_to_loopback)) {
    if (is_set(variable_name(setting))) continue;
    supplied.append(supplied.empty() ? "" : ",").append(variable_name(setting));
    own_.push_back(std::move(setting));
  }
  own_.push_back(entry(spec::defaults_variable, supplied));

  // This keeps pid_digits_ and entries_ valid. The last five are for extend_paths().
  own_.reserve(own_.size() + plan.options().variables().size() + 5);
  for (const RankVariable& variable : plan.options().variables()) {
    const auto fact = variable.fact();
    if (fact == RankVariable::HOST_GPUS && plan.granted().gpus() == 0) continue;
    std::string& text = own_.emplace_back(entry(variable.name(), value_of(fact, plan, host, rank)));
    if (fact == RankVariable::PID) pid_digits_ = std::span(text).last(os::max_pid_digits);
  }

  std::unordered_set<std::string_view> taken;
  // Clients prefer PMI_FD, which an enclosing step may have set.
  if (plan.options().uses_pmi_port()) taken.insert("PMI_FD");
  std::vector<const char*> overriding;
  const auto override_with = [&](const std::string& text) {
    if (taken.insert(variable_name(text)).second) overriding.push_back(text.c_str());
  };
  std::ranges::for_each(own_, override_with);
  for (int i = variables.size(); i-- > 0;) override_with(variables[i]);
  std::ranges::for_each(images, override_with);
  slurm_changes_ = spec::changes_for_rank(launch, plan.world.local_rank_of(rank), own_);
  for (const std::string& change : slurm_changes_) {
    variable_name(change) == change ? void(taken.insert(change)) : override_with(change);
  }

  const auto& withheld = plan.program_of(rank).options().withheld_variables();
  taken.insert(withheld.begin(), withheld.end());
  for (const std::string& text : launch.environment()) {
    if (!taken.contains(variable_name(text))) entries_.push_back(text.c_str());
  }
  entries_.insert(entries_.end(), overriding.begin(), overriding.end());
  extend_paths(plan, host, rank, container);
  entries_.push_back(nullptr);
}

void RankEnvironment::extend_paths(const HostPlan& plan, const HostInfo& host, Rank rank,
                                   const container::Container* container) {
  const auto apply = [&](std::string change) {
    const std::string& text = own_.emplace_back(std::move(change));
    std::erase_if(entries_, [&](auto old) { return variable_name(old) == variable_name(text); });
    entries_.push_back(text.c_str());
  };
  for (const std::string& added : container ? Words(container->added_paths) : Words()) {
    const std::string_view value = find_variable(entries_, variable_name(added)).value_or("");
    apply(container::with_added_path(added, value));
  }
  const std::string libraries =
      container ? pmi_libraries_in_container(host.directory) : pmi_library_directory();
  std::ranges::for_each(pmi_library_variables(entries_, libraries, gets_pmi_libraries(plan, rank)),
                        apply);
}

std::string RankEnvironment::search_path() const {
  const std::string path(search_path_of(std::span(entries_).first(entries_.size() - 1)));
  return path + (searches_cwd_ ? ":." : "");
}

}  // namespace ramify::agent
