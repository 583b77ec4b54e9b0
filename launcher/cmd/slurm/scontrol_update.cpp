// The requests of scontrol that change jobs and nodes.

#include "base/environment.h"
#include "base/text.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/slurm/query.h"

namespace ramify::cmd::slurm {
namespace {

using proto::RpcRequest;
using Settings = std::map<std::string, std::string>;  // By their keys in lower case.

// An array has the id of its first task. When that task names its own id, it means only itself.
void select_jobs(proto::JobSelection& selection, Words operands, Words environment) {
  Strings names;
  for (const std::string& operand : operands)
    names.push_back(lowercase(operand).starts_with("jobid=") ? operand.substr(6) : operand);
  name_jobs(selection, names);
  const auto own_label = find_variable(environment, "RAMIFY_ALLOCATION");
  for (std::string& name : *selection.mutable_jobs()) {
    if (own_label && name == find_variable(environment, "RAMIFY_JOB")) name = *own_label;
  }
}

Status read_job_setting(proto::JobUpdate& update, std::string_view key, const std::string& value) {
  if (key == "name" || key == "jobname") {
    update.set_name(value);
  } else if (key == "comment") {
    update.set_comment(value);
  } else if (key == "priority" || key == "nice") {
    const auto number = parse_number<std::int32_t>(value);
    if (!number || *number == INT32_MIN) return fail("{} is not a whole number", quote(value));
    update.set_priority(key == "nice" ? -*number : *number);
  } else if (key == "arraytaskthrottle") {
    const auto throttle = parse_number<std::uint32_t>(value);
    if (!throttle) return fail("{} is not a count", quote(value));
    update.set_throttle(*throttle);
  } else if (key == "starttime" || key == "eligibletime") {
    return parse_datetime(value, client::wall_clock()).map([&](sched::Time time) {
      update.set_not_before(client::store_time(time));
    });
  } else if (key.starts_with("timelimit")) {
    if (key != "timelimit" || value.starts_with('+') || value.starts_with('-'))
      return fail("give the whole new limit");
    return sched::parse_time_limit(value).map([&](std::optional<Duration> limit) {
      update.set_time_limit_ms(limit.value_or(Duration()).count());
    });
  } else if (key != "account" && key != "qos" && !key.starts_with("mail")) {
    return fail(
        "only a job's Name, Comment, Priority, Nice, StartTime, TimeLimit and "
        "ArrayTaskThrottle can be changed. Submit it anew");
  }
  return {};
}

Result<RpcRequest> update_job(const std::string& job, const Settings& settings, Words environment) {
  if (settings.empty() || job.empty())
    return fail("update: name a job and a change, as in JobId=17 Name=x");
  RpcRequest request;
  if (settings.contains("priority") && settings.at("priority") == "0") {
    if (settings.size() > 1)
      return fail("update: Priority=0 holds the job. Make other changes apart from it");
    select_jobs(*request.mutable_hold(), {&job, 1}, environment);
    return request;
  }
  select_jobs(*request.mutable_update()->mutable_jobs(), {&job, 1}, environment);
  for (const auto& [key, value] : settings) {
    if (const Status taken = read_job_setting(*request.mutable_update(), key, value); !taken)
      return fail("update {}: {}", quote(key), taken.error().message);
  }
  return request;
}

Result<RpcRequest> update_nodes(const std::string& nodes, Settings settings) {
  const std::string state = lowercase(settings["state"]);
  const bool drains = state == "drain" && !settings["reason"].empty();
  const bool resumes = state == "resume" || state == "undrain" || state == "idle";
  if (nodes.empty() || (!drains && !resumes) || settings.size() > 1 + settings.count("reason"))
    return fail("update: nodes take only State=DRAIN with a Reason=, or State=RESUME");
  RpcRequest request;
  request.mutable_drain()->set_hosts(nodes);
  if (drains) request.mutable_drain()->set_reason(settings["reason"]);
  return request;
}

Result<RpcRequest> read_update(Words operands, Words environment) {
  Settings settings;
  while (!operands.empty()) {
    const std::string_view key = variable_name(operands.front());
    const bool is_whole = key.size() < operands.front().size();  // Otherwise as in "job 17".
    if (!is_whole && operands.size() == 1) return fail("update: {} is not KEY=VALUE", quote(key));
    settings[lowercase(key)] = is_whole ? operands.front().substr(key.size() + 1) : operands[1];
    operands = operands.subspan(is_whole ? 1 : 2);
  }
  for (const char* key : {"jobid", "job"}) {
    if (const auto job = settings.extract(key))
      return update_job(job.mapped(), settings, environment);
  }
  for (const char* key : {"nodename", "node"}) {
    if (const auto nodes = settings.extract(key)) return update_nodes(nodes.mapped(), settings);
  }
  return fail("update: name what to change with JobId= or NodeName=");
}

}  // namespace

Result<RpcRequest> read_update_request(const Query& query) {
  const Words operands = query.operands;
  const Words environment = query.caller.environment;
  const std::string verb = operands.size() < 2 ? "" : lowercase(operands.front());
  if (verb == "update") return read_update(operands.subspan(1), environment);
  RpcRequest request;
  if (verb == "hold" || verb == "uhold" || verb == "release") {
    select_jobs(verb == "release" ? *request.mutable_release() : *request.mutable_hold(),
                operands.subspan(1), environment);
  } else if (verb == "requeue" || verb == "requeuehold") {
    select_jobs(*request.mutable_requeue()->mutable_jobs(), operands.subspan(1), environment);
    request.mutable_requeue()->mutable_requeue()->set_holds(verb == "requeuehold");
  } else {
    return fail(
        "Ramify's scontrol has 'show', 'ping', 'update', 'write batch_script', and 'hold', "
        "'release', 'requeue' and 'requeuehold' with a job. For reservations, see "
        "'ramify reserve --help'");
  }
  return request;
}

}  // namespace ramify::cmd::slurm
