#include "launcher/controller/reports.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "launcher/controller/dry_run_pass.h"
#include "launcher/controller/ready_jobs.h"
#include "sched/explanation.h"

namespace ramify::controller {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;
using sched::Decision;
using sched::Explanation;
using sched::Reason;

// A plan lists so many waiting records, and folds the tasks of any beyond so many entries.
constexpr std::ptrdiff_t max_in_plan = 10'000;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json seconds(std::uint64_t milliseconds) {
  return milliseconds == 0 ? Json() : Json(static_cast<double>(milliseconds) / 1000);
}
Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

// The stored form of a planned time, which is 0 if a job with no time limit is in the way.
std::int64_t if_foreseeable(const JobManager& manager, Time time) {
  return sched::is_foreseeable(time, manager.now()) ? store_time(time) : 0;
}

template <class Ids>
Names labels_of(const JobManager& manager, const Ids& ids, const std::string& prefix = "") {
  Names labels;
  labels.reserve(ids.size());
  for (const JobId id : ids) {
    const proto::Job& record = manager.queue().record_with(id)->record();
    labels.push_back(prefix + label_of(narrowed_to(record, {number(id), number(id) + 1})));
  }
  return labels;
}

// Groups nodes by their outage, such as "drained: bad fan".
std::map<std::string, NodeSet> by_outage(const JobManager& manager, const NodeSet& nodes) {
  std::map<std::string, NodeSet> groups;
  for (const NodeId id : nodes) {
    const auto [state, reason] = manager.node_table().outage(id).value();
    groups.try_emplace(state + ": " + reason, manager.inventory().none()).first->second.insert(id);
  }
  return groups;
}

// The fields "reason" and "why" of a job. Only a pending job has a reason.
struct JobStatus {
  std::string reason;
  std::string why;
};

// For a job that the scheduler has considered. An explanation lets this name what is in the way.
JobStatus status_in_queue(const JobManager& manager, const proto::Job& job, Reason reason,
                          const Explanation* found) {
  if (!manager.save_error().empty())
    return {"paused", "waits because the controller " + manager.save_error()};
  if (manager.node_table().awaits_any())
    return {"paused", "waits because nodes have yet to report to the restarted controller"};
  Names causes;
  switch (reason) {
    case Reason::resources:
      if (!found) return {"resources", "waits for running jobs to end"};
      causes = labels_of(manager, found->running, "job ");
      return {"resources", fmt::format("waits for {}, on nodes that it needs", list_of(causes))};
    case Reason::priority:
      if (!found || found->ahead.empty()) return {"priority", "waits for jobs ahead of it"};
      causes = labels_of(manager, found->ahead, "job ");
      return {"priority", fmt::format("waits for {}, ahead of it in the queue", list_of(causes))};
    case Reason::reservation:
      if (!found) return {"reservation", "waits because of a reservation"};
      for (const auto& reservation : found->reservations) causes.push_back(reservation.name);
      if (causes == Names{job.request().reservation()})
        return {"reservation", fmt::format("waits for reservation {} to begin", causes.front())};
      return {"reservation", "waits for nodes that are in reservation " + list_of(causes)};
    case Reason::unavailable_nodes:
      if (!found) return {"unavailable_nodes", "waits for nodes that are drained or down"};
      for (const auto& [outage, nodes] : by_outage(manager, found->unavailable))
        causes.push_back(fmt::format("{} ({})", manager.inventory().fold(nodes), outage));
      return {"unavailable_nodes", "waits for " + list_of(causes)};
    case Reason::throttle:
      if (!found) return {"throttle", "waits for other tasks of its array"};
      return {"throttle", fmt::format("waits because only {} of its array may run at once",
                                      count_of(job.task().throttle(), "task"))};
    case Reason::partition_down:
      return {"partition_down", "waits because the State of its partition is DOWN"};
    case Reason::none: break;
  }
  return {"starting", "is about to start"};
}

