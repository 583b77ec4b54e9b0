#include <fmt/format.h>
#include <grp.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <functional>

#include "base/host_list.h"
#include "base/size.h"
#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/query.h"
#include "launcher/cmd/slurm/tres.h"
#include "launcher/controller/job_start.h"
#include "launcher/controller/submission.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Job;
using proto::JobResult;

std::uint32_t sum_over(const NodeAllocations& nodes, const auto& count) {
  std::uint32_t total = 0;
  for (const proto::NodeAllocation& node : nodes) total += std::invoke(count, node);
  return total;
}

// Adds the size and the times of a job or a step, and returns how long it has run.
Duration add_usage(FieldValues& values, const auto& record, std::uint32_t nodes,
                   std::uint32_t tasks, std::uint32_t cpus) {
  values["node_count"] = std::to_string(nodes);
  values["tasks"] = std::to_string(tasks);
  values["cpus"] = std::to_string(cpus);
  values["resources"] = fmt::format("cpu={},node={}", cpus, nodes);
  const std::int64_t until =
      record.ended() != 0 ? record.ended() : client::store_time(client::wall_clock());
  const auto used = std::chrono::floor<std::chrono::seconds>(
      Duration(record.started() != 0 ? std::max<std::int64_t>(until - record.started(), 0) : 0));
  values["used"] = format_briefly(used);
  values["elapsed"] = sched::format_time_limit(used);
  values["elapsed_seconds"] = std::to_string(used.count());
  values["cpu_time"] = sched::format_time_limit(used * cpus);
  values["cpu_seconds"] = std::to_string(used.count() * cpus);
  values["started"] = format_timestamp(record.started(), "Unknown");
  values["ended"] = format_timestamp(record.ended(), "Unknown");
  return used;
}

void add_size(FieldValues& values, const Entry& entry, const std::string& absent) {
  const Job& job = entry.job();
  const sched::Request& request = job.request();
  const bool is_placed = !job.nodes().empty();
  const std::uint32_t nodes =
      is_placed ? job.nodes_size() : std::max({entry.min_nodes(), request.min_nodes(), 1U});
  const std::uint32_t asked =
      request.ranks() > 0 ? request.ranks() : nodes * std::max(request.ranks_per_node(), 1U);
  const std::uint32_t tasks =
      is_placed ? sum_over(job.nodes(), &proto::NodeAllocation::ranks) : asked;
  const std::uint32_t each = std::max(request.cpus_per_rank(), 1U);
  const std::uint32_t cpus = is_placed ? sum_over(job.nodes(), client::cpus_of) : tasks * each;
  values["cpus_per_task"] = std::to_string(each);
  values["min_cpus"] =
      std::to_string(std::max(each * std::max(request.ranks_per_node(), 1U), request.min_cpus()));
  values["memory"] = format_size_option(request.memory_per_node() + request.memory_per_cpu() +
                                        request.memory_per_gpu());
  values["gres"] =
      request.gpus_per_node() > 0 ? fmt::format("gres:gpu:{}", request.gpus_per_node()) : "N/A";
  values["features"] = request.constraint().empty() ? absent : request.constraint();

  const Duration used = add_usage(values, job, nodes, tasks, cpus);
  const Duration limit(job.time_limit_ms());
  values["limit"] = values["left"] = values["long_limit"] = values["limit_minutes"] = "UNLIMITED";
  if (limit <= Duration::zero()) return;
  values["limit"] = format_briefly(limit);
  values["left"] = format_briefly(std::max(limit - used, Duration()));
  values["long_limit"] = sched::format_time_limit(limit);
  values["limit_minutes"] = std::to_string(std::chrono::ceil<std::chrono::minutes>(limit).count());
}

void add_component(FieldValues& values, const Entry& entry) {
  values["het_job"] = values["het_offset"] = values["het_ids"] = "N/A";
  if (!entry.has_component()) return;
  const std::uint32_t first = entry.job().id() - entry.component().offset();
  values["label"] = fmt::format("{}+{}", first, entry.component().offset());
  values["het_job"] = std::to_string(first);
  values["het_offset"] = std::to_string(entry.component().offset());
  values["het_ids"] = fmt::format("{}-{}", first, first + entry.component().count() - 1);
}

}  // namespace

