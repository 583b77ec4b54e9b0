#pragma once

#include <functional>
#include <map>
#include <span>

#include "launcher/controller/node_table.h"
#include "launcher/controller/queue.h"

namespace ramify::controller {

// A healthy node answers an offer within this time. A job that also ends within it is called short.
inline constexpr Duration answer_time{250};

// Decides when jobs start and end. It turns requests, reports from nodes and the passing of time
// into transitions of jobs, and into commands to nodes. It does no I/O and reads no clock.
//
// A job is first offered to its nodes, and stays pending until all have accepted. So one that was
// meant for a dead node has certainly not started, and goes elsewhere. A node that has just
// reported the end of a short job gets no offer, since that report proves as much as an answer
// would.
//
// A node is told of a start only once that is saved, and forgets a job only once its end is saved.
// So whenever the controller dies, the next one finds each job either unstarted or on its nodes.
class JobManager {
 public:
  // These are outputs only. None of them may call back into the JobManager to change a job.
  struct Actions {
    std::function<void(NodeId, proto::NodeCommand)> command;
    // Like `command`, but the receiver must first add the job's batch script to the start.
    std::function<void(NodeId, proto::NodeCommand, const proto::Job&)> start_script;
    // The job is ready, resumed, ENDING or ENDED, or one of its nodes has fallen silent.
    std::function<void(const Job&)> on_change;
    std::function<void(Job&, int signal)> signal_steps;
  };

  // No action is called before the constructor has returned.
  JobManager(const Inventory& inventory, const Records& saved, std::uint32_t next_id, Time now,
             Actions actions);

  // The caller sets the time before each of the other calls.
  void advance_to(Time now) { context_.now = now; }

  // Requests from users. A JobId must be that of a record in the queue, and stands for all of its
  // tasks. split_off() gives such ids, which hold until the next review_queue() or
  // process_timers().
  Result<std::vector<JobId>> split_off(const RangeSet<JobId>& ids,
                                       const DependencySpec& depends_on = {}) {
    return queue_.split_off(ids, depends_on);
  }
  // Gives a task that is in the queue a record of its own for good.
  void keep_apart(JobId task);
  Result<Jobs> validate(const proto::Submission& submission, const DependencySpec& depends_on) {
    return queue_.validate(submission, depends_on);
  }
  void enqueue(Jobs jobs);
  void end(JobId id, const JobResult& result);
  void cancel(JobId id, const std::string& user);  // It also calls off a requeue.
  Status requeue(JobId id, const JobResult::Requeue& terms, const std::string& user);
  // For a job that has left the queue. `failed_jobs` are those among the jobs that it depends on.
  Status requeue_ended(proto::Job record, const RangeSet<JobId>& failed_jobs,
                       const JobResult::Requeue& terms, const std::string& user);
  // It goes on past a job that cannot be changed, and returns the first error. `depends_on` is used
  // if the change has dependencies.
  Status update(std::span<const JobId> ids, const proto::JobUpdate& change, std::string_view user,
                const DependencySpec& depends_on = {});
  void set_held(JobId id, bool held, std::string_view user);
  void signal(JobId id, const proto::JobSignal& signal);
  void drain(const NodeSet& nodes, const std::string& reason);
  Status reserve(const proto::Reservation& wanted);
  // The jobs that wait for the reservation end with `result`.
  Status unreserve(const JobResult& result);

  // For the launchers of steps. The caller may change the job's steps and log, but not its state.
  Job& job_for_steps(JobId id) { return queue_.at(id); }

  // Reports from nodes.
  void on_registration(NodeId node, const proto::NodeRegistration& registration);
  void on_offer_accepted(NodeId node, const proto::JobOffer& offer);
  void on_job_status(NodeId node, const proto::NodeJobStatus& report);
  void set_software(NodeId node, NodeTable::Software software);
  void on_not_responding(NodeId node, const std::string& reason);
  void on_node_down(NodeId node, const std::string& reason);
  // Like on_node_down(), but the daemon has reported all that had happened until now.
  void on_node_shutdown(NodeId node, const std::string& reason);