JobStatus status_of(const JobManager& manager, const proto::Job& job, const Decision* decision,
                    const Explanation* found = nullptr) {
  if (job.has_result()) {
    const Job* ending =
        job.state() == proto::Job::ENDING ? manager.queue().find(JobId{job.id()}) : nullptr;
    const auto silence = ending ? manager.describe_silence(*ending) : std::nullopt;
    return {"", fmt::format("{}{}", format_result(label_of(job), job.result()),
                            silence ? ", but " + *silence : "")};
  }
  if (job.suspended()) return {"", fmt::format("waits for 'scontrol resume {}'", label_of(job))};
  const Job& live = *manager.queue().record_with(JobId{job.id()});
  if (!is_pending(job)) {
    const auto silence = manager.describe_silence(live);
    return {"", fmt::format("runs on {}{}", client::hosts_of(job.nodes()),
                            silence ? ", but " + *silence : "")};
  }
  if (decision) return status_in_queue(manager, job, decision->reason, found);
  if (live.run.offer)
    return {"starting", fmt::format("waits for {} to accept it", client::hosts_of(live.nodes()))};
  if (!live.scheduling.request) {
    return {"configuration",
            "no longer fits the configuration: " + live.scheduling.unschedulable_reason};
  }
  if (job.held()) return {"held", "is held"};
  const Time begin = load_time(job.not_before());
  if (live.is_early())
    return {"begin_time", "is not to begin before " + client::format_time(begin)};
  const Names open = manager.queue().dependencies().list_open(job);
  if (open.empty()) return {"starting", "is about to start"};
  const char* choice = job.needs_one_dependency() && open.size() > 1 ? "any one of " : "";
  return {"dependency", fmt::format("waits for a dependency: {}{}", choice, list_of(open))};
}

Json job_json(const JobManager& manager, const proto::Job& job, const Decision* decision,
              const Explanation* found = nullptr) {
  const auto [reason, why] = status_of(manager, job, decision, found);
  Json json{{"id", job.id()},
            {"label", label_of(job)},
            {"name", job.name()},
            {"state", state_of(job)},
            {"reason", unless_empty(reason)},
            {"why", why},
            {"status", has_ended(job) ? Json(job.result().status()) : Json()},
            {"uncertain", job.result().is_uncertain()},
            {"nodes", unless_empty(client::hosts_of(job.nodes()))},
            {"partition", job.partition()},
            {"priority", job.priority()},
            {"time_limit", seconds(job.time_limit_ms())},
            {"submitted", seconds(job.submitted())},
            {"started", seconds(job.started())},
            {"ended", seconds(job.ended())},
            {"expected_start", nullptr},
            {"expected_end", seconds(job.state() == proto::Job::RUNNING ? job.deadline() : 0)},
            {"expected_nodes", nullptr},
            {"array", job.has_task() ? Json(job.task().first_job()) : Json()},
            {"task", job.has_task() ? Json(job.task().index()) : Json()},
            {"restarts", client::restart_count(job)},
            {"time_suspended", seconds(client::time_suspended(job, manager.now()).count())}};
  if (!decision || decision->start == never) return json;
  json["expected_start"] = seconds(if_foreseeable(manager, decision->start));
  json["expected_end"] = seconds(if_foreseeable(manager, decision->end));
  json["expected_nodes"] =
      manager.inventory().fold(nodes_of(manager.inventory(), decision->placement));
  return json;
}

void add_each_task(Json& list, const JobManager& manager, const proto::Job& part,
                   const Decision* decision) {
  for (std::uint32_t offset = 0; offset < client::task_count(part); ++offset)
    list.push_back(job_json(manager, client::tasks_of(part, offset), decision));
}

void set_folded_label(Json& json, const proto::Job& job, const client::TaskIndexes& tasks) {
  if (tasks.size() > 1)
    json["label"] = fmt::format("{}_[{}]", job.task().first_job(), tasks.to_string());
}

Json jobs_json(const JobManager& manager, std::span<const proto::Job> jobs, bool folds) {
  const DryRunPass pass(manager, jobs);
  Jobs parts;
  for (const proto::Job& job : jobs) std::ranges::move(pass.divide(job), std::back_inserter(parts));
  const auto wait_key = [&](const proto::Job& job) {
    const Decision* decision = pass.decision_on(job);
    return std::tuple(job.state(), job.task().first_job(), job.held(),
                      decision ? std::optional(decision->reason) : std::nullopt);
  };
  Json list = Json::array();
  for (auto next = parts.begin(); next != parts.end();) {
    const proto::Job& first = *next++;
    if (!folds) {
      add_each_task(list, manager, first, pass.decision_on(first));
      continue;
    }
    client::TaskIndexes tasks(client::indexes_of(first));
    for (; is_pending(first) && next != parts.end() && wait_key(*next) == wait_key(first) &&
           next->task().index() > tasks.back();
         ++next)
      tasks.add(client::indexes_of(*next));
    list.push_back(job_json(manager, first, pass.decision_on(first)));
    set_folded_label(list.back(), first, tasks);
  }
  return list;
}

