#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "base/environment.h"
#include "base/file.h"
#include "base/host_list.h"
#include "base/size.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/controller/queue.h"
#include "launcher/controller/submission.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

// Each word is scontrol's name for a field, '=' and the field's key in FieldValues.
constexpr std::string_view job_form = R"(
JobId=id ArrayJobId=array ArrayTaskId=task ArrayTaskThrottle=throttle HetJobId=het_job HetJobOffset=het_offset JobName=name
HetJobIdSet=het_ids
UserId=user_and_id GroupId=group_and_id
Priority=priority Nice=nice Account=account QOS=qos
JobState=state Reason=reason Dependency=dependency
Requeue=may_requeue Restarts=restarts BatchFlag=is_batch ExitCode=exit_code
RunTime=elapsed TimeLimit=long_limit
SubmitTime=submitted
StartTime=start EndTime=end
Partition=partition Reservation=reservation
ReqNodeList=required ExcNodeList=excluded
NodeList=nodes
BatchHost=first_node
NumNodes=node_count NumCPUs=cpus NumTasks=tasks CPUs/Task=cpus_per_task
TRES=resources
MinCPUsNode=min_cpus MinMemoryNode=node_memory MinMemoryCPU=cpu_memory
MemPerTres=gpu_memory
Features=features
Command=command
WorkDir=directory
Comment=comment
StdErr=errors
StdOut=output
Explanation=why)";

constexpr std::string_view node_form = R"(NodeName=host CoresPerSocket=cores
CPUAlloc=used_cpus CPUTot=cpus
AvailableFeatures=features
ActiveFeatures=features
Gres=gres
NodeAddr=address NodeHostName=host
RealMemory=memory AllocMem=used_memory Sockets=sockets
State=state ThreadsPerCore=threads Weight=weight
Partitions=partitions
Reason=reason)";

constexpr std::string_view partition_form = R"(PartitionName=partition
Default=is_default DefaultTime=long_default_time
MaxNodes=max_nodes MaxTime=long_limit MinNodes=min_nodes
Nodes=nodes
OverSubscribe=sharing
State=partition_state TotalCPUs=all_cpus TotalNodes=node_count)";

// Leaves out the fields that have no value.
std::string fill_form(std::string_view form, const FieldValues& values, bool is_one_line) {
  Strings lines;
  for (const std::string_view line : words(form, "\n")) {
    Strings pairs;
    for (const std::string_view pair : words(line)) {
      const auto value = values.find(pair.substr(pair.find('=') + 1));
      if (value != values.end())
        pairs.push_back(fmt::format("{}={}", variable_name(pair), value->second));
    }
    if (pairs.empty()) continue;
    std::ranges::replace_if(
        lines.emplace_back(join(pairs, " ")), [](unsigned char c) { return c < ' '; }, ' ');
  }
  return fmt::format("{}\n{}", fmt::join(lines, is_one_line ? " " : "\n   "),
                     is_one_line ? "" : "\n");
}

// scontrol has some fields of its own, and leaves out those that do not apply to the job.
FieldValues shown_values_of(const Entry& entry) {
  const proto::Job& job = entry.job();
  FieldValues values = values_of(entry);
  values["user_and_id"] = fmt::format("{}({})", values["user"], values["uid"]);
  values["group_and_id"] = fmt::format("{}({})", values["group"], values["gid"]);
  if (job.task().throttle() > 0) values["throttle"] = std::to_string(job.task().throttle());
  if (const std::uint64_t per_gpu = job.request().memory_per_gpu(); per_gpu > 0) {
    values["gpu_memory"] = fmt::format("gres:gpu:{}", per_gpu / mebibyte);
  } else {
    values[job.request().memory_per_cpu() > 0 ? "cpu_memory" : "node_memory"] = values["memory"];
  }
  std::erase_if(values, [&](const auto& field) {
    return (!job.has_task() && (field.first == "array" || field.first == "task")) ||
           (!entry.has_component() && field.first.starts_with("het_"));
  });
  return values;
}

Result<std::string> show_jobs(const std::string& names, bool is_one_line, Query& query) {
  proto::JobSelection selection;
  for (const std::string_view name : words(names, ",")) selection.add_jobs(std::string(name));
  const auto jobs = query.list_jobs(selection);
  if (!jobs) return fail(jobs.error());
  std::string text = jobs->empty() ? "No jobs in the system\n" : "";
  for (const Entry& entry : *jobs) text += fill_form(job_form, shown_values_of(entry), is_one_line);
  return text;
}

Result<std::string> show_nodes(const proto::Listing& listing, const std::string& list,
                               bool is_one_line) {
  std::map<std::string, FieldValues> by_name;
  Strings all;
  for (const ListedNode& node : listing.nodes())
    by_name[all.emplace_back(node.name())] = values_of(node);
  for (const auto& partition : listing.partitions()) {
    for (const std::uint32_t index : partition.nodes()) {
      std::string& partitions = by_name[all[index]]["partitions"];
      partitions += (partitions.empty() ? "" : ",") + partition.name();
    }
  }
  const auto names = list.empty() ? all : expand_hosts(list);
  if (!names) return fail(names.error());
  static const std::map<std::string, std::string> compounds{
      {"drained", "idle+drain"}, {"draining", "mixed+drain"}, {"reserved", "idle+reserved"}};
  std::string text;
  for (const std::string& name : *names) {
    if (!by_name.contains(name)) return fail("there is no node {}. sinfo lists them", quote(name));
    FieldValues values = by_name[name];
    std::string& state = values["state"];
    if (compounds.contains(state)) state = compounds.at(state);
    for (char& c : state) c = static_cast<char>(std::toupper(c));
    if (values["reason"] == "none") values.erase("reason");
    text += fill_form(node_form, values, is_one_line);
  }
  return text;
}

