#include "launcher/spec/enclosing_job.h"

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/spec/hostfile.h"
#include "launcher/spec/slurm.h"

namespace ramify::spec {
namespace {

Result<Counts> counts_in(Environment environment, std::string_view name, std::size_t hosts) {
  const auto counts = expand_counts(job_variable(environment, name));
  if (!counts) return fail("{}: {}", name, counts.error().message);
  if (counts->size() != hosts)
    return fail("{} tells of {}, and SLURM_JOB_NODELIST of {}", name,
                count_of(counts->size(), "node"), hosts);
  return *counts;
}

Result<EnclosingJob> read_slurm(Environment environment) {
  const auto names = expand_hosts(job_variable(environment, "SLURM_JOB_NODELIST"));
  if (!names) return fail("SLURM_JOB_NODELIST: {}", names.error().message);
  const auto slots = counts_in(environment, "SLURM_TASKS_PER_NODE", names->size());
  const auto cpus = counts_in(environment, "SLURM_JOB_CPUS_PER_NODE", names->size());
  // Within a step, the tasks are those of the step, which may have fewer nodes.
  if (!slots && !cpus)
    return fail(find_variable(environment, "SLURM_TASKS_PER_NODE") ? slots.error() : cpus.error());

  EnclosingJob found{
      .gpus_per_host =
          parse_number<std::uint32_t>(job_variable(environment, "SLURM_GPUS_ON_NODE")).value_or(0),
      .srun = find_slurm_command("srun", environment)};
  for (std::size_t i = 0; i < names->size(); ++i) {
    found.hosts.push_back({.name = (*names)[i],
                           .slots = (slots ? *slots : *cpus)[i],
                           .cpus = (cpus ? *cpus : *slots)[i]});
  }
  return found;
}

// Each line is "HOST SLOTS QUEUE PROCESSORS".
Status add_grid_engine_file(HostTable& table, const std::string& path) {
  const auto text = read_file(path, 64 * mebibyte);
  if (!text) return fail("cannot read {}: {}", quote(path), text.error().message);
  std::string plain;
  for (const std::string_view line : split(*text, '\n')) {
    auto fields = words(line);
    fields.resize(2);
    plain += fmt::format("{} {}\n", fields[0], fields[1]);
  }
  return table.add_file_text(plain, path);
}

// "HOST SLOTS HOST SLOTS".
Status add_lsf_pairs(HostTable& table, const std::string& text) {
  const auto fields = words(text);
  if (fields.size() % 2 != 0)
    return fail("{} is not a list of hosts, each with its slots", quote(text));
  for (std::size_t i = 0; i < fields.size(); i += 2) {
    if (Status added = table.add_list(fmt::format("{}:{}", fields[i], fields[i + 1])); !added)
      return added;
  }
  return {};
}

struct HostVariable {
  std::string_view name;
  ManagerTools tools;
  std::function<Status(HostTable&, const std::string&)> read;
};

std::array<HostVariable, 5> host_variables() {
  constexpr ManagerTools lsf{"LSB_JOBID", "blaunch"};
  return {{{"PBS_NODEFILE", {"PBS_JOBID", "pbs_tmrsh pbsdsh"}, &HostTable::add_file},
           {"LSB_MCPU_HOSTS", lsf, add_lsf_pairs},
           {"LSB_DJOB_HOSTFILE", lsf, &HostTable::add_file},
           {"LSB_HOSTS", lsf, &HostTable::add_list},
           {"PE_HOSTFILE", {"JOB_ID", "qrsh"}, add_grid_engine_file}}};
}

// NCPUS is the first chunk's ompthreads, or else all of its ncpus. PBS tells nothing of other
// chunks, and Torque, which writes a line for each CPU, does not set it.
void count_pbs_cpus(EnclosingJob& found, Environment environment) {
  const auto threads = parse_number<std::uint16_t>(job_variable(environment, "NCPUS"));
  if (threads.value_or(0) <= 1) return;
  found.threads_per_slot = *threads;
  for (Node& host : found.hosts) host.cpus = std::max<std::uint32_t>(host.cpus, *threads);
}

}  // namespace

bool is_in_managers_job(Environment environment) {
  return is_in_real_slurm(environment) ||
         std::ranges::any_of(host_variables(), [&](const HostVariable& each) {
           return !trim(job_variable(environment, each.name)).empty();
         });
}

bool is_in_real_slurm(Environment environment) {
  return !job_variable(environment, "SLURM_JOB_ID").empty() &&
         !job_variable(environment, "SLURM_JOB_NODELIST").empty() &&
         job_variable(environment, "SLURM_CLUSTER_NAME") != ramify_cluster_name;
}

Result<std::optional<EnclosingJob>> find_enclosing_job(Environment environment) {
  if (is_in_real_slurm(environment)) return read_slurm(environment);

  for (const auto& [name, tools, read] : host_variables()) {
    const std::string value = job_variable(environment, name);
    if (trim(value).empty()) continue;
    HostTable table;
    const Status added = read(table, value);
    // The file may exist only on the job's first host.
    if (!added && find_variable(environment, "RAMIFY_HOST")) continue;
    if (!added) return fail("{}: {}", name, added.error().message);
    EnclosingJob found{.hosts = table.hosts(), .tools = tools};
    for (Node& host : found.hosts) host.slots = host.cpus = host.slots.value_or(1);
    if (name == "PBS_NODEFILE") count_pbs_cpus(found, environment);
    return found;
  }
  return std::nullopt;
}

}  // namespace ramify::spec
