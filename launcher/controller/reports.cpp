#include "launcher/controller/reports.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "launcher/controller/listing.h"
#include "launcher/controller/submission.h"
#include "sched/explanation.h"
#include "sched/pass.h"

namespace ramify::controller {
namespace {

using Json = nlohmann::ordered_json;
using sched::Reason;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json seconds_of(Time time) {
  return time == never ? Json() : Json(static_cast<double>(store_time(time)) / 1000);
}
Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Why a job is pending: the fields "reason" and "why" of its JSON.
struct Wait {
  std::string word;
  std::string why;
};

Wait wait_for(Reason reason) {
  switch (reason) {
    case Reason::resources: return {"resources", "waits for running jobs to end"};
    case Reason::priority: return {"priority", "waits for jobs ahead of it"};
    case Reason::reservation: return {"reservation", "waits because of a reservation"};
    case Reason::unavailable_nodes:
      return {"unavailable_nodes", "waits for nodes that are drained or down"};
    case Reason::throttle: return {"throttle", "waits for other tasks of its array"};
    case Reason::none: break;
  }
  return {"starting", "is about to start"};
}

}  // namespace

class Reports::Builder {
 public:
  explicit Builder(const Reports& reports)
      : manager_(reports.manager_),
        inventory_(manager_.inventory()),
        pause_(reports.pause_),
        input_(manager_.input()) {}

  Json jobs(std::span<const proto::Job> records, bool folds) const {
    const std::vector<sched::Decision> decisions =
        sched::schedule(input_, sched::PassMode::with_reasons);
    std::map<JobId, const sched::Decision*> by_id;
    for (std::size_t i = 0; i < decisions.size(); ++i) by_id[input_.queue[i].id] = &decisions[i];
    const auto wait_key = [&](const proto::Job& record) {
      const sched::Decision* decision = by_id[JobId{record.id()}];
      return std::tuple(record.state(), record.task().first_job(), record.held(),
                        decision ? std::optional(decision->reason) : std::nullopt);
    };

    Json list = Json::array();
    for (auto next = records.begin(); next != records.end();) {
      const proto::Job& first = *next++;
      list.push_back(job(first, by_id[JobId{first.id()}]));
      if (!folds || !first.has_task() || first.state() != proto::Job::PENDING) continue;
      RangeSet<JobId> tasks;
      for (--next; next != records.end() && wait_key(*next) == wait_key(first); ++next) {
        tasks.insert(JobId{next->task().index()});
      }
      if (tasks.size() > 1)
        list.back()["label"] = fmt::format("{}_[{}]", first.task().first_job(), tasks.to_string());
    }
    return list;
  }

  Json explanation(const proto::Job& record) const {
    const auto place = std::ranges::find(input_.queue, JobId{record.id()}, &sched::PendingJob::id);
    if (place == input_.queue.end()) {
      Json json = job(record, nullptr);
      const bool can_release = record.state() == proto::Job::PENDING && record.held();
      if (can_release)
        json["advice"] = fmt::format("Release it with 'ramify release {}'", label_of(record));
      return json;
    }

    const auto index = static_cast<std::size_t>(place - input_.queue.begin());
    const sched::Explanation found = sched::explain(input_, index);
    Json json = job(record, &found.decision);
    if (pause_.empty()) json["why"] = sentence(record, found);
    json["needs"] = sched::describe_need(*place->resolved);
    for (std::size_t i = 0; i < found.filters.size(); ++i) {
      json["requirements"].push_back(
          {{"requirement", found.filters[i].requirement},
           {"removed",
            (i > 0 ? found.filters[i - 1].left : inventory_.size()) - found.filters[i].left},
           {"left", found.filters[i].left}});
    }
    json["blocking_jobs"] = labels(found.running, "");
    json["jobs_ahead"] = labels(found.ahead, "");
    json["reservations"] = reservations(found.reservations);
    json["unavailable_nodes"] = unavailable_groups(found.unavailable);
    return json;
  }

