// The requests of scontrol that change jobs and nodes.

#include "launcher/cmd/slurm/scontrol_update.h"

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

// NumCPUs is the one key whose meaning depends on what the job has asked for.
Status add_cpu_total(proto::JobUpdate& update, const std::string& value, const Query& query) {
  const auto jobs = query.list_jobs(update.jobs());
  if (!jobs) return fail(jobs.error());
  if (jobs->empty()) return fail("there is no such job");
  return read_cpu_total(update, jobs->front().job().request(), value);
}

Result<RpcRequest> update_job(const std::string& job, Settings settings, const Query& query) {
  const Words environment = query.caller.environment;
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
  const auto cpus = settings.extract("numcpus");
  for (const auto& [key, value] : settings) {
    if (const Status taken = read_job_setting(*request.mutable_update(), key, value); !taken)
      return fail("update {}: {}", quote(key), taken.error().message);
  }
  if (!cpus) return request;
  if (const Status taken = add_cpu_total(*request.mutable_update(), cpus.mapped(), query); !taken)
    return fail("update NumCPUs: {}", taken.error().message);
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

// Any user of the cluster may use a reservation, so Users, Accounts and Flags decide nothing.
Result<RpcRequest> create_reservation(Settings settings) {
  const auto take = [&](std::string_view keys, const std::string& otherwise = "") {
    std::string value = otherwise;
    for (const std::string_view key : words(keys)) {
      if (const auto given = settings.extract(std::string(key))) value = given.mapped();
    }
    return value;
  };
  const sched::Time now = client::wall_clock();
  RpcRequest request;
  proto::Reservation& wanted = *request.mutable_reserve();
  wanted.set_name(take("reservationname reservation name"));
  wanted.set_hosts(take("nodes"));
  const auto start = parse_datetime(take("starttime", "now"), now);
  const auto duration = sched::parse_time_limit(take("duration", "infinite"));
  const std::string end_text = take("endtime");
  const auto end = end_text.empty() ? sched::never : parse_datetime(end_text, now);
  take("users user accounts account flags");
  if (wanted.name().empty() || wanted.hosts().empty() || !settings.empty()) {
    return fail(
        "create: a reservation needs ReservationName and Nodes, and takes only StartTime, and "
        "Duration or EndTime, beside them");
  }
  if (!start || !end) return fail("create: {}", (start ? end : start).error().message);
  if (!duration) return fail("create: {}", duration.error().message);
  wanted.set_start(client::store_time(*start));
  wanted.set_end(client::store_time(*duration ? *start + **duration : *end));
  return request;
}

Result<Settings> read_settings_of(std::string_view verb, Words operands) {
  Settings settings;
  while (!operands.empty()) {
    const std::string_view key = variable_name(operands.front());
    const bool is_whole = key.size() < operands.front().size();  // Otherwise as in "job 17".
    if (!is_whole && operands.size() == 1) return fail("{}: {} is not KEY=VALUE", verb, quote(key));
    settings[lowercase(key)] = is_whole ? operands.front().substr(key.size() + 1) : operands[1];
    operands = operands.subspan(is_whole ? 1 : 2);
  }
  return settings;
}

Result<RpcRequest> read_update(Settings settings, const Query& query) {
  for (const char* key : {"jobid", "job"}) {
    if (const auto job = settings.extract(key)) return update_job(job.mapped(), settings, query);
  }
  for (const char* key : {"nodename", "node"}) {
    if (const auto nodes = settings.extract(key)) return update_nodes(nodes.mapped(), settings);
  }
  return fail("update: name what to change with JobId= or NodeName=");
}

Result<RpcRequest> delete_reservation(const Settings& settings) {
  if (settings.size() != 1 || !settings.begin()->first.starts_with("res"))
    return fail("delete: only a reservation can be deleted, as in ReservationName=NAME");
  RpcRequest request;
  request.set_unreserve(settings.begin()->second);
  return request;
}

}  // namespace

Result<RpcRequest> read_update_request(const Query& query) {
  const Words operands = query.operands;
  const Words environment = query.caller.environment;
  const std::string verb = operands.size() < 2 ? "" : lowercase(operands.front());
  if (verb == "update" || verb == "create" || verb == "delete") {
    // "scontrol create reservation" may name its subject by a word alone.
    const bool has_subject = verb == "create" && operands[1].find('=') == npos;
    const auto settings = read_settings_of(verb, operands.subspan(has_subject ? 2 : 1));
    if (!settings) return fail(settings.error());
    if (verb == "update") return read_update(*settings, query);
    return verb == "create" ? create_reservation(*settings) : delete_reservation(*settings);
  }
  RpcRequest request;
  if (verb == "hold" || verb == "uhold" || verb == "release") {
    select_jobs(verb == "release" ? *request.mutable_release() : *request.mutable_hold(),
                operands.subspan(1), environment);
  } else if (verb == "requeue" || verb == "requeuehold") {
    select_jobs(*request.mutable_requeue()->mutable_jobs(), operands.subspan(1), environment);
    request.mutable_requeue()->mutable_requeue()->set_holds(verb == "requeuehold");
  } else if (verb == "suspend" || verb == "resume") {
    select_jobs(*request.mutable_update()->mutable_jobs(), operands.subspan(1), environment);
    request.mutable_update()->set_suspended(verb == "suspend");
  } else {
    return fail(
        "Ramify's scontrol has 'show', 'ping', 'reconfigure', 'update', 'create', 'delete', 'write "
        "batch_script', "
        "and 'hold', 'release', 'suspend', 'resume', 'requeue' and 'requeuehold' with a job");
  }
  return request;
}

}  // namespace ramify::cmd::slurm
