// The part of Job that applies a user's changes to the record.

#include <algorithm>
#include <cstdint>

#include "base/text.h"
#include "launcher/controller/job.h"
#include "launcher/spec/request_fields.h"

namespace ramify::controller {
namespace {

using Metadata = proto::Job::Metadata;

bool is_only_for_pending_job(const proto::JobUpdate& change) {
  const auto names_file = [](int field) {
    return field == Metadata::kDirectoryFieldNumber || field == Metadata::kInputFieldNumber ||
           field == Metadata::kOutputFieldNumber || field == Metadata::kErrorsFieldNumber;
  };
  return change.has_not_before() || change.has_dependencies() || change.request_fields_size() > 0 ||
         std::ranges::any_of(change.metadata_fields(), names_file);
}

// Returns nothing if the change leaves the limit alone.
Result<std::optional<Duration>> new_time_limit(const proto::Job& job,
                                               const proto::JobUpdate& change) {
  if (change.has_time_limit_ms()) return Duration(change.time_limit_ms());
  if (!change.has_end_time() && !change.has_time_limit_change_ms()) return std::nullopt;
  if (change.has_end_time() && (job.started() == 0 || job.suspended()))
    return fail("job {} is not running, and so has no end. Set its TimeLimit", label_of(job));
  if (!change.has_end_time() && job.time_limit_ms() == 0)
    return fail("job {} has no time limit to add to. Give the whole limit", label_of(job));
  const Duration limit(
      change.has_end_time()
          ? change.end_time() - job.started() - static_cast<std::int64_t>(job.suspended_ms())
          : static_cast<std::int64_t>(job.time_limit_ms()) + change.time_limit_change_ms());
  if (limit <= Duration::zero()) return fail("that leaves job {} no time at all", label_of(job));
  return limit;
}

// Standard error follows the output, unless it was given a file of its own.
void update_metadata(Metadata& metadata, const proto::JobUpdate& change) {
  const bool is_merged = metadata.errors() == metadata.output();
  spec::replace_fields(metadata, change.metadata(), change.metadata_fields());
  if (is_merged && change.metadata().errors().empty()) metadata.set_errors(metadata.output());
  if (change.has_comment()) metadata.set_comment(change.comment());
}

}  // namespace

Status check_texts(const proto::Job& job) {
  constexpr std::size_t max_metadata = 128 * 1024;
  constexpr std::size_t max_task_comments = 4096;
  if (job.name().size() > max_job_name) return fail("a name has at most {} bytes", max_job_name);
  const Metadata& metadata = job.metadata();
  const std::size_t comments =
      metadata.comment().size() + metadata.admin_comment().size() + metadata.extra().size();
  if (job.has_task() && comments > max_task_comments) {
    return fail("an array's comments have at most {} bytes, since each task has a copy",
                max_task_comments);
  }
  if (metadata.ByteSizeLong() <= max_metadata) return {};
  return fail("a job's comment, account and file names have at most {} bytes together",
              max_metadata);
}

// The step scheduler points into the record.
void Job::store(proto::Job changed) {
  step_scheduler_.reset();
  edit() = std::move(changed);
}

// The changes are made in a copy, so that an update which is refused changes nothing.
Status Job::update(const proto::JobUpdate& change, const ReservationTable& reservations) {
  if (is_only_for_pending_job(change) && !is(proto::Job::PENDING)) {
    return fail(ErrorCode::job_started,
                "job {} has started already, and that can be changed only before",
                label_of(record_));
  }
  if (change.has_throttle() && !record_.has_task())
    return fail("job {} is not an array, and so has no throttle", label_of(record_));
  if (change.request_fields_size() > 0 && record_.request().components_size() > 0)
    return fail("job {} has components, whose requests stay. Submit it anew", label_of(record_));
  const auto limit = new_time_limit(record_, change);
  if (!limit) return fail(limit.error());

  proto::Job changed = record_;
  if (*limit || change.request_fields_size() > 0) {
    sched::Request& request = *changed.mutable_request();
    spec::replace_fields(request, change.request(), change.request_fields());
    if (*limit) {
      request.set_time_limit_ms((*limit)->count());
      for (sched::Request& component : *request.mutable_components())
        component.set_time_limit_ms((*limit)->count());
    }
    if (Status applied = apply_request(changed, reservations); !applied) return applied;
  }
  if (change.has_throttle()) changed.mutable_task()->set_throttle(change.throttle());
  if (change.has_name()) changed.set_name(change.name());
  if (change.has_priority()) changed.set_priority(change.priority());
  if (change.has_not_before()) changed.set_not_before(change.not_before());
  if (change.has_forbids_requeue()) {
    changed.set_forbids_requeue(change.forbids_requeue());
    changed.set_wants_requeue(!change.forbids_requeue());
  }
  update_metadata(*changed.mutable_metadata(), change);
  return check_texts(changed).map([&] { store(std::move(changed)); });
}

// Sets what follows from the request in `job`, which is a changed copy of the record.
Status Job::apply_request(proto::Job& job, const ReservationTable& reservations) const {
  // A job that is in a draining partition may stay there, but no other may enter it.
  const bool moves = job.request().partition() != record_.request().partition();
  if (moves)
    sched::normalize_request(context_.inventory, *job.mutable_request(), reservations.all());
  const auto resolved =
      sched::resolve_request(context_.inventory, job.request(), reservations.all());
  if (!resolved) return fail(resolved.error());
  if (Status admitted = sched::check_admission(*resolved); moves && !admitted) return admitted;
  if (is(proto::Job::PENDING)) job.set_partition(resolved->partition->name);
  job.set_time_limit_ms(resolved->time_limit.value_or(Duration()).count());
  return is(proto::Job::RUNNING) ? set_deadline(job, reservations) : Status();
}

Status Job::set_deadline(proto::Job& job, const ReservationTable& reservations) const {
  const auto partition = context_.inventory.partition(job.partition());
  const sched::TimeLimit overtime = partition ? (*partition)->overtime : Duration();
  const Time end = job.time_limit_ms() == 0 || !overtime
                       ? never
                       : load_time(job.started()) +
                             Duration(job.suspended_ms() + job.time_limit_ms()) + *overtime;
  return reservations.limit_deadline(job, run.placement, end).map([&](Time deadline) {
    if (job.time_limit_ms() > record_.time_limit_ms()) job.clear_was_warned();
    job.set_deadline(job.suspended() ? 0 : store_time(deadline));
  });
}

Status Job::set_suspended(bool suspended, const ReservationTable& reservations) {
  if (!is(proto::Job::RUNNING) || (!suspended && !record_.suspended())) {
    return fail("job {} is {}, and only a {} job can be {}", label_of(record_), state_of(record_),
                suspended ? "running" : "suspended", suspended ? "suspended" : "resumed");
  }
  if (suspended == record_.suspended()) return {};
  proto::Job changed = record_;
  if (suspended) {
    changed.set_suspended(true);
    changed.set_suspend_time(store_time(context_.now));
  } else {
    end_suspension(changed);
  }
  return set_deadline(changed, reservations).map([&] { store(std::move(changed)); });
}

void Job::end_suspension(proto::Job& job) const {
  job.set_suspended_ms(client::time_suspended(job, context_.now).count());
  job.set_suspend_time(store_time(context_.now));
  job.clear_suspended();
}

}  // namespace ramify::controller