  void add_suggestions(Json& json, JobId id) const {
    const auto place = std::ranges::find(input_.queue, id, &sched::PendingJob::id);
    if (place == input_.queue.end() || !pause_.empty() || json["reason"] == "throttle") return;
    if (!place->resolved->components.empty()) return;
    json["suggestions"] = Json::array();
    for (const auto& suggestion : sched::suggest(input_, place - input_.queue.begin())) {
      json["suggestions"].push_back(suggestion.change);
    }
  }

  Json nodes() const {
    Json list = Json::array();
    for (const NodeId id : inventory_.in_file_order(inventory_.all())) list.push_back(node(id));
    return list;
  }

  Json reservations(std::span<const sched::Reservation> some) const {
    Json list = Json::array();
    for (const sched::Reservation& reservation : some) {
      list.push_back({{"name", reservation.name},
                      {"nodes", inventory_.fold(reservation.nodes)},
                      {"start", seconds_of(reservation.start)},
                      {"end", seconds_of(reservation.end)}});
    }
    return list;
  }

 private:
  Json foreseen(Time time) const { return is_foreseeable(time) ? seconds_of(time) : Json(); }
  bool is_foreseeable(Time time) const { return sched::is_foreseeable(time, manager_.now()); }

  Json job(const proto::Job& record, const sched::Decision* decision) const {
    Json json{
        {"id", record.id()},
        {"label", label_of(record)},
        {"name", record.name()},
        {"state", client::state_of(record)},
        {"reason", nullptr},
        {"why", record.has_result() ? client::format_result(label_of(record), record.result())
                                    : "runs on " + client::hosts_of(record.nodes())},
        {"status", record.state() == proto::Job::ENDED ? Json(record.result().status()) : Json()},
        {"nodes", unless_empty(client::hosts_of(record.nodes()))},
        {"partition", record.partition()},
        {"priority", record.priority()},
        {"time_limit", record.time_limit_ms() > 0
                           ? Json(static_cast<double>(record.time_limit_ms()) / 1000)
                           : Json()},
        {"submitted", seconds_of(load_time(record.submitted()))},
        {"started", seconds_of(load_time(record.started()))},
        {"ended", seconds_of(load_time(record.ended()))},
        {"expected_start", nullptr},
        {"expected_end",
         record.state() == proto::Job::RUNNING ? seconds_of(load_time(record.deadline())) : Json()},
        {"expected_nodes", nullptr},
        {"array", record.has_task() ? Json(record.task().first_job()) : Json()},
        {"task", record.has_task() ? Json(record.task().index()) : Json()},
        {"restarts", record.restarts()}};
    if (record.state() != proto::Job::PENDING) return json;

    const Wait wait = decision ? wait_for(decision->reason) : wait_outside_queue(record);
    const bool is_paused = decision && !pause_.empty();
    json["reason"] = is_paused ? "paused" : wait.word;
    json["why"] = is_paused ? "waits because " + pause_ : wait.why;
    if (!decision || decision->start == never) return json;
    json["expected_start"] = foreseen(decision->start);
    json["expected_end"] = foreseen(decision->end);
    json["expected_nodes"] = inventory_.fold(sched::nodes_of(inventory_, decision->placement));
    return json;
  }

  Wait wait_outside_queue(const proto::Job& record) const {
    const Job& live = manager_.queue().jobs().at(JobId{record.id()});
    if (const auto& [request, reason, plan] = live.scheduling; !request)
      return {"configuration", "no longer fits the configuration: " + reason};
    if (record.held()) return {"held", "is held"};
    if (live.is_early())
      return {"begin_time",
              "is not to begin before " + client::format_time(load_time(record.not_before()))};
    const std::vector<std::string> unmet = manager_.queue().dependencies().list_open(record);
    const bool has_choice = record.needs_one_dependency() && unmet.size() > 1;
    return {"dependency", fmt::format("waits for a dependency: {}{}",
                                      has_choice ? "any one of " : "", list_of(unmet))};
  }

