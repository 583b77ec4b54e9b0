// The part of JobManager that carries out users' changes to jobs, nodes and reservations.

#include <algorithm>

#include "base/text.h"
#include "launcher/controller/first_release_adapter.h"
#include "launcher/controller/job_manager.h"

namespace ramify::controller {
namespace {

Status check_requeue(const proto::Job& job) {
  const auto refusal = [&](std::string_view reason) {
    return fail("job {} cannot be requeued: {}", label_of(job), reason);
  };
  if (!job.is_batch()) return refusal("it has no script to run again");
  if (job.forbids_requeue()) return refusal("it was submitted with --no-requeue");
  if (is_pending(job)) return refusal("it is pending already");
  // Otherwise nothing could stop a script that requeues itself on SIGTERM.
  if (!has_ended(job) && job.result().kind() == JobResult::CANCELLED && !job.result().has_requeue())
    return refusal("it " + format_result(label_of(job), job.result()));
  return {};
}

}  // namespace

void JobManager::cancel(JobId id, const std::string& user) {
  Job& job = queue_.at(id);
  const JobResult result = make_result(JobResult::CANCELLED_BY_USER, {.user = user});
  if (job.is(proto::Job::ENDING)) job.mark_cancelled();
  if (job.is(proto::Job::ENDING) && job.record().result().has_requeue()) {
    transition(job, Job::ChangeResult{result});
    job.log("", format_result(label_of(job.record()), result));
  }
  end(id, result);
}

// The terms are part of the result, which the nodes repeat to a controller that had not saved it.
Status JobManager::requeue(JobId id, const JobResult::Requeue& terms, const std::string& user) {
  Job& job = queue_.at(id);
  const proto::Job& record = job.record();
  if (record.requeue_token() == terms.token()) return {};
  if (Status allowed = check_requeue(record); !allowed) return allowed;
  const JobResult requeued = make_result(JobResult::REQUEUED, {.user = user});
  JobResult result = record.has_result() ? record.result() : requeued;
  *result.mutable_requeue() = terms;
  if (job.is(proto::Job::RUNNING)) {
    end(id, result);
  } else if (record.result().requeue().token().empty() || terms.holds()) {
    transition(job, Job::ChangeResult{result});
    job.log("", format_result(label_of(record), requeued));
  }
  return {};
}

Status JobManager::requeue_ended(proto::Job record, const RangeSet<JobId>& failed_jobs,
                                 const JobResult::Requeue& terms, const std::string& user) {
  queue_.dependencies().add_failures(failed_jobs);
  if (Status allowed = check_requeue(record); !allowed) return allowed;
  if (const auto first =
          record.nodes().empty() ? std::nullopt : inventory().find(record.nodes(0).name())) {
    // If the node returns, it speaks of a run that is no longer the job's last.
    for (proto::Job& run : *node_table_.edit(*first).mutable_uncertain_runs()) {
      if (run.id() == record.id() && run.restarts() == record.restarts())
        *run.mutable_result()->mutable_requeue() = terms;
    }
  }
  // The array's throttle may have been changed since this task ended.
  const auto last = queue_.jobs().lower_bound(JobId{record.task().end_job()});
  const auto live = std::find_if(queue_.jobs().lower_bound(JobId{record.task().first_job()}), last,
                                 [](const auto& each) { return !has_ended(each.second.record()); });
  if (live != last) record.mutable_task()->set_throttle(live->second.record().task().throttle());
  Job& job = queue_.add_again(std::move(record));
  job.log("",
          format_result(label_of(job.record()), make_result(JobResult::REQUEUED, {.user = user})));
  transition(job, Job::Requeue{terms});
  needs_pass_ = true;
  return {};
}

Status JobManager::update(std::span<const JobId> ids, const proto::JobUpdate& change,
                          std::string_view user, const DependencySpec& depends_on) {
  withdraw_offers(queue_.offered());  // Those of other tasks too, which a throttle may rule out.
  Status first_error;
  for (const JobId id : ids) {
    Status updated = change.has_suspended() ? set_suspended(id, change.suspended(), user)
                                            : update_one(id, change, user, depends_on);
    if (first_error) first_error = std::move(updated);
  }
  return first_error;
}

Status JobManager::update_one(JobId id, const proto::JobUpdate& change, std::string_view user,
                              const DependencySpec& depends_on) {
  Job& job = queue_.at(id);
  const proto::Job::ArrayTask task = job.record().task();
  const std::int64_t deadline = job.record().deadline();
  const std::size_t new_bytes =
      change.comment().size() + change.metadata().ByteSizeLong() + change.dependencies().size();
  Status updated = queue_.check_room(0, new_bytes).and_then([&] {
    return queue_.check_for_cycle(job, depends_on);
  });
  queue_.dependencies().add_failures(depends_on.failed_jobs);
  queue_.modify(job, [&] {
    if (updated) updated = job.update(change, reservations_);
    if (updated && change.has_dependencies()) job.set_dependencies(depends_on);
  });
  if (!updated) return updated;
  // The throttle belongs to the whole array, even if only one task was named.
  if (change.has_throttle() && change.throttle() != task.throttle()) {
    proto::JobUpdate throttle;
    throttle.set_throttle(change.throttle());
    const RangeSet<JobId> array({task.first_job(), task.end_job()});
    for (const Job* record : queue_.records_with(array)) {
      Job& other = queue_.at(record->id());
      queue_.modify(other, [&] { std::ignore = other.update(throttle, reservations_); });
    }
  }
  if (job.record().deadline() != deadline || change.has_forbids_requeue()) {
    for (const NodeAssignment& held : job.run.placement) send_deadline(held.node, job);
  }
  job.log("", fmt::format("was updated by {}", user));
  needs_pass_ = true;
  return {};
}

Status JobManager::set_suspended(JobId id, bool suspended, std::string_view user) {
  Job& job = queue_.at(id);
  if (suspended && runs_on_first_release(job, node_table_))
    return fail("job {} began before the upgrade, and cannot be suspended", label_of(job.record()));
  Status changed;
  queue_.modify(job, [&] { changed = job.set_suspended(suspended, reservations_); });
  return changed.map([&] {
    for (const NodeAssignment& held : job.run.placement) send_deadline(held.node, job);
    job.log("", fmt::format("was {} by {}", suspended ? "suspended" : "resumed", user));
    actions_.on_change(job);
    needs_pass_ = true;
  });
}

void JobManager::set_held(JobId id, bool held, std::string_view user) {
  Job& job = queue_.at(id);
  if (job.record().held() == held) return;
  withdraw_offer(job);
  queue_.modify(job, [&] { job.set_held(held); });
  job.log("", fmt::format("was {} by {}", held ? "held" : "released", user));
  needs_pass_ = true;
}

// The signal is sent after the request has been saved, so that a repeated request sends no second.
void JobManager::signal(JobId id, const proto::JobSignal& signal) {
  Job& job = queue_.at(id);
  if (!job.is(proto::Job::RUNNING)) return;
  if (signal.to_steps()) actions_.signal_steps(job, signal.number());
  if (!signal.to_script() || !job.record().is_batch()) return;
  job.log("batch", "gets " + signal_name(signal.number()));
  proto::NodeCommand command;
  command.set_restarts(job.record().restarts());
  command.mutable_signal()->set_job(number(id));
  command.mutable_signal()->set_number(signal.number());
  deferred_.emplace_back(job.run.placement.front().node, std::move(command));
}

void JobManager::drain(const NodeSet& nodes, const std::string& reason) {
  for (const NodeId node : nodes) {
    withdraw_offers(node_table_[node].jobs);
    node_table_.drain(node, reason);
    node_table_[node].record.set_reason_time(store_time(now()));
  }
  needs_pass_ = true;
}

Status JobManager::reserve(const proto::Reservation& wanted) {
  withdraw_offers(queue_.offered());
  needs_pass_ = true;
  return reservations_.add(wanted, now());
}

Status JobManager::unreserve(const JobResult& result) {
  return reservations_.remove(result.name()).map([&] {
    for (const auto& [id, job] : queue_.jobs()) {
      if (job.is(proto::Job::PENDING) && job.record().request().reservation() == result.name())
        end(id, result);
    }
    needs_pass_ = true;
  });
}

}  // namespace ramify::controller