// The jobs that hold nodes, and of the others those that are nearest to a start.
Jobs jobs_in_plan(const JobManager& manager) {
  Jobs jobs;
  std::vector<std::tuple<bool, QueueOrder, const Job*>> waiting;
  for (const auto& [id, job] : manager.queue().jobs()) {
    if (job.run.placement.empty()) {
      waiting.emplace_back(!job.scheduling.waits_for_nodes,
                           order_of(job.record(), manager.inventory()), &job);
    } else {
      jobs.push_back(job.record());
    }
  }
  const auto shown = waiting.begin() + std::min(std::ssize(waiting), max_in_plan);
  std::ranges::nth_element(waiting, shown);
  for (const auto& [is_blocked, order, job] : std::span(waiting.begin(), shown))
    jobs.push_back(job->record());
  std::ranges::sort(jobs, {}, &proto::Job::id);
  return jobs;
}

Json reservations_json(const JobManager& manager, std::span<const sched::Reservation> some) {
  Json list = Json::array();
  for (const auto& [name, nodes, start, end] : some) {
    list.push_back({{"name", name},
                    {"nodes", manager.inventory().fold(nodes)},
                    {"start", seconds(store_time(start))},
                    {"end", seconds(store_time(end))}});
  }
  return list;
}

// The state of a node, and the reason for it.
std::pair<std::string, std::string> node_status(const JobManager& manager, NodeId id) {
  const bool is_idle = manager.node_table()[id].jobs.empty();
  if (const auto outage = manager.node_table().outage(id))
    return {outage->state == "drained" && !is_idle ? "draining" : outage->state, outage->reason};
  const char* busy = manager.node_table().pool().free(id).cores > 0 ? "mixed" : "allocated";
  for (const sched::Reservation& each : manager.reservations().all()) {
    if (each.nodes.contains(id) && each.start <= manager.now())
      return {is_idle ? "reserved" : busy, "in reservation " + each.name};
  }
  return {is_idle ? "idle" : busy, ""};
}

Json nodes_json(const JobManager& manager) {
  const Inventory& inventory = manager.inventory();
  Json list = Json::array();
  for (const NodeId id : inventory.in_file_order(inventory.all())) {
    const sched::Node& node = inventory[id];
    const sched::Resources free = manager.node_table().pool().free(id);
    const auto [state, reason] = node_status(manager, id);
    Names partitions;
    for (const sched::Partition& partition : inventory.partitions()) {
      if (partition.nodes.contains(id)) partitions.push_back(partition.name);
    }
    const bool counts_memory = node.total.memory != sched::unlimited_memory;
    list.push_back({{"name", node.name},
                    {"state", state},
                    {"reason", unless_empty(reason)},
                    {"cpus", node.cpus()},
                    {"free_cpus", free.cores * node.threads},
                    {"memory", counts_memory ? Json(node.total.memory) : Json()},
                    {"free_memory", counts_memory ? Json(free.memory) : Json()},
                    {"gpus", node.total.gpus},
                    {"free_gpus", free.gpus},
                    {"weight", node.weight},
                    {"features", node.features},
                    {"partitions", partitions},
                    {"version", unless_empty(manager.node_table()[id].software.version)},
                    {"jobs", labels_of(manager, manager.node_table()[id].jobs)}});
  }
  return list;
}

proto::Listing::Entry entry_of(const JobManager& manager, const proto::Job& job,
                               const Decision* decision, const Explanation* found = nullptr) {
  const auto [reason, why] = status_of(manager, job, decision, found);
  proto::Listing::Entry entry;
  *entry.mutable_job() = job;
  entry.set_reason(reason);
  entry.set_why(why);
  if (decision) entry.set_expected_start(if_foreseeable(manager, decision->start));
  if (decision && decision->start != never) {
    const Inventory& inventory = manager.inventory();
    entry.set_expected_nodes(inventory.fold(nodes_of(inventory, decision->placement)));
  }
  entry.mutable_job()->clear_dependencies();
  if (!is_pending(job)) return entry;
  for (const Dependency& each : job.dependencies()) {
    if (manager.queue().dependencies().is_open(job, each))
      *entry.mutable_job()->add_dependencies() = each;
  }
  const auto& request = manager.queue().record_with(JobId{job.id()})->scheduling.request;
  entry.set_min_nodes(request ? request->min_nodes : 1);
  return entry;
}

// Naming the jobs in the way takes a pass for each job, so it is done only for one.
proto::Listing::Entry entry_in_detail(const JobManager& manager, const proto::Job& job) {
  const auto around = queue_around(manager, job);
  if (!around) return entry_of(manager, job, nullptr);
  const Explanation found = sched::explain(around->input, around->place);
  return entry_of(manager, job, &found.decision, &found);
}