  // Cancels the jobs whose dependencies are broken, and finds those that now wait only for nodes.
  void review_queue();
  // Ends what is overdue and, if `may_start`, offers what fits. Returns when it is next due.
  Time process_timers(bool may_start);
  // Whether an offer of the latest process_timers() lacks an answer.
  bool awaits_answers() const { return !awaited_offers_.empty(); }
  // Starts the jobs that all of their nodes have accepted, and returns when process_timers() is due
  // because of that. The caller must try to save before it passes on another event.
  Time start_accepted();

  // Whether only jobs that are about to end have changed, and no node waits for a save. One
  // transaction can then hold both the reports of their starts and their ends.
  bool may_postpone_save() const;

  // The caller tries to save these records, and then says whether it could.
  Records unsaved() const;
  void on_saved();
  void on_save_failed(const Error& error);
  const std::string& save_error() const { return save_error_; }  // Of the latest attempt.

  const Inventory& inventory() const { return context_.inventory; }
  const Queue& queue() const { return queue_; }
  const NodeTable& node_table() const { return node_table_; }
  const ReservationTable& reservations() const { return reservations_; }
  Time now() const { return context_.now; }
  // "n2 is not responding, ...", or nothing if all of the job's nodes are.
  std::optional<std::string> describe_silence(const Job& job) const;
  sched::SchedulerInput input() const;  // With no pending jobs: QueuePass gives those.

 private:
  void restore(Job& job);
  void transition(Job& job, const Job::Event& event);
  Status update_one(JobId id, const proto::JobUpdate& change, std::string_view user,
                    const DependencySpec& depends_on);
  Status set_suspended(JobId id, bool suspended, std::string_view user);
  void release_node(Job& job, NodeId node);
  void finalize(Job& job);
  void end_overdue();
  bool is_recent(Time start) const { return start <= now() && now() <= start + answer_time; }

  // job_manager_offers.cpp
  void run_pass();
  Result<Job::Nodes> allocate(const Job& job, const sched::Decision& decision) const;
  void make_offer(Job& job, Job::Nodes nodes, Time deadline);
  bool needs_offer(NodeId node) const;
  void withdraw_offer(Job& job);
  void withdraw_offers(const std::set<JobId>& jobs);

  // job_manager_outages.cpp
  void lose_node(Job& job, NodeId node);
  void go_on_without(Job& job, NodeId node, const std::string& reason);
  bool is_first_daemon(const Job& job, NodeId node) const;
  void change_result(Job& job, JobResult result);
  void take_script_result(Job& job, const JobResult& result);
  void on_start_lost(Job& job);
  void review_uncertain_runs(NodeId node, const proto::NodeRegistration& registration);
  void settle_uncertain_run(NodeId node, const proto::NodeJobStatus& report);
  void correct(proto::Job run, JobResult truth);

  // job_manager_nodes.cpp
  void resume_job(Job& job, NodeId node, bool is_listed);
  void on_stale_status(NodeId node, const proto::NodeJobStatus& report);
  void send_start(const Job& job, int node_index) const;
  void send_deadline(NodeId node, const Job& job) const;
  void send_end(NodeId node, JobId id, std::uint32_t run) const;
  void forget_after_save(NodeId node, JobId id, std::uint32_t run);
  void send_deferred(bool is_saved);

  // job_manager_usage.cpp
  void save_ended_steps(NodeId node, const proto::NodeJobStatus& report);
  void take_usage(Job& job, NodeId node, const proto::NodeJobStatus& report) const;
  void take_completions(Job& job, const proto::NodeJobStatus& report);
  void save_running_steps(Job& job, NodeId node);

  JobContext context_;
  Actions actions_;
  ReservationTable reservations_;
  NodeTable node_table_;
  Queue queue_;
  std::vector<std::pair<NodeId, proto::NodeCommand>> deferred_;  // Until the next save.
  std::string save_error_;
  std::uint64_t offers_made_ = 0;
  std::set<JobId> awaited_offers_;  // Of the latest process_timers(), until they are accepted.
  // By node, the start of the last job that it has reported as ended since process_timers().
  std::map<NodeId, Time> last_starts_;
  bool needs_pass_ = true;
  Time next_boundary_ = never;  // Of a reservation.
};

}  // namespace ramify::controller
