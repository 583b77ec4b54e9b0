// What users change in a Cluster: jobs that it has accepted, nodes and reservations.

#include "base/text.h"
#include "launcher/controller/job_manager.h"

namespace ramify::controller {
namespace {

constexpr std::size_t max_reservations = 1000;
constexpr std::size_t max_comment = 65536;
// So that a script which always requeues itself does not spin.
constexpr std::chrono::seconds requeue_delay{1};

}  // namespace

void JobManager::cancel(Job& job, std::string_view caller) {
  const proto::JobResult result = client::cancellation(fmt::format("was cancelled by {}", caller));
  if (job.is(proto::Job::ENDING) && job.record.result().has_requeue()) {
    *job.record.mutable_result() = result;
    log_event(job, "", result.why());
  }
  end(job, result);
}

// The terms are part of the ending, which the nodes repeat to a controller that had not saved it.
Status JobManager::requeue(Job& job, const proto::JobResult::Requeue& terms,
                           std::string_view caller) {
  proto::Job& record = job.record;
  if (record.requeue_token() == terms.token()) return {};
  const auto refusal = [&](std::string_view why) {
    return fail("job {} cannot be requeued: {}", client::label_of(record), why);
  };
  if (!record.is_batch()) return refusal("it has no script to run again");
  if (record.forbids_requeue()) return refusal("it was submitted with --no-requeue");
  if (job.is(proto::Job::PENDING)) return refusal("it is pending already");
  // Or nothing could stop a script that requeues itself on SIGTERM.
  if (record.result().kind() == proto::JobResult::CANCELLED && !record.result().has_requeue())
    return refusal("it " + record.result().why());

  proto::JobResult result = client::cancellation(fmt::format("was requeued by {}", caller));
  *result.mutable_requeue() = terms;
  if (job.is(proto::Job::RUNNING)) {
    end(job, result);
  } else if (!record.result().has_requeue() || terms.holds()) {
    *record.mutable_result()->mutable_requeue() = terms;
    log_event(job, "", result.why());
  }
  return {};
}

void JobManager::return_to_queue(Job& job) {
  for (const sched::NodeAssignment& share : job.placement)
    to_forget_.emplace_back(share.node, job.id(), job.record.restarts());
  proto::Job record = job.record;
  record.set_restarts(record.restarts() + 1);
  record.set_requeue_token(record.result().requeue().token());
  record.set_held(record.result().requeue().holds());
  record.set_not_before(client::store_time(now_ + requeue_delay));
  record.set_state(proto::Job::PENDING);
  record.clear_was_warned();
  record.clear_started();
  record.clear_deadline();
  record.clear_nodes();
  record.clear_next_step();
  record.clear_step_failure();
  record.clear_result();
  queue_.replace(job, std::move(record), reservations_);
  log_event(job, "", job.record.held() ? "is back in the queue, and held" : "is back in the queue");
}

Status JobManager::update(Job& job, const proto::JobUpdate& update, std::string_view caller) {
  proto::Job record = job.record;
  if (update.name().size() > max_job_name || update.comment().size() > max_comment) {
    return fail("a name has at most {} bytes, and a comment {}", max_job_name, max_comment);
  }
  if (update.has_not_before() && !job.is(proto::Job::PENDING))
    return fail("job {} has started already", client::label_of(record));
  if (update.has_throttle() && !record.has_task())
    return fail("job {} is not an array, and so has no throttle", client::label_of(record));
  if (update.has_throttle()) record.mutable_task()->set_throttle(update.throttle());
  if (update.has_name()) record.set_name(update.name());
  if (update.has_comment()) record.mutable_metadata()->set_comment(update.comment());
  if (update.has_priority()) record.set_priority(update.priority());
  if (update.has_not_before()) record.set_not_before(update.not_before());
  if (update.has_time_limit_ms()) {
    if (Status changed = change_time_limit(job, record, Duration(update.time_limit_ms())); !changed)
      return changed;
  }
  queue_.replace(job, std::move(record), reservations_);
  if (update.has_time_limit_ms() && job.is(proto::Job::RUNNING)) {
    for (const sched::NodeAssignment& share : job.placement) send_deadline(share.node, job);
  }
  log_event(job, "", fmt::format("was updated by {}", caller));
  needs_pass_ = true;
  return {};
}

// A job that runs longer puts off those planned behind it, but never a reservation.
Status JobManager::change_time_limit(const Job& job, proto::Job& record, Duration limit) const {
  sched::Request& request = *record.mutable_request();
  request.set_time_limit_ms(limit.count());
  for (sched::Request& component : *request.mutable_components())
    component.set_time_limit_ms(limit.count());
  const auto demand = sched::resolve_request(inventory_, request, reservations_);
  if (!demand) return fail(demand.error());
  record.set_time_limit_ms(demand->time_limit.value_or(Duration()).count());
  if (!job.is(proto::Job::RUNNING)) return {};

  Time end = demand->time_limit ? client::load_time(record.started()) + *demand->time_limit : never;
  for (const sched::Reservation& reservation : reservations_) {
    const auto has_node = [&](const sched::NodeAssignment& share) {
      return reservation.nodes.contains(share.node);
    };
    if (reservation.name == request.reservation()) {
      end = std::min(end, reservation.end);
    } else if (end > std::max(reservation.start, client::load_time(record.deadline())) &&
               std::ranges::any_of(job.placement, has_node)) {
      return fail("job {} would run into reservation {}, which begins at {}",
                  client::label_of(record), reservation.name,
                  client::format_time(reservation.start));
    }
  }
  if (end > client::load_time(record.deadline())) record.clear_was_warned();
  record.set_deadline(client::store_time(end));
  return {};
}

void JobManager::set_held(Job& job, bool held, std::string_view caller) {
  if (job.record.held() == held) return;
  queue_.set_held(job, held);
  log_event(job, "", fmt::format("was {} by {}", held ? "held" : "released", caller));
  needs_pass_ = true;
}

void JobManager::drain(const sched::NodeSet& nodes, const std::string& why) {
  for (const NodeId node : nodes) node_table_.drain(node, why);
  needs_pass_ = true;
}

Status JobManager::reserve(const proto::Reservation& wanted) {
  auto nodes = inventory_.named_or_all(wanted.hosts());
  if (!nodes) return fail(nodes.error());
  sched::Reservation added{wanted.name(), std::move(*nodes), client::load_time(wanted.start()),
                           client::load_time(wanted.end())};
  if (added.end <= std::max(now_, added.start))
    return fail("the reservation would be over before it began");
  if (reservations_.size() == max_reservations)
    return fail("a cluster has at most {} reservations", max_reservations);
  for (const sched::Reservation& other : reservations_) {
    if (other.name == added.name)
      return fail("there is a reservation {} already. Delete it first", quote(added.name));
    if (const sched::NodeSet both = other.nodes & added.nodes;
        !both.empty() && other.start < added.end && added.start < other.end) {
      return fail("reservation {} has {} at that time", other.name, inventory_.fold(both));
    }
  }
  reservations_.push_back(std::move(added));
  needs_pass_ = reservations_unsaved_ = true;
  return {};
}

Status JobManager::unreserve(std::string_view name, std::string_view how) {
  const auto found = std::ranges::find(reservations_, name, &sched::Reservation::name);
  if (found == reservations_.end())
    return fail("there is no reservation {}. 'ramify reserve' lists them", quote(name));
  for (auto& [id, job] : queue_.jobs()) {
    if (!job.is(proto::Job::PENDING) || job.record.request().reservation() != name) continue;
    end(job, client::cancellation(fmt::format("can never run: reservation {} {}", name, how)));
  }
  reservations_.erase(found);
  needs_pass_ = reservations_unsaved_ = true;
  return {};
}

}  // namespace ramify::controller
