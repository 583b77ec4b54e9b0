// Reads the KEY=VALUE settings of "scontrol update JobId=...".

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "base/size.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/job_options.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/scontrol_update.h"
#include "launcher/spec/request_fields.h"
#include "sched/config.h"

namespace ramify::cmd::slurm {
namespace {

using proto::JobUpdate;
using Metadata = proto::Job::Metadata;
using Setter = std::function<Status(JobUpdate&, const std::string& value)>;

// Returns the request in which to set these fields. One that stays unset is cleared in the job.
Request& request_fields(JobUpdate& update, std::initializer_list<int> fields) {
  update.mutable_request_fields()->Add(fields.begin(), fields.end());
  return *update.mutable_request();
}

Setter request_text(int field, std::string* (Request::*text)()) {
  return [=](JobUpdate& update, const std::string& value) -> Status {
    *(request_fields(update, {field}).*text)() = value;
    return {};
  };
}

Setter request_count(int field, void (Request::*set)(std::uint32_t), std::uint32_t max) {
  return [=](JobUpdate& update, const std::string& value) {
    return parse_count(value, max).map([&](std::uint32_t count) {
      (request_fields(update, {field}).*set)(count);
    });
  };
}

Setter metadata_text(int field, std::string* (Metadata::*text)()) {
  return [=](JobUpdate& update, const std::string& value) -> Status {
    update.add_metadata_fields(field);
    *(update.mutable_metadata()->*text)() = value;
    return {};
  };
}

// A job has only one kind of memory limit.
Setter memory(void (Request::*set)(std::uint64_t)) {
  return [=](JobUpdate& update, const std::string& value) {
    return parse_size(value).map([&](std::uint64_t bytes) {
      Request& request = request_fields(
          update, {Request::kMemoryPerNodeFieldNumber, Request::kMemoryPerCpuFieldNumber,
                   Request::kMemoryPerGpuFieldNumber, Request::kAllMemoryFieldNumber});
      (request.*set)(bytes);
      request.set_all_memory(bytes == 0);
    });
  };
}

Setter priority(int sign) {
  return [=](JobUpdate& update, const std::string& value) -> Status {
    const auto number = parse_number<std::int32_t>(value);
    if (!number || *number == INT32_MIN) return fail("{} is not a whole number", quote(value));
    update.set_priority(sign * *number);
    return {};
  };
}

Setter moment(void (JobUpdate::*set)(std::int64_t)) {
  return [=](JobUpdate& update, const std::string& value) {
    return parse_datetime(value, client::wall_clock()).map([&](sched::Time time) {
      (update.*set)(client::store_time(time));
    });
  };
}

Result<bool> parse_switch(const std::string& value) {
  const std::string word = lowercase(value);
  if (word == "1" || word == "yes") return true;
  if (word == "0" || word == "no") return false;
  return fail("{} is none of 0, 1, yes and no", quote(value));
}

Status set_time_limit(JobUpdate& update, const std::string& value) {
  const bool is_relative = value.starts_with('+') || value.starts_with('-');
  const auto limit = sched::parse_time_limit(value.substr(is_relative ? 1 : 0));
  if (!limit) return fail(limit.error());
  const std::int64_t milliseconds = limit->value_or(Duration()).count();
  is_relative ? update.set_time_limit_change_ms(value.front() == '-' ? -milliseconds : milliseconds)
              : update.set_time_limit_ms(milliseconds);
  return {};
}

Status set_throttle(JobUpdate& update, const std::string& value) {
  const auto throttle = parse_number<std::uint32_t>(value);
  if (!throttle) return fail("{} is not a count", quote(value));
  update.set_throttle(*throttle);
  return {};
}

Status set_nodes(JobUpdate& update, const std::string& value) {
  return read_node_range(
      request_fields(update, {Request::kMinNodesFieldNumber, Request::kMaxNodesFieldNumber,
                              Request::kNodesWithFewerGpusFieldNumber}),
      value);
}

Status set_gres(JobUpdate& update, const std::string& value) {
  Request& request =
      request_fields(update, {Request::kGpusPerNodeFieldNumber, Request::kGpuTypeFieldNumber,
                              Request::kGresFieldNumber, Request::kTypedGpusFieldNumber,
                              Request::kNodesWithFewerGpusFieldNumber});
  return read_gres(value, request).map([&](const sched::Gpus& gpus) {
    request.set_gpus_per_node(gpus.count);
    request.set_gpu_type(gpus.type);
    // Any other resource is given by taking whole nodes.
    if (request.exclusive()) update.add_request_fields(Request::kExclusiveFieldNumber);
  });
}

Status set_oversubscribe(JobUpdate& update, const std::string& value) {
  return parse_switch(value).map([&](bool shares) {
    request_fields(update, {Request::kSharesFieldNumber}).set_shares(shares);
  });
}

Status set_name(JobUpdate& update, const std::string& value) {
  update.set_name(value);
  return {};
}

Status set_comment(JobUpdate& update, const std::string& value) {
  update.set_comment(value);
  return {};
}

Status set_dependencies(JobUpdate& update, const std::string& value) {
  update.set_dependencies(value == "0" ? "" : value);
  return {};
}

Status set_requeue(JobUpdate& update, const std::string& value) {
  return parse_switch(value).map([&](bool allows) { update.set_forbids_requeue(!allows); });
}

// These keys stand for options of sbatch that have no effect either.
Status ignore_value(JobUpdate&, const std::string&) { return {}; }

// Slurm has several names for some keys.
const std::vector<std::pair<std::string_view, Setter>>& setters() {
  using R = Request;
  using M = Metadata;
  static const std::vector<std::pair<std::string_view, Setter>> all{
      {"Name JobName", set_name},
      {"Comment", set_comment},
      {"Priority", priority(1)},
      {"Nice", priority(-1)},
      {"ArrayTaskThrottle", set_throttle},
      {"StartTime EligibleTime", moment(&JobUpdate::set_not_before)},
      {"EndTime", moment(&JobUpdate::set_end_time)},
      {"TimeLimit", set_time_limit},
      {"Dependency", set_dependencies},
      {"Requeue", set_requeue},
      {"NumNodes ReqNodes", set_nodes},
      {"Gres TresPerNode", set_gres},
      {"OverSubscribe Shared", set_oversubscribe},
      {"MinMemoryNode", memory(&R::set_memory_per_node)},
      {"MinMemoryCPU", memory(&R::set_memory_per_cpu)},
      {"Partition", request_text(R::kPartitionFieldNumber, &R::mutable_partition)},
      {"ReservationName", request_text(R::kReservationFieldNumber, &R::mutable_reservation)},
      {"Features", request_text(R::kConstraintFieldNumber, &R::mutable_constraint)},
      {"Prefer", request_text(R::kPreferFieldNumber, &R::mutable_prefer)},
      {"ReqNodeList NodeList",
       request_text(R::kRequiredHostsFieldNumber, &R::mutable_required_hosts)},
      {"ExcNodeList", request_text(R::kExcludedHostsFieldNumber, &R::mutable_excluded_hosts)},
      {"NumTasks ReqProcs", request_count(R::kRanksFieldNumber, &R::set_ranks, max_ranks)},
      {"TasksPerNode",
       request_count(R::kRanksPerNodeFieldNumber, &R::set_ranks_per_node, max_ranks_per_host)},
      {"CPUsPerTask", request_count(R::kCpusPerRankFieldNumber, &R::set_cpus_per_rank, max_cpus)},
      {"MinCPUsNode", request_count(R::kMinCpusFieldNumber, &R::set_min_cpus, max_cpus)},
      {"ReqSockets", request_count(R::kMinSocketsFieldNumber, &R::set_min_sockets, max_cpus)},
      {"ReqCores",
       request_count(R::kMinCoresPerSocketFieldNumber, &R::set_min_cores_per_socket, max_cpus)},
      {"ReqThreads",
       request_count(R::kThreadsPerCoreFieldNumber, &R::set_threads_per_core, max_cpus)},
      {"Account", metadata_text(M::kAccountFieldNumber, &M::mutable_account)},
      {"QOS", metadata_text(M::kQosFieldNumber, &M::mutable_qos)},
      {"AdminComment", metadata_text(M::kAdminCommentFieldNumber, &M::mutable_admin_comment)},
      {"WCKey", metadata_text(M::kWckeyFieldNumber, &M::mutable_wckey)},
      {"Extra", metadata_text(M::kExtraFieldNumber, &M::mutable_extra)},
      {"Licenses", metadata_text(M::kLicensesFieldNumber, &M::mutable_licenses)},
      {"MailUser", metadata_text(M::kMailUserFieldNumber, &M::mutable_mail_user)},
      {"MailType", metadata_text(M::kMailTypeFieldNumber, &M::mutable_mail_type)},
      {"StdIn", metadata_text(M::kInputFieldNumber, &M::mutable_input)},
      {"StdOut", metadata_text(M::kOutputFieldNumber, &M::mutable_output)},
      {"StdErr", metadata_text(M::kErrorsFieldNumber, &M::mutable_errors)},
      {"WorkDir", metadata_text(M::kDirectoryFieldNumber, &M::mutable_directory)},
      {"Clusters ClusterFeatures Contiguous CoreSpec ThreadSpec Deadline DelayBoot MinTmpDiskNode "
       "TimeMin Switches wait-for-switch SiteFactor UserID",
       ignore_value}};
  return all;
}

}  // namespace

Status read_job_setting(JobUpdate& update, std::string_view key, std::string value) {
  if (key.ends_with('+') || key.ends_with('-')) {  // As in "TimeLimit+=5".
    value = fmt::format("{}{}", key.back(), value);
    key.remove_suffix(1);
    if (lowercase(key) != "timelimit") return fail("only TimeLimit takes += and -=");
  }
  // As in Slurm, a key may be shortened for as long as it stays clear.
  std::vector<std::string_view> names;
  std::map<const Setter*, std::string_view> completions;
  for (const auto& [spellings, setter] : setters()) {
    for (const std::string_view name : words(spellings)) {
      if (lowercase(name) == lowercase(key)) return setter(update, value);
      if (lowercase(name).starts_with(lowercase(key))) completions[&setter] = name;
      names.push_back(name);
    }
  }
  if (completions.size() == 1) return (*completions.begin()->first)(update, value);
  if (const auto meant = suggest_spelling(key, names)) return fail("did you mean {}?", *meant);
  return fail("that cannot be changed. 'man ramify-squeue' lists what can. Submit the job anew");
}

Status read_cpu_total(JobUpdate& update, Request request, const std::string& value) {
  const auto cpus = parse_count(value, max_ranks);
  if (!cpus) return fail(cpus.error());
  spec::replace_fields(request, update.request(), update.request_fields());
  const std::uint64_t on_all_nodes =
      std::uint64_t{std::max(request.min_nodes(), 1U)} * std::max(request.ranks_per_node(), 1U);
  const std::uint64_t tasks = request.ranks() > 0 ? request.ranks() : on_all_nodes;
  const std::uint32_t stated = update.request().cpus_per_rank();
  const std::uint64_t each = stated > 0 ? stated : *cpus / tasks;
  if (each * tasks != *cpus) {
    return fail("{} is not the job's {} times the CPUs of each. Set NumTasks and CPUsPerTask",
                *cpus, count_of(tasks, "task"));
  }
  return read_job_setting(update, "CPUsPerTask", std::to_string(each));
}

}  // namespace ramify::cmd::slurm
