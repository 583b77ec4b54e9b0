#include "launcher/cmd/slurm/sacct_json.h"

#include <algorithm>
#include <utility>

#include "base/host_list.h"
#include "base/size.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

Json number_if(bool is_set, std::uint64_t number) {
  return json_number(is_set ? std::optional(static_cast<std::int64_t>(number)) : std::nullopt);
}

Json cpu_time_json(std::chrono::microseconds time) {
  constexpr std::chrono::seconds second{1};
  return {{"seconds", time / second}, {"microseconds", (time % second).count()}};
}

Json with_cpu_times(Json times, const AccountingRecord& record) {
  const AccountedUsage usage = record.usage.value_or(AccountedUsage());
  times["system"] = cpu_time_json(usage.system_time);
  times["total"] = cpu_time_json(usage.total_time());
  times["user"] = cpu_time_json(usage.user_time);
  return times;
}

// CPU time is in milliseconds here, and memory in bytes.
Json tres_usage_json(const AccountedUsage& usage) {
  const Json none = Json::array();
  Json lists{{"max", none}, {"min", none}, {"average", none}, {"total", none}};
  const auto add = [&](const char* type, int id, const Statistic& statistic, std::uint64_t unit) {
    const auto item = [&](const char* list, std::uint64_t amount) -> Json& {
      lists[list].push_back({{"type", type}, {"name", ""}, {"id", id}, {"count", amount / unit}});
      return lists[list].back();
    };
    for (const auto& [list, extreme] : {std::pair("max", statistic.max), {"min", statistic.min}})
      item(list, extreme.amount).update({{"task", extreme.task}, {"node", extreme.node}});
    item("average", statistic.average);
    item("total", statistic.total);
  };
  if (usage.cpu) add("cpu", 1, *usage.cpu, 1000);
  if (usage.memory) add("mem", 2, *usage.memory, 1);
  return lists;
}

Json accounted_tres_json(const Tres& tres, bool with_billing) {
  Json list = Json::array();
  const auto add = [&](const char* type, const char* name, int id, std::uint64_t count) {
    if (count > 0) list.push_back({{"type", type}, {"name", name}, {"id", id}, {"count", count}});
  };
  add("cpu", "", 1, tres.cpus);
  add("mem", "", 2, tres.memory / mebibyte);
  add("node", "", 4, tres.nodes);
  add("billing", "", 5, with_billing ? tres.cpus : 0);
  add("gres", "gpu", 1001, tres.gpus);
  return list;
}

// Gives "0x2A" for 1, 3 and 5.
std::string index_mask(const client::TaskIndexes& indexes) {
  if (indexes.empty()) return "";
  std::vector<unsigned> figures(indexes.back() / 4 + 1);
  for (client::IndexRange rest : indexes.ranges()) {
    while (rest.count > 0) {
      const std::uint32_t index = rest.take(1).first;
      figures[index / 4] |= 1U << (index % 4);
    }
  }
  std::ranges::reverse(figures);
  return fmt::format("0x{:X}", fmt::join(figures, ""));
}

Json accounted_step_json(const AccountingRecord& step) {
  const Json frequencies{{"min", number_if(false, 0)}, {"max", number_if(false, 0)}};
  const Json times{{"elapsed", step.elapsed.count()},
                   {"end", json_time(step.ended)},
                   {"start", json_time(step.started)},
                   {"suspended", step.suspended.count()}};
  return {{"time", with_cpu_times(times, step)},
          {"exit_code", json_exit_code(step.exit_code)},
          {"nodes",
           {{"count", step.hosts.size()}, {"range", fold_hosts(step.hosts)}, {"list", step.hosts}}},
          {"tasks", {{"count", step.tasks}}},
          {"pid", ""},
          {"CPU", {{"requested_frequency", frequencies}, {"governor", "Unknown"}}},
          {"kill_request_user", ""},
          {"state", Json::array({step.state})},
          {"statistics",
           {{"CPU", {{"actual_frequency", 0}}}, {"energy", {{"consumed", json_number(0)}}}}},
          {"step", {{"id", step.raw_id}, {"name", step.name}}},
          {"task", {{"distribution", "Unknown"}}},
          {"tres",
           {{"requested", tres_usage_json(step.usage.value_or(AccountedUsage()))},
            {"consumed", tres_usage_json({})},
            {"allocated", accounted_tres_json(step.allocated, false)}}}};
}