FieldValues values_of(const Entry& entry, const std::string& absent) {
  const Job& job = entry.job();
  const auto or_absent = [&](const std::string& text) { return text.empty() ? absent : text; };
  const std::filesystem::path directory = job.metadata().directory();
  const auto file = [&](const std::string& pattern) -> std::string {
    if (pattern.empty()) return absent;
    return directory / spec::expand_pattern(pattern, controller::pattern_fields_of(job));
  };
  Strings dependencies;
  std::ranges::transform(job.dependencies(), std::back_inserter(dependencies),
                         controller::format_dependency);
  const std::string nodes = client::hosts_of(job.nodes());

  FieldValues values{
      {"label", client::label_of(job)},
      {"id", std::to_string(job.id())},
      {"array", std::to_string(job.has_task() ? job.task().first_job() : job.id())},
      {"task", job.has_task() ? std::to_string(job.task().index()) : "N/A"},
      {"name", job.name()},
      {"partition", job.partition()},
      {"user", client::user_of(job)},
      {"uid", std::to_string(getuid())},
      {"gid", std::to_string(getgid())},
      {"group", own_group_name()},
      {"nice", std::to_string(-job.priority())},
      {"cluster", std::string(spec::ramify_cluster_name)},
      {"account", or_absent(job.metadata().account())},
      {"qos", or_absent(job.metadata().qos())},
      {"comment", or_absent(job.metadata().comment())},
      {"state", slurm_state_of(job)},
      {"short_state", std::string(state_code(slurm_state_of(job)))},
      {"reason", reason_of(entry)},
      {"why", entry.why()},
      {"nodes", nodes},
      {"nodes_or_reason", job.state() == Job::PENDING ? '(' + reason_of(entry) + ')' : nodes},
      {"nothing", absent},
      {"first_node", job.nodes().empty() ? "n/a" : job.nodes(0).name()},
      {"required", job.request().required_hosts()},
      {"excluded", job.request().excluded_hosts()},
      {"reservation", or_absent(job.request().reservation())},
      {"dependency", or_absent(join(dependencies, job.needs_one_dependency() ? "?" : ","))},
      {"priority", std::to_string(job.priority())},
      {"submitted", format_timestamp(job.submitted(), "")},
      {"start",
       format_timestamp(job.started() != 0 ? job.started() : entry.expected_start(), "N/A")},
      {"end", format_timestamp(job.ended() != 0 ? job.ended() : job.deadline(), "N/A")},
      {"command", or_absent(job.metadata().command())},
      {"directory", job.metadata().directory()},
      {"output", file(job.metadata().output())},
      {"errors", file(job.metadata().errors())},
      {"exit_code", to_string(exit_code_of(job))},
      {"is_batch", job.is_batch() ? "1" : "0"}};
  values["restarts"] = std::to_string(job.restarts());
  values["may_requeue"] = job.is_batch() && !job.forbids_requeue() ? "1" : "0";
  add_component(values, entry);
  add_size(values, entry, absent);
  return values;
}

FieldValues values_of_step(const Entry& entry, const proto::JobStep& step,
                           const std::string& name) {
  const FieldValues of_job = values_of(entry, "");
  FieldValues values{
      {"label", of_job.at("label") + '.' + name},
      {"id", of_job.at("id") + '.' + name},
      {"name", step.name()},
      {"account", of_job.at("account")},
      {"cluster", of_job.at("cluster")},
      {"state", step.ended() != 0 ? JobResult::Kind_Name(step.result().kind()) : "RUNNING"},
      {"exit_code", to_string(exit_code_of(step.result()))},
      {"nodes", client::hosts_of(step.nodes())},
      {"submitted", format_timestamp(step.started(), "")}};
  add_usage(values, step, step.nodes_size(), sum_over(step.nodes(), &proto::NodeAllocation::ranks),
            sum_over(step.nodes(), client::cpus_of));
  return values;
}

Result<proto::RpcResponse> Query::call(proto::RpcRequest request) const {
  return call_controller({std::nullopt, caller.environment}, std::move(request));
}

Result<proto::Listing> Query::list_nodes() const {
  proto::RpcRequest request;
  request.mutable_list_nodes();
  return call(request).map([](const proto::RpcResponse& response) { return response.listing(); });
}

Result<std::vector<Entry>> Query::list_jobs(const proto::JobSelection& selection) {
  proto::RpcRequest request;
  *request.mutable_list_jobs() = selection;
  const auto response = call(request);
  if (!response) return fail(response.error());
  std::vector<Entry> jobs(response->listing().jobs().begin(), response->listing().jobs().end());
  const auto keep = [&](QueryOption option, const Strings& wanted, const auto& value_of) {
    std::erase_if(jobs, [&](const Entry& entry) {
      return options.has(option) && std::ranges::count(wanted, value_of(entry.job())) == 0;
    });
  };
  keep("name", options.list("name"), [](const Job& job) { return job.name(); });
  keep("partition", options.list("partition"), [](const Job& job) { return job.partition(); });
  keep("account", options.list("account"), [](const Job& job) { return job.metadata().account(); });
  keep("qos", options.list("qos"), [](const Job& job) { return job.metadata().qos(); });
  if (options.text("user") != std::to_string(getuid()))
    keep("user", options.list("user"), client::user_of);

  const QueryOption option = options.has("states") ? QueryOption("states") : QueryOption("state");
  const JobStates known = options.read(option, parse_job_states).value_or(JobStates());
  const Strings states(known.begin(), known.end());
  keep(option, states, slurm_state_of);

  if (const auto hosts = options.read("nodelist", expand_hosts)) {
    std::erase_if(jobs, [&](const Entry& entry) {
      return std::ranges::none_of(entry.job().nodes(), [&](const auto& node) {
        return std::ranges::count(*hosts, node.name()) > 0;
      });
    });
  }
  if (options.error()) return fail("{}", options.error()->message);
  return jobs;
}

Columns Query::read_columns(std::string_view command, const std::string& by_default) {
  const bool is_list = options.overrides("Format", "format");
  const auto parser = [&](std::string_view text) {
    return (is_list ? parse_field_list : parse_format)(text, command);
  };
  if (!is_list && !options.has("format")) return parser(by_default).value();
  return options.read(is_list ? QueryOption("Format") : QueryOption("format"), parser)
      .value_or(Columns());
}

Result<int> Query::print_rows(std::string_view command, const Columns& columns,
                              std::vector<FieldValues> rows,
                              const std::string& default_keys) const {
  const Status sorted = sort_rows(rows, options.text_or("sort", default_keys), command);
  if (!sorted) return fail("{}: {}", options.spelling("sort"), sorted.error().message);
  const std::time_t now = std::time(nullptr);
  const bool has_heading = !options.has("noheader");
  return print((options.has("long") && has_heading ? std::ctime(&now) : "") +
               draw_rows(columns, rows, has_heading));
}

}  // namespace ramify::cmd::slurm