std::vector<proto::Listing::Entry> entries_of(const JobManager& manager,
                                              std::span<const proto::Job> jobs) {
  if (jobs.size() == 1 && client::task_count(jobs.front()) == 1)
    return {entry_in_detail(manager, jobs.front())};
  const DryRunPass pass(manager, jobs);
  std::vector<proto::Listing::Entry> entries;
  for (const proto::Job& job : jobs) {
    for (const proto::Job& part : pass.divide(job))
      entries.push_back(entry_of(manager, part, pass.decision_on(part)));
  }
  return entries;
}

}  // namespace

std::string report_jobs(const JobManager& manager, std::span<const proto::Job> jobs, bool folds) {
  return dump(jobs_json(manager, jobs, folds));
}

std::string report_nodes(const JobManager& manager) { return dump(nodes_json(manager)); }

std::string report_reservations(const JobManager& manager) {
  return dump(reservations_json(manager, manager.reservations().all()));
}

std::string report_plan(const JobManager& manager) {
  const Jobs jobs = jobs_in_plan(manager);
  const DryRunPass pass(manager, jobs);
  Json list = Json::array();
  for (const proto::Job& job : jobs) {
    for (const proto::Job& part : pass.divide(job)) {
      if (std::ssize(list) + client::task_count(part) <= max_in_plan) {
        add_each_task(list, manager, part, pass.decision_on(part));
        continue;
      }
      list.push_back(job_json(manager, part, pass.decision_on(part)));
      set_folded_label(list.back(), part, client::TaskIndexes(client::indexes_of(part)));
    }
  }
  return dump({{"now", seconds(store_time(manager.now()))},
               {"jobs", std::move(list)},
               {"jobs_left_out", manager.queue().jobs().size() - jobs.size()},
               {"nodes", nodes_json(manager)},
               {"reservations", reservations_json(manager, manager.reservations().all())}});
}

std::string report_explanation(const JobManager& manager, const proto::Job& job) {
  const auto around = queue_around(manager, job);
  if (!around) {
    Json json = job_json(manager, job, nullptr);
    if (is_pending(job) && job.held())
      json["advice"] = fmt::format("Release it with 'ramify release {}'", label_of(job));
    return dump(json);
  }
  const Explanation found = sched::explain(around->input, around->place);
  const ResolvedRequest& request = *around->input.queue[around->place].resolved;
  Json json = job_json(manager, job, &found.decision, &found);
  json["needs"] = sched::describe_need(request);
  for (std::size_t before = manager.inventory().size(); const auto& [text, left] : found.filters) {
    json["requirements"].push_back(
        {{"requirement", text}, {"removed", std::exchange(before, left) - left}, {"left", left}});
  }
  json["blocking_jobs"] = labels_of(manager, found.running);
  json["jobs_ahead"] = labels_of(manager, found.ahead);
  json["reservations"] = reservations_json(manager, found.reservations);
  json["unavailable_nodes"] = Json::array();
  for (const auto& [outage, nodes] : by_outage(manager, found.unavailable))
    json["unavailable_nodes"].push_back(
        {{"nodes", manager.inventory().fold(nodes)}, {"why", outage}});
  if (json["reason"] != "paused" && json["reason"] != "throttle" && request.components.empty()) {
    json["suggestions"] = Json::array();
    for (const auto& each : sched::suggest(around->input, around->place))
      json["suggestions"].push_back(each.change);
  }
  return dump(json);
}

std::string describe_wait(const JobManager& manager, const proto::Job& job) {
  return fmt::format("job {} {}", label_of(job), entry_in_detail(manager, job).why());
}

proto::Listing list_jobs(const JobManager& manager, std::span<const proto::Job> jobs,
                         const JobSelection& selection) {
  proto::Listing listing;
  for (proto::Listing::Entry& whole : entries_of(manager, jobs)) {
    const proto::Job& job = whole.job();
    if (job.request().components().empty()) {
      *listing.add_jobs() = std::move(whole);
      continue;
    }
    for (const proto::Job& component : client::components_of(job)) {
      const auto names_component = [&](const std::string& name) {
        return name == std::to_string(job.id()) || client::id_of_component(name) == component.id();
      };
      if (!selection.jobs().empty() && std::ranges::none_of(selection.jobs(), names_component))
        continue;
      proto::Listing::Entry& entry = *listing.add_jobs() = whole;
      *entry.mutable_job() = component;
      entry.clear_min_nodes();
      entry.mutable_component()->set_offset(component.id() - job.id());
      entry.mutable_component()->set_count(job.request().components_size());
    }
  }
  // Slurm shows a partition's default memory as if the job had asked for it.
  for (proto::Listing::Entry& entry : *listing.mutable_jobs()) {
    if (const auto partition = manager.inventory().partition(entry.job().partition()))
      sched::apply_default_memory(*entry.mutable_job()->mutable_request(), **partition);
  }
  return listing;
}

}  // namespace ramify::controller