Json accounted_times_json(const AccountedJob& accounted) {
  const AccountingRecord& record = accounted.record;
  const Json times{{"elapsed", record.elapsed.count()},
                   {"eligible", record.eligible / 1000},
                   {"end", record.ended / 1000},
                   {"planned", json_number(accounted.planned.count())},
                   {"start", record.started / 1000},
                   {"submission", record.submitted / 1000},
                   {"suspended", record.suspended.count()},
                   {"limit", json_limit(accounted.job().time_limit_ms())}};
  return with_cpu_times(times, record);
}

void add_accounted_resources(Json& json, const AccountedJob& accounted) {
  const AccountingRecord& record = accounted.record;
  const sched::Request& request = accounted.job().request();
  json["allocation_nodes"] = record.allocated.nodes;
  json["nodes"] = record.hosts.empty() ? "None assigned" : fold_hosts(record.hosts);
  json["partition"] = accounted.job().partition();
  json["constraints"] = request.constraint();
  json["reservation"] = {{"id", 0}, {"name", request.reservation()}};
  json["required"] = {{"CPUs", record.requested.cpus},
                      {"memory_per_cpu", number_if(request.memory_per_cpu() > 0,
                                                   request.memory_per_cpu() / mebibyte)},
                      {"memory_per_node", number_if(request.memory_per_cpu() == 0,
                                                    request.memory_per_node() / mebibyte)}};
  json["tres"] = {{"allocated", accounted_tres_json(record.allocated, true)},
                  {"requested", accounted_tres_json(record.requested, true)}};
}

void add_accounted_metadata(Json& json, const AccountedJob& accounted) {
  const proto::Job::Metadata& metadata = accounted.metadata();
  const std::string user = client::user_of(accounted.job());
  json["account"] = metadata.account();
  json["user"] = user;
  json["group"] = own_group_name();
  json["cluster"] = spec::ramify_cluster_name;
  json["association"] = {{"account", metadata.account()},
                         {"cluster", spec::ramify_cluster_name},
                         {"partition", ""},
                         {"user", user},
                         {"id", 0}};
  json["comment"] = {
      {"administrator", metadata.admin_comment()}, {"job", metadata.comment()}, {"system", ""}};
  json["extra"] = metadata.extra();
  json["licenses"] = metadata.licenses();
  json["qos"] = accounted.qos();
  json["qosreq"] = metadata.qos();
  json["wckey"] = {{"wckey", metadata.wckey()}, {"flags", Json::array()}};
  json["submit_line"] = metadata.submit_line();
  json["working_directory"] = metadata.directory();
  using enum AccountedJob::Stream;
  for (const auto& [key, stream] :
       {std::pair("stdin", input), {"stdout", output}, {"stderr", errors}}) {
    json[key] = accounted.path_of(stream, false);
    json[fmt::format("{}_expanded", key)] = accounted.path_of(stream, true);
  }
}

}  // namespace

Json accounting_json_of(const AccountedJob& accounted) {
  const proto::Job& job = accounted.job();
  const bool is_component = accounted.entry.has_component();
  const std::uint32_t offset = accounted.entry.component().offset();
  const bool is_one_task = job.has_task() && accounted.indexes.empty();
  Json json{{"job_id", job.id()},
            {"name", job.name()},
            {"array",
             {{"job_id", job.task().first_job()},
              {"limits", {{"max", {{"running", {{"tasks", job.task().throttle()}}}}}}},
              {"task_id", number_if(is_one_task, job.task().index())},
              {"task", index_mask(accounted.indexes)}}},
            {"het",
             {{"job_id", is_component ? job.id() - offset : 0},
              {"job_offset", number_if(is_component, offset)}}},
            {"state",
             {{"current", Json::array({accounted.record.state})}, {"reason", accounted.reason()}}},
            {"exit_code", json_exit_code(accounted.record.exit_code)},
            {"derived_exit_code", json_exit_code(accounted.derived_exit_code())},
            {"failed_node", accounted.failed_node()},
            {"kill_request_user", accounted.canceller()},
            {"hold", job.held()},
            {"priority", json_number(job.priority())},
            {"restart_cnt", client::restart_count(job)},
            {"time", accounted_times_json(accounted)},
            {"flags", Json::array()},
            {"mcs", {{"label", ""}}},
            {"steps", Json::array()}};
  for (const char* key : {"block", "container", "script", "used_gres"}) json[key] = "";
  add_accounted_resources(json, accounted);
  add_accounted_metadata(json, accounted);
  for (const AccountingRecord& step : accounted.steps)
    json["steps"].push_back(accounted_step_json(step));
  return json;
}

}  // namespace ramify::cmd::slurm
