#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/client/messages.pb.h"
#include "sched/input.h"

// Helpers that read the record of a job, for the controller and for its clients.
namespace ramify::client {

using sched::never;
using sched::Time;

Time wall_clock();

// Records hold times as milliseconds since 1970, with 0 for never.
inline std::int64_t store_time(Time time) {
  return time == never ? 0 : time.time_since_epoch().count();
}
inline Time load_time(std::int64_t stored) { return stored == 0 ? never : Time(Duration(stored)); }

// "2026-03-01 14:05:00", in local time.
std::string format_time(Time time);

// "17", or "17_3" for a task of an array.
std::string label_of(const proto::Job& job);

// "pending", "running", "suspended", "completing", or the kind of its result.
std::string state_of(const proto::Job& job);
// A run after which the job returned to the queue.
inline bool is_earlier_run(const proto::Job& job) {
  return job.state() == proto::Job::ENDED && job.result().has_requeue();
}
// Like state_of(), but an earlier run is "requeued" unless it lost a node.
std::string state_of_run(const proto::Job& job);
// The sum of its suspensions, with one that has not ended.
Duration time_suspended(const proto::Job& job, Time now);

// How often the job has been requeued, as its script and its user see it.
inline std::uint32_t restart_count(const proto::Job& job) {
  return job.restarts() - job.unstarted_runs();
}

// How many jobs the record stands for. Only a record of an array's tasks has more than one.
inline std::uint32_t task_count(const proto::Job& job) { return job.task().following() + 1; }
// The record of `count` of those tasks, from the one at `offset` on.
proto::Job tasks_of(proto::Job job, std::uint32_t offset, std::uint32_t count = 1);

// The first id that the record does not use. Its components or tasks have consecutive ids.
std::uint32_t id_after(const proto::Job& job);
// The id that "18" or "17+1" stands for.
std::optional<std::uint32_t> id_of_component(std::string_view name);
// The components, each as if it were a job. A job without components gives just itself.
std::vector<proto::Job> components_of(const proto::Job& job);

std::string user_of(const proto::Job& job);
std::uint32_t cpus_of(const proto::NodeAllocation& node);
std::string hosts_of(const google::protobuf::RepeatedPtrField<proto::NodeAllocation>& nodes);

// NAME=VALUE, for every process of a job that has started.
std::vector<std::string> variables_of(const proto::Job& job);

}  // namespace ramify::client