Result<std::string> show_partitions(const proto::Listing& listing, const std::string& name,
                                    bool is_one_line) {
  std::string text;
  for (const auto& partition : listing.partitions()) {
    if (!name.empty() && name != partition.name()) continue;
    std::vector<const ListedNode*> nodes;
    for (const std::uint32_t index : partition.nodes())
      nodes.push_back(&listing.nodes(static_cast<int>(index)));
    FieldValues values = values_of(partition);
    values.merge(totals_of(nodes));
    text += fill_form(partition_form, values, is_one_line);
  }
  if (text.empty()) return fail("there is no partition {}. sinfo lists them", quote(name));
  return text;
}

// Expands a list or a file of names, or else the nodes of the caller's job.
Result<Strings> hosts_to_show(std::string list, Query& query) {
  if (list.starts_with('/')) {
    const auto text = read_file(list, 64 * mebibyte);
    if (!text) return fail("cannot read {}: {}", quote(list), text.error().message);
    list = join(words(*text), ",");
  }
  for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST", "RAMIFY_JOB_NODES"}) {
    if (list.empty()) list = find_variable(query.caller.environment, name).value_or("");
  }
  if (list.empty()) return fail("no hosts were named, and SLURM_JOB_NODELIST is not set");
  return expand_hosts(list);
}

Result<std::string> show(std::string_view subject, const std::string& name, bool is_one_line,
                         Query& query) {
  const auto is = [&](std::string_view word, std::size_t shortest) {
    return subject.size() >= shortest && word.starts_with(subject);
  };
  if (is("hostnames", 5) || is("hostlistsorted", 5)) {
    auto hosts = hosts_to_show(name, query);
    if (!hosts) return fail(hosts.error());
    if (is("hostnames", 5)) return join(*hosts, "\n") + '\n';
    const auto precedes = [](auto& a, auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; };
    if (!is("hostlist", 5)) std::ranges::sort(*hosts, precedes);
    return fold_hosts(*hosts) + '\n';
  }
  if (is("config", 1)) {
    return fmt::format(
        "ClusterName             = {}\nMaxArraySize            = {}\nMaxJobCount             = "
        "{}\n",
        spec::ramify_cluster_name, controller::max_array_tasks, controller::max_live_jobs);
  }
  if (is("jobs", 1) || is("jobid", 1)) return show_jobs(name, is_one_line, query);
  const bool shows_nodes = is("nodes", 1) || is("nodename", 1);
  if (shows_nodes || is("partitions", 2) || is("partitionname", 2)) {
    const auto listing = query.list_nodes();
    if (!listing) return fail(listing.error());
    return (shows_nodes ? show_nodes : show_partitions)(*listing, name, is_one_line);
  }
  return fail(
      "cannot show {}, but only hostnames, hostlist, hostlistsorted, config, job, node and "
      "partition. For the rest see 'ramify --help'",
      quote(subject));
}

// The operands are a job and perhaps a file.
Result<int> write_script(Words operands, Query& query) {
  proto::RpcRequest request;
  request.set_script_of(operands.front());
  const auto response = query.call(request);
  if (!response) return fail(response.error());
  const std::string path =
      operands.size() > 1 ? operands[1] : fmt::format("slurm-{}.sh", operands.front());
  if (path == "-") return print(response->script());
  const Fd file = open_output(path, OpenMode::truncate);
  if (const int error = file ? write_all(file.get(), response->script()) : errno)
    return fail("cannot write {}: {}", quote(path), errno_text(error));
  return print(fmt::format("batch script for job {} written to {}\n", operands.front(), path));
}

}  // namespace

Result<int> scontrol(Query& query) {
  if (const auto status = query.options.exit_early()) return *status;
  const Words operands = query.operands;
  const std::string verb = operands.empty() ? "" : lowercase(operands.front());
  if (verb == "show" && operands.size() > 1) {
    const std::string_view subject = variable_name(operands[1]);  // As in "job=17".
    const std::string name = subject.size() < operands[1].size()
                                 ? operands[1].substr(subject.size() + 1)
                                 : join(operands.subspan(2), ",");
    return show(lowercase(subject), name, query.options.has("oneliner"), query).map(print);
  }
  if (verb == "ping") {
    if (const auto listing = query.list_nodes(); !listing) return fail(listing.error());
    return print(fmt::format("Slurmctld(primary) at {} is UP\n", spec::ramify_cluster_name));
  }
  if (verb == "write" && operands.size() > 2 && lowercase(operands[1]) == "batch_script")
    return write_script(operands.subspan(2), query);
  const auto request = read_update_request(query);
  if (!request) return fail(request.error());
  return query.call(*request).map([](const auto&) { return 0; });
}

}  // namespace ramify::cmd::slurm
