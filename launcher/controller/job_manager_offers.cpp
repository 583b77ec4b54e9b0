// The part of JobManager that runs the scheduler, offers jobs to nodes, and starts those accepted.

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "launcher/controller/job_manager.h"
#include "launcher/controller/queue_pass.h"
#include "sched/checker.h"

namespace ramify::controller {

void JobManager::run_pass() {
  if (node_table_.pool().free_cpus() == 0 || queue_.ready().groups().empty()) return;
  std::vector<std::pair<JobId, sched::Decision>> starts;
  QueuePass pass(queue_, input(), sched::PassMode::starts_only);
  std::size_t waiting = 0;
  for (auto task = pass.next(); task && pass.has_free_cores(); task = pass.next()) {
    sched::Decision decision = pass.decide(*task);
    if (decision.reason == sched::Reason::none) {
      starts.emplace_back(task->id, std::move(decision));
      continue;
    }
    queue_.set_plan(task->id, std::move(decision));
    // Plans are costly, and matter only to a later job that starts. This test is not free either.
    if (std::has_single_bit(++waiting) && !pass.may_start_any()) break;
  }
  const auto is_on_full_node = [&](const auto& held) { return node_table_.is_full(held.node); };
  for (const auto& [id, decision] : starts) {
    // The scheduler does not count a node's jobs, so it must decide again without that node.
    if (std::ranges::any_of(decision.placement, is_on_full_node)) {
      needs_pass_ = true;
      return;
    }
    Job& job = queue_.split_off(id);
    if (auto nodes = allocate(job, decision)) {
      make_offer(job, std::move(*nodes), decision.end);
    } else {
      end(job.id(), make_result(JobResult::ERROR, {.detail = nodes.error().message}));
    }
  }
}

// Checks the scheduler's placement against the tables, and chooses the ids of CPUs and GPUs.
Result<Job::Nodes> JobManager::allocate(const Job& job, const sched::Decision& decision) const {
  const ResolvedRequest& whole = *job.scheduling.request;
  const Jobs components = client::components_of(job.record());
  NodeSet taken = inventory().none();
  const auto free_on = [&](NodeId node) {
    const bool is_usable = !taken.contains(node) && !node_table_.outage(node) &&
                           reservations_.allows(job.record(), node, now(), decision.end);
    return is_usable ? std::optional(node_table_.pool().free(node)) : std::nullopt;
  };
  Job::Nodes nodes;
  for (std::uint32_t i = 0; i < components.size(); ++i) {
    const bool is_whole = whole.components.empty();
    const sched::Placement& placement = is_whole ? decision.placement : decision.by_component[i];
    const Status checked =
        sched::check_placement(inventory(), components[i].request(), placement, free_on);
    if (!checked) return fail(checked.error());
    for (const NodeAssignment& assignment : placement) {
      taken.insert(assignment.node);
      NodeAllocation& node = *nodes.Add();
      node.set_name(inventory()[assignment.node].name);
      node.set_ranks(assignment.ranks);
      node.set_component(i);
      *node.mutable_resources() =
          node_table_.pool().choose(assignment, (is_whole ? whole : whole.components[i]).per_node);
    }
  }
  return nodes;
}

// Nothing is saved, since no node acts on an offer.
void JobManager::make_offer(Job& job, Job::Nodes nodes, Time deadline) {
  queue_.modify(job, [&] { job.make_offer({++offers_made_, std::move(nodes), now(), deadline}); });
  node_table_.occupy(job);
  proto::NodeCommand command;
  command.mutable_offer()->set_job(job.record().id());
  command.mutable_offer()->set_number(offers_made_);
  for (const NodeAssignment& held : job.run.placement) {
    if (needs_offer(held.node)) {
      awaited_offers_.insert(job.id());
      actions_.command(held.node, command);
    } else {
      job.run.unconfirmed_nodes.erase(held.node);
      job.run.follows_short_job = true;
    }
  }
}

// A report may have been under way for any time, but is no older than its job's start. So that of a
// short job shows what an answer would: that the daemon was there a moment ago.
bool JobManager::needs_offer(NodeId node) const {
  const auto last = last_starts_.find(node);
  return last == last_starts_.end() || !is_recent(last->second);
}

void JobManager::withdraw_offer(Job& job) {
  if (!job.run.offer) return;
  node_table_.release(job);
  queue_.modify(job, [&] { job.withdraw_offer(); });
  awaited_offers_.erase(job.id());
  needs_pass_ = true;
}

void JobManager::withdraw_offers(const std::set<JobId>& jobs) {
  for (const JobId id : std::vector(jobs.begin(), jobs.end())) withdraw_offer(queue_.at(id));
}

void JobManager::on_offer_accepted(NodeId node, const proto::JobOffer& offer) {
  const JobId id{offer.job()};
  if (!queue_.offered().contains(id)) return;
  Job::Run& run = queue_.at(id).run;
  if (run.offer->number == offer.number()) run.unconfirmed_nodes.erase(node);
  if (run.unconfirmed_nodes.empty()) awaited_offers_.erase(id);
}

Time JobManager::start_accepted() {
  bool has_any = false;
  for (const JobId id : std::vector(queue_.offered().begin(), queue_.offered().end())) {
    Job& job = queue_.at(id);
    if (!job.run.unconfirmed_nodes.empty()) continue;
    has_any = true;
    // A job that it depends on may have been requeued meanwhile.
    if (!queue_.dependencies().are_met(job.record())) {
      withdraw_offer(job);
      continue;
    }
    const Job::Offer& offer = *job.run.offer;
    const Time end = offer.deadline == never ? never : offer.deadline + (now() - offer.made);
    const Time deadline =
        reservations_.limit_deadline(job.record(), job.run.placement, end).value_or(offer.deadline);
    const NodeId first = job.run.placement.front().node;
    transition(job, Job::Start{deadline, node_table_[first].record.incarnation()});
  }
  if (!has_any) return never;
  review_queue();  // Some job may depend on a start.
  return needs_pass_ ? now() : queue_.next_due();
}

}  // namespace ramify::controller