  std::string sentence(const proto::Job& record, const sched::Explanation& found) const {
    std::vector<std::string> causes;
    switch (found.decision.reason) {
      case Reason::resources:
        return fmt::format("waits for {}, on nodes that it needs",
                           list_of(labels(found.running, "job ")));
      case Reason::priority:
        if (found.ahead.empty()) break;
        return fmt::format("waits for {}, ahead of it in the queue",
                           list_of(labels(found.ahead, "job ")));
      case Reason::reservation:
        for (const auto& reservation : found.reservations) causes.push_back(reservation.name);
        if (causes.size() == 1 && causes.front() == record.request().reservation()) {
          return fmt::format("waits for reservation {} to begin", causes.front());
        }
        return fmt::format("waits for nodes that are in reservation {}", list_of(causes));
      case Reason::unavailable_nodes:
        for (const Json& group : unavailable_groups(found.unavailable)) {
          causes.push_back(fmt::format("{} ({})", group["nodes"].get<std::string>(),
                                       group["why"].get<std::string>()));
        }
        return "waits for " + list_of(causes);
      case Reason::throttle:
        return fmt::format("waits because only {} of its array may run at once",
                           count_of(record.task().throttle(), "task"));
      case Reason::none: break;
    }
    return wait_for(found.decision.reason).why;
  }

  template <class Ids>
  std::vector<std::string> labels(const Ids& ids, const std::string& prefix) const {
    std::vector<std::string> names;
    names.reserve(ids.size());
    for (const JobId id : ids)
      names.push_back(prefix + label_of(manager_.queue().jobs().at(id).record()));
    return names;
  }

  Json unavailable_groups(const sched::NodeSet& nodes) const {
    std::map<std::string, sched::NodeSet> by_cause;
    for (const NodeId id : nodes) {
      const auto [state, reason] = manager_.node_table().outage(id).value();
      by_cause.try_emplace(fmt::format("{}: {}", state, reason), inventory_.size())
          .first->second.insert(id);
    }
    Json list = Json::array();
    for (const auto& [why, group] : by_cause)
      list.push_back({{"nodes", inventory_.fold(group)}, {"why", why}});
    return list;
  }

  Json node(NodeId id) const {
    const sched::Node& node = inventory_[id];
    const sched::Resources free = manager_.node_table().pool().free(id);
    const std::set<JobId>& jobs = manager_.node_table()[id].jobs;
    std::string state = free.cores > 0 ? "mixed" : "allocated";
    if (jobs.empty()) state = "idle";
    std::string why;
    for (const sched::Reservation& reservation : manager_.reservations().all()) {
      if (!reservation.nodes.contains(id) || reservation.start > manager_.now()) continue;
      if (jobs.empty()) state = "reserved";
      why = "in reservation " + reservation.name;
    }
    if (const auto outage = manager_.node_table().outage(id)) {
      state = outage->state;
      why = outage->reason;
      if (state == "drained" && !jobs.empty()) state = "draining";
    }
    Json partitions = Json::array();
    for (const sched::Partition& partition : inventory_.partitions()) {
      if (partition.nodes.contains(id)) partitions.push_back(partition.name);
    }
    const bool counts_memory = node.total.memory != sched::unlimited_memory;
    return {{"name", node.name},
            {"state", state},
            {"reason", unless_empty(why)},
            {"cpus", node.cpus()},
            {"free_cpus", free.cores * node.threads},
            {"memory", counts_memory ? Json(node.total.memory) : Json()},
            {"free_memory", counts_memory ? Json(free.memory) : Json()},
            {"gpus", node.total.gpus},
            {"free_gpus", free.gpus},
            {"weight", node.weight},
            {"features", node.features},
            {"partitions", partitions},
            {"jobs", labels(jobs, "")}};
  }

