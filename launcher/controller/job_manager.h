#pragma once

#include <functional>

#include "launcher/controller/node_table.h"
#include "launcher/controller/queue.h"

namespace ramify::controller {

// The controller's decisions: when jobs start and how they end. It does no I/O and reads no clock.
//
// A node hears of a start only once that is saved, and forgets a job only once its end is. So
// whenever the controller dies, the next one finds each job either unstarted or on its nodes.
class JobManager {
 public:
  struct Actions {
    std::function<void(NodeId, const proto::NodeCommand&)> command;
    std::function<proto::BatchScript(const proto::Job&)> load_script;
    Queue::Archive archive;
    std::function<void(const Job&)> on_change;  // It is ready on all its nodes, ending, or ended.
    std::function<void(const Job&, int signal)> signal_steps;
  };

  JobManager(const sched::Inventory& inventory, const client::Records& saved, std::uint32_t next_id,
             Time now, Actions actions);

  // Comes before each of the other events.
  void advance_to(Time now) { now_ = now; }

  // From users.
  Result<std::vector<proto::Job>> validate(const proto::Submission& submission);
  void enqueue(std::vector<proto::Job> jobs);
  void end(Job& job, const proto::JobResult& result);
  // Also calls off a requeue.
  void cancel(Job& job, std::string_view caller);
  Status requeue(Job& job, const proto::JobResult::Requeue& requeue_request,
                 std::string_view caller);
  Status update(Job& job, const proto::JobUpdate& update, std::string_view caller);
  void signal(const Job& job, const proto::JobSignal& signal);
  void set_held(Job& job, bool held, std::string_view caller);
  void drain(const sched::NodeSet& nodes, const std::string& why);
  Status reserve(const proto::Reservation& wanted);
  Status unreserve(std::string_view name, std::string_view how);
  StepScheduler& steps_of(Job& job);
  void log_event(const Job& job, std::string step, std::string text);
  void archive_step(const Job& job, proto::JobStep step, const proto::JobResult& result);
  void mark_dirty(const Job& job) { unsaved_.insert(job.id()); }

  // From nodes.
  void on_registration(NodeId node, const proto::NodeRegistration& registration);
  void on_job_status(NodeId node, const proto::NodeJobStatus& job_status);
  void on_node_down(NodeId node, const std::string& why);

  // Ends what is overdue and, if `may_start`, starts what fits. Returns when it is next due.
  Time process_timers(bool may_start);

  client::Records unsaved() const;
  void mark_saved();
  // If they cannot be saved. Their time must not run while they cannot.
  void undo_unsaved_starts();

  const sched::Inventory& inventory() const { return inventory_; }
  Queue& queue() { return queue_; }
  const Queue& queue() const { return queue_; }
  const NodeTable& node_table() const { return node_table_; }
  const ResourcePool& pool() const { return pool_; }
  std::span<const sched::Reservation> reservations() const { return reservations_; }
  Time now() const { return now_; }
  sched::SchedulerInput input(std::size_t max_array_tasks_listed = max_live_jobs) const;

 private:
  void restore(Job& job);
  void start(Job& job, const sched::Decision& outcome);
  Status allocate_nodes(Job& job, const sched::Decision& outcome);
  void occupy(Job& job);
  void send_start(const Job& job, int part);
  void send_deadline(NodeId node, const Job& job) const;
  void send_end(NodeId node, JobId job, std::uint32_t run);
  void send_forget(NodeId node, JobId job, std::uint32_t run) const;
  void on_stale_status(NodeId node, const proto::NodeJobStatus& job_status);
  void log_node_events(Job& job, NodeId node, const proto::NodeJobStatus& job_status);
  void release_node(Job& job, NodeId node);
  void release_resources(const Job& job);
  void finalize(Job& job);
  void return_to_queue(Job& job);
  Status change_time_limit(const Job& job, proto::Job& record, Duration limit) const;
  void end_overdue();
  void cancel_unsatisfiable();
  std::optional<sched::Resources> free_resources(NodeId node, const Job& job, Time end) const;

  const sched::Inventory& inventory_;
  Actions actions_;
  Time now_;
  Queue queue_;
  NodeTable node_table_;
  ResourcePool pool_;
  std::vector<sched::Reservation> reservations_;

  bool needs_pass_ = true;
  bool check_dependencies_ = true;  // An ending may have ruled out a dependency.
  Time next_boundary_ = never;      // Of a reservation, or of a job's --begin.

  std::set<JobId> unsaved_;
  std::vector<client::LogEntry> unsaved_events_;
  std::vector<std::pair<JobId, proto::JobStep>> unsaved_steps_;
  // The tenancies that requeued jobs have left behind.
  std::vector<std::tuple<NodeId, JobId, std::uint32_t>> to_forget_;
  bool reservations_unsaved_ = false;
};

}  // namespace ramify::controller
