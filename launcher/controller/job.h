#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>

#include "launcher/controller/reservation_table.h"
#include "launcher/controller/step_scheduler.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {

inline constexpr std::size_t max_job_name = 1024;

// Checks the sizes of the texts that a user gives a job.
Status check_texts(const proto::Job& job);

// What all jobs share. A job enters each of its changes here, so none can be left unsaved.
struct JobContext {
  const Inventory& inventory;
  Time now;
  std::set<JobId> changed_jobs;
  Records unsaved;  // Only the events, the steps, and the runs that have ended.
};

// The state machine of one job. Only this class changes a job's record, and only transition()
// changes its state:
//
//   PENDING --Start--> RUNNING --End--> ENDING --NodesCleared--> ENDED
//
// End also leads from PENDING to ENDING. UndoStart leads from RUNNING back to PENDING, and so does
// NodesCleared from ENDING, if the result asks for a requeue. Requeue leads there from ENDED.
class Job {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<NodeAllocation>;

  struct Start {  // On the nodes of its offer.
    Time deadline;
    std::string first_daemon;
  };
  struct UndoStart {};  // The start could not be saved, and no node has been told of it.
  struct End {
    JobResult result;
  };
  struct ChangeResult {  // A user or a node knows better, while the job is ENDING.
    JobResult result;
  };
  struct NodesCleared {};
  struct Requeue {
    JobResult::Requeue terms;
  };
  using Event = std::variant<Start, UndoStart, End, ChangeResult, NodesCleared, Requeue>;

  // What Queue keeps of the job for its indexes and for the scheduler. It is not stored.
  struct Scheduling {
    std::shared_ptr<const ResolvedRequest> request;
    std::string unschedulable_reason;  // Why a pending job has no `request`.
    bool waits_for_nodes = false;      // And for nothing else.
    Time end = never;                  // When it is to free its nodes.
    Time due = never;                  // Its warning or its deadline.
    std::size_t bytes = 0;
  };
  // The scheduler's choice for a pending job, until each of the nodes has accepted it.
  struct Offer {
    std::uint64_t number;
    Nodes nodes;
    Time made;
    Time deadline;  // If the job had started then.
  };
  // What is known of the nodes of a job that is offered or has started. It is not stored.
  struct Run {
    sched::Placement placement;
    std::optional<Offer> offer;
    bool follows_short_job = false;      // So it is likely to be short too.
    bool is_dispatched = false;          // The start is saved, so the nodes may be told of it.
    std::set<NodeId> unconfirmed_nodes;  // They have not answered yet, or are silent again.
    std::set<NodeId> busy_nodes;
    bool has_script_result = false;  // The script's node has said how the script ended.
    bool lost_a_node = false;
    // Those that have left the configuration, by their index. The record lacks them until it ends.
    std::map<int, NodeAllocation> removed_nodes;
    std::optional<Time> first_node_cleared;
    std::map<NodeId, std::vector<proto::StepReport>> step_reports;  // Of the steps that run there.
  };

  Job(proto::Job record, JobContext& context);

  const proto::Job& record() const { return record_; }
  JobId id() const { return JobId{record_.id()}; }
  bool is(proto::Job::State state) const { return record_.state() == state; }
  bool is_early() const { return store_time(context_.now) < record_.not_before(); }
  bool has_unsaved_start() const { return is(proto::Job::RUNNING) && !run.is_dispatched; }
  bool is_ready() const { return is(proto::Job::RUNNING) && run.unconfirmed_nodes.empty(); }
  const Nodes& nodes() const { return run.offer ? run.offer->nodes : record_.nodes(); }
  int index_of(NodeId node) const;
  bool has_script_on(NodeId node) const { return record_.is_batch() && index_of(node) == 0; }
  // Whether this run would be followed by another if it lost a node.
  bool would_be_requeued() const;
  // Whether this run would go on if it lost that node.
  bool can_go_on_without(NodeId node) const;
  proto::Job ended_run() const;  // The record as it would be if the job ended now.

  // An event that does not apply in the current state changes nothing. So the first End decides.
  void transition(const Event& event);
  void make_offer(Offer offer);
  void withdraw_offer() { run = {}; }
  // The first node has said whether it has the job.
  void confirm_start(bool has_started);
  // The job and its steps go on without the node. `daemon_on` gives a daemon's incarnation.
  void drop_node(NodeId node, const std::function<std::string(NodeId)>& daemon_on);
  bool has_dropped(std::string_view node) const;
  Status update(const proto::JobUpdate& change, const ReservationTable& reservations);
  Status set_suspended(bool suspended, const ReservationTable& reservations);
  void set_dependencies(const DependencySpec& depends_on) { depends_on.apply_to(edit()); }
  // Takes the same record with more or fewer of the following tasks.
  void set_tasks(proto::Job record) { edit() = std::move(record); }
  void set_held(bool held) { edit().set_held(held); }
  void mark_cancelled() { edit().set_was_cancelled(true); }
  void mark_warned() { edit().set_was_warned(true); }
  void log(std::string step, std::string text);
  // A node always sends all of its events. This returns the index of the first that is new.
  int take_node_events(NodeId node, int count);
  // This change alone is not worth a save, since a node tells all of it to the next controller.
  void take_usage(NodeId node, const proto::NodeJobStatus& report);

  // The running steps are kept and stored apart from the record, so that a change to one costs the
  // same however many there are.
  const RunningSteps& steps() const { return steps_; }
  void add_steps_to(proto::Job& copy) const;
  void restore_step(JobStep step);
  bool has_free_cpus() const { return !step_scheduler_ || step_scheduler_->has_free_cpus(); }
  // Returns nothing if the step must wait for others, and an error if it could never start.
  Result<std::optional<JobStep>> start_step(const proto::StepRequest& request);
  // Returns what the step then holds of each node in the request.
  JobStep grow_step(const proto::GrowRequest& request);
  void log_restarts(const proto::StepRestarts& report);
  void end_step(std::string_view token, JobResult result);

  Scheduling scheduling;
  bool stays_apart = false;  // A client refers to this task, so it never shares a record again.
  Run run;

 private:
  proto::Job& edit();
  void begin_ending(const JobResult& result);
  void set_result(JobResult result);
  Time end_time() const;
  void finish();
  void requeue();
  void begin_run();
  void return_to_pending();
  void store(proto::Job changed);
  Status apply_request(proto::Job& job, const ReservationTable& reservations) const;
  Status set_deadline(proto::Job& job, const ReservationTable& reservations) const;
  void end_suspension(proto::Job& job) const;
  StepScheduler& step_scheduler();
  JobStep* find_step(std::string_view token);
  void archive_step(JobStep step, JobResult result);

  proto::Job record_;
  JobContext& context_;
  RunningSteps steps_;
  std::map<std::string, std::uint32_t, std::less<>> step_numbers_;  // By token.
  std::unique_ptr<StepScheduler> step_scheduler_;  // Made when the first step needs it.
};

}  // namespace ramify::controller