  const JobManager& manager_;
  const sched::Inventory& inventory_;
  const std::string& pause_;
  sched::SchedulerInput input_;
};

Reports::Reports(const JobManager& manager, const std::string& save_error) : manager_(manager) {
  if (manager.node_table().awaits_any())
    pause_ = "nodes have yet to report to the restarted controller";
  if (!save_error.empty()) pause_ = "the controller " + save_error;
}

std::string Reports::jobs(std::span<const proto::Job> records, bool folds) const {
  return dump(Builder(*this).jobs(records, folds));
}
std::string Reports::nodes() const { return dump(Builder(*this).nodes()); }
std::string Reports::reservations() const {
  return dump(Builder(*this).reservations(manager_.reservations().all()));
}

proto::Listing Reports::list_jobs(std::span<const proto::Job> records) const {
  const Builder builder(*this);
  const Json all = builder.jobs(records, false);
  proto::Listing listing;
  for (const proto::Job& record : records) {
    // Naming the jobs in the way takes a pass for each.
    const Json& json = records.size() == 1 ? builder.explanation(record) : all[listing.jobs_size()];
    proto::Listing::Entry& entry = *listing.add_jobs();
    *entry.mutable_job() = record;
    entry.set_why(json["why"].get<std::string>());
    if (record.state() != proto::Job::PENDING) continue;
    entry.set_reason(json["reason"].get<std::string>());
    if (!json["expected_start"].is_null())
      entry.set_expected_start(std::llround(json["expected_start"].get<double>() * 1000));
    const auto& resolved = manager_.queue().jobs().at(JobId{record.id()}).scheduling.request;
    entry.set_min_nodes(resolved ? resolved->min_nodes : 1);
  }
  return listing;
}

proto::Listing Reports::list_nodes() const {
  proto::Listing listing = list_inventory(manager_.inventory(), manager_.node_table().pool());
  const Json all = Builder(*this).nodes();
  for (int i = 0; i < listing.nodes_size(); ++i) {
    listing.mutable_nodes(i)->set_state(all[i]["state"].get<std::string>());
    if (!all[i]["reason"].is_null())
      listing.mutable_nodes(i)->set_reason(all[i]["reason"].get<std::string>());
  }
  return listing;
}

std::string Reports::plan() const {
  std::vector<proto::Job> live;
  for (const auto& [id, job] : manager_.queue().jobs()) live.push_back(job.record());
  const Builder builder(*this);
  return dump({{"now", seconds_of(manager_.now())},
               {"jobs", builder.jobs(live, false)},
               {"nodes", builder.nodes()},
               {"reservations", builder.reservations(manager_.reservations().all())}});
}

std::string Reports::explanation(const proto::Job& record) const {
  const Builder builder(*this);
  Json json = builder.explanation(record);
  builder.add_suggestions(json, JobId{record.id()});
  return dump(json);
}

std::string Reports::reason(const proto::Job& record) const {
  return fmt::format("job {} {}", label_of(record),
                     Builder(*this).explanation(record)["why"].get<std::string>());
}

std::string Reports::event_log(std::span<const proto::Job> records,
                               const std::function<std::vector<LogEntry>(JobId)>& events_of) {
  Json list = Json::array();
  for (const proto::Job& record : records) {
    const auto add = [&](Time time, const std::string& step, const std::string& text) {
      list.push_back({{"time", seconds_of(time)},
                      {"subject", label_of(record) + (step.empty() ? "" : "." + step)},
                      {"text", text}});
    };
    std::string opening =
        fmt::format("was submitted by {} as {}", record.submitter(), quote(record.name()));
    for (const proto::Dependency& dependency : record.dependencies())
      opening += ", " + format_dependency(dependency);
    add(load_time(record.submitted()), "", opening);
    for (const LogEntry& event : events_of(JobId{record.id()}))
      add(event.time, event.step, event.text);
  }
  return dump(list);
}

}  // namespace ramify::controller
