#pragma once

#include <string>
#include <vector>

#include "launcher/client/messages.pb.h"
#include "sched/input.h"

// What a controller keeps, and the names that it goes by.
namespace ramify::client {

using sched::JobId;
using sched::never;
using sched::NodeId;
using sched::Time;

// A line of a job's story.
struct LogEntry {
  JobId job;
  Time time;
  std::string step;  // "batch", "extern" or a number. Empty for the job itself.
  std::string text;
};

struct Records {
  std::vector<proto::Job> jobs;
  std::vector<LogEntry> events;
  std::vector<std::pair<JobId, proto::JobStep>> ended_steps;
  std::vector<proto::NodeRecord> nodes;
  std::optional<std::vector<proto::Reservation>> reservations;  // All of them, if any changed.

  bool empty() const { return jobs.empty() && events.empty() && nodes.empty() && !reservations; }
};

Time wall_clock();

inline std::int64_t store_time(Time time) {
  return time == never ? 0 : time.time_since_epoch().count();
}
inline Time load_time(std::int64_t stored) { return stored == 0 ? never : Time(Duration(stored)); }

// "2026-03-01 14:05:00", in local time.
std::string format_time(Time time);

// "17", or "17_3" for a task of an array.
std::string label_of(const proto::Job& job);

// "pending", "running", "completing", or how it ended.
std::string state_of(const proto::Job& job);

// Each component of a job has an id, counted on from the job's own.
std::uint32_t id_after(const proto::Job& job);
// The id that "18" or "17+1" stands for.
std::optional<std::uint32_t> id_of_component(std::string_view name);
// The components, as if each were a job. A job without any is its own only one.
std::vector<proto::Job> components_of(const proto::Job& job);

std::string user_of(const proto::Job& job);
std::uint32_t cpus_of(const proto::NodeAllocation& node);
std::string hosts_of(const google::protobuf::RepeatedPtrField<proto::NodeAllocation>& nodes);

// NAME=VALUE, for every process of a job that has started.
std::vector<std::string> variables_of(const proto::Job& job);

proto::JobResult make_result(proto::JobResult::Kind kind, int status, std::string why);
proto::JobResult cancellation(std::string why);
proto::JobResult node_failure(std::string_view node, std::string_view why);
proto::JobResult out_of_memory(std::string_view job, std::string_view step, std::uint64_t limit,
                               std::uint64_t peak);

// The job's ending, with a `why` that stands alone.
proto::JobResult result_of(const proto::Job& job);

}  // namespace ramify::client
