#include "launcher/cmd/slurm/job_json.h"

#include <unistd.h>

#include "base/size.h"
#include "base/text.h"
#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/tres.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

// The keys for what Ramify has no use for, or does not keep, with Slurm's values for "not set".
Json unset_job_keys() {
  Json job;
  set_keys(job,
           "batch_features burst_buffer burst_buffer_state cluster_features container container_id "
           "cpus_per_tres cron federation_origin federation_siblings_active "
           "federation_siblings_viable mcs_label network selinux_context state_description "
           "system_comment tres_bind tres_freq tres_per_job tres_per_socket",
           "");
  set_keys(job,
           "association_id core_spec thread_spec maximum_switch_wait_time required_switches "
           "sockets_per_board",
           0);
  set_keys(job,
           "deadline delay_boot max_cpus minimum_tmp_disk_per_node preempt_time preemptable_time "
           "resize_time tasks_per_board tasks_per_tres time_minimum",
           json_number(0));
  set_keys(job, "cpu_frequency_minimum cpu_frequency_maximum cpu_frequency_governor",
           json_number(std::nullopt));
  set_keys(job, "contiguous reboot", false);
  set_keys(job, "flags job_size_str priority_by_partition", Json::array());
  job["power"] = {{"flags", Json::array()}};
  job["profile"] = Json::array({"NOT_SET"});
  return job;
}

Json job_identity_json(const JobRow& row) {
  const proto::Job& job = row.job();
  const bool is_one_task = job.has_task() && row.folded_tasks.empty();
  return {{"job_id", row.id()},
          {"name", job.name()},
          {"cluster", spec::ramify_cluster_name},
          {"array_job_id", json_number(job.task().first_job())},
          {"array_task_id", is_one_task ? json_number(row.task_index()) : json_number({})},
          {"array_task_string", is_one_task ? "" : row.task_indexes()},
          {"array_max_tasks", json_number(job.task().throttle())},
          {"het_job_id", json_number(row.het_job_id())},
          {"het_job_id_set", row.het_job_ids()},
          {"het_job_offset", json_number(row.entry->component().offset())},
          {"user_id", getuid()},
          {"user_name", client::user_of(job)},
          {"group_id", getgid()},
          {"group_name", own_group_name()},
          {"allocating_node", row.submit_host()}};
}

Json job_settings_json(const JobRow& row) {
  const proto::Job::Metadata& metadata = row.metadata();
  return {{"account", metadata.account()},
          {"qos", metadata.qos()},
          {"wckey", metadata.wckey()},
          {"comment", metadata.comment()},
          {"admin_comment", metadata.admin_comment()},
          {"extra", metadata.extra()},
          {"licenses", metadata.licenses()},
          {"mail_type", words(metadata.mail_type(), ",")},
          {"mail_user", or_null(metadata.mail_user(), own_user_name())},
          {"batch_flag", row.job().is_batch()},
          {"command", metadata.command()},
          {"current_working_directory", metadata.directory()},
          {"standard_input", row.input_path()},
          {"standard_output", row.output_path()},
          {"standard_error", row.error_path()}};
}

Json job_progress_json(const JobRow& row) {
  const proto::Job& job = row.job();
  const bool lost_node = job.result().reason() == proto::JobResult::NODE_LOST;
  return {{"job_state", Json::array({slurm_state_of(job)})},
          {"state_reason", reason_of(*row.entry)},
          {"dependency", row.dependency()},
          {"hold", job.held()},
          {"priority", json_number(row.priority())},
          {"nice", -job.priority()},
          {"requeue", row.may_requeue()},
          {"restart_cnt", client::restart_count(job)},
          {"exit_code", json_exit_code(exit_code_of(job))},
          {"derived_exit_code", json_exit_code(exit_code_of(job.step_failure()))},
          {"failed_node", lost_node ? job.result().name() : ""},
          {"submit_time", json_time(job.submitted())},
          {"eligible_time", json_time(eligible_time_of(*row.entry))},
          {"accrue_time", json_time(eligible_time_of(*row.entry))},
          {"last_sched_evaluation", json_time(row.last_evaluation())},
          {"start_time", json_time(row.start_time())},
          {"end_time", json_time(row.end_time())},
          {"suspend_time", json_time(job.suspend_time())},
          {"pre_sus_time", json_number(row.run_time_before_suspension().count())},
          {"time_limit", json_limit(job.time_limit_ms())}};
}

Json job_request_json(const JobRow& row) {
  const sched::Request& request = row.request();
  const std::uint64_t per_cpu = request.memory_per_cpu() / mebibyte;
  Json shared = Json::array();
  if (request.exclusive() || request.shares())
    shared.push_back(request.exclusive() ? "none" : "oversubscribe");
  return {{"partition", row.job().partition()},
          {"resv_name", request.reservation()},
          {"required_nodes", request.required_hosts()},
          {"excluded_nodes", request.excluded_hosts()},
          {"features", request.constraint()},
          {"prefer", request.prefer()},
          {"shared", shared},
          {"max_nodes", json_number(row.is_pending() ? request.max_nodes() : 0)},
          {"cpus_per_task", json_number(row.cpus_per_task())},
          {"minimum_cpus_per_node", json_number(row.min_cpus())},
          {"tasks_per_node", json_number(request.ranks_per_node())},
          {"tasks_per_socket", json_ceiling(request.ranks_per_socket())},
          {"tasks_per_core", json_ceiling(request.ranks_per_core())},
          {"sockets_per_node", json_if_set(request.min_sockets())},
          {"cores_per_socket", json_if_set(request.min_cores_per_socket())},
          {"threads_per_core", json_if_set(request.threads_per_core())},
          {"memory_per_cpu", json_if_set(per_cpu)},
          {"memory_per_node",
           per_cpu > 0 ? json_number({}) : json_number(request.memory_per_node() / mebibyte)},
          {"memory_per_tres", row.memory_per_tres()},
          {"tres_per_node", row.tres_per_node()},
          {"tres_per_task", row.tres_per_task()},
          {"tres_req_str", format_tres(requested_tres(*row.entry), TresStyle::job)}};
}

Json job_resources_json(const JobRow& row) {
  if (row.job().nodes().empty()) return nullptr;
  Json allocation = Json::array();
  for (const proto::NodeAllocation& node : row.job().nodes()) {
    const std::uint32_t cpus = client::cpus_of(node);
    const std::uint64_t memory = node.resources().memory() / mebibyte;
    allocation.push_back({{"index", allocation.size()},
                          {"name", node.name()},
                          {"cpus", {{"count", cpus}, {"used", cpus}}},
                          {"memory", {{"used", memory}, {"allocated", memory}}},
                          {"sockets", Json::array()}});
  }
  return {{"select_type", Json::array()},
          {"nodes",
           {{"count", allocation.size()},
            {"select_type", Json::array()},
            {"list", row.nodes()},
            {"whole", row.request().exclusive()},
            {"allocation", allocation}}},
          {"cpus", tres_of(*row.entry).cpus},
          {"threads_per_core", json_if_set(row.request().threads_per_core())}};
}

Json job_allocation_json(const JobRow& row) {
  const Tres size = tres_of(*row.entry);
  const Tres allocated = allocated_tres(row.job().nodes());
  Json gpus = Json::array();
  for (const proto::NodeAllocation& node : row.job().nodes()) {
    if (allocated.gpus > 0) gpus.push_back(format_held_gpus(node));
  }
  return {{"nodes", row.nodes()},
          {"scheduled_nodes", row.entry->expected_nodes()},
          {"batch_host", row.batch_host()},
          {"node_count", json_number(size.nodes)},
          {"cpus", json_number(size.cpus)},
          {"tasks", json_number(tasks_of(*row.entry))},
          {"billable_tres", json_if_set(allocated.cpus)},
          {"tres_alloc_str", format_tres(allocated, TresStyle::job)},
          {"gres_detail", gpus},
          {"job_resources", job_resources_json(row)}};
}

Json running_step_json(const JobRow& row) {
  constexpr std::uint32_t no_task = UINT32_MAX - 1;
  const proto::Job& job = row.job();
  const proto::JobStep& step = row.step.value().record;
  const Tres size = allocated_tres(step.nodes());
  Json json{{"id", fmt::format("{}.{}", job.id(), row.step.value().id)},
            {"name", step.name()},
            {"state", Json::array({"RUNNING"})},
            {"user", client::user_of(job)},
            {"cluster", spec::ramify_cluster_name},
            {"partition", job.partition()},
            {"nodes", client::hosts_of(step.nodes())},
            {"number_cpus", size.cpus},
            {"number_tasks", tasks_of(step.nodes())},
            {"array",
             {{"job_id", job.task().first_job()},
              {"task_id", job.has_task() ? job.task().index() : no_task}}},
            {"time",
             {{"running", json_number(run_time_of(step, row.now).count())},
              {"start", json_time(step.started())},
              {"limit", json_infinite()}}},
            {"srun", {{"host", ""}, {"pid", 0}}}};
  json["tres"]["allocation"] = format_tres(size, TresStyle::step);
  set_keys(json["tres"], "binding frequency", "");
  set_keys(json["tres"]["per"], "cpu memory step node socket task", "");
  set_keys(json["cpu"]["frequency"], "min max governor", json_number({}));
  set_keys(json["task"], "distribution", "");
  set_keys(json, "container container_id network reserved_ports submit_line", "");
  return json;
}

}  // namespace

Json jobs_json(std::span<const JobRow> rows, sched::Time now) {
  const Json unset = unset_job_keys();
  Json jobs = Json::array();
  for (const JobRow& row : rows) {
    Json job = job_identity_json(row);
    for (const auto part :
         {job_progress_json, job_allocation_json, job_request_json, job_settings_json})
      job.update(part(row));
    job.update(unset);
    jobs.push_back(std::move(job));
  }
  const Json time = json_time(client::store_time(now));
  return {{"jobs", std::move(jobs)}, {"last_backfill", time}, {"last_update", time}};
}

Json job_states_json(std::span<const JobRow> rows) {
  Json jobs = Json::array();
  for (const JobRow& row : rows)
    jobs.push_back({{"job_id", row.label()}, {"state", Json::array({slurm_state_of(row.job())})}});
  return {{"jobs", std::move(jobs)}};
}

Json steps_json(std::span<const JobRow> rows, sched::Time now) {
  Json steps = Json::array();
  for (const JobRow& row : rows) steps.push_back(running_step_json(row));
  return json_list("steps", std::move(steps), now);
}

}  // namespace ramify::cmd::slurm
