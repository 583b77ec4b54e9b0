#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "launcher/controller/node_manager.h"

namespace ramify::controller {

// Tracks the clients, such as salloc and srun, that hold a job or a step for as long as they stay
// connected. It grants steps, and ends what a lost client held. It does no I/O and reads no clock.
class AllocationManager {
 public:
  AllocationManager(JobManager& manager, const NodeManager& node_manager, ResponseQueue& responses);

  // The client is told when the job starts or, with `step`, when that step of it is granted.
  void attach(ClientId client, const proto::Job& job,
              const std::optional<proto::StepRequest>& step = {});
  // A system step belongs to no job, and has one rank on every node that is up.
  Status grant_system_step(ClientId client);
  void on_completion(ClientId client, const proto::Completion& completion);
  void signal_steps(Job& job, int signal, std::optional<std::uint32_t> only = {});
  Status cancel_step(Job& job, const JobStep& step, const std::string& user);
  // A client that has only fallen silent keeps what it holds until SlurmdTimeout.
  void on_disconnect(ClientId client, const Error& error);
  // A client that has been told to come back later has its step tried only when it comes.
  void set_away(ClientId client, bool is_away);
  void on_job_change(const Job& job);

  // Grants what has become possible. Returns when it is next due.
  Time process_timers();

  // The client's job, if the client is still waiting for the job or for a step of it.
  std::optional<JobId> awaited_job(ClientId client) const;

 private:
  struct ClientState {
    JobId job{};
    bool holds_job = false;
    bool knows_of_start = false;
    std::optional<proto::StepRequest> step;
    bool step_is_granted = false;
    bool is_away = false;
    bool left_with_nothing = false;  // It is away, and had been given neither its job nor a step.
  };
  // The clients of one job, indexed so that no event has to visit them all.
  struct JobClients {
    std::set<ClientId> all;
    std::set<ClientId> holders;
    std::map<std::string, ClientId, std::less<>> launchers;  // By the token of the step.
    std::set<ClientId> unserved;  // They have come, or come back, since the job was last served.
    // Those whose steps did not fit, by what they ask for. If the first does not fit, none does.
    std::map<std::string, std::set<ClientId>> waiting;
    bool may_have_room = false;
  };

  std::optional<ClientState> detach(ClientId client);
  void release(const ClientState& gone);
  void drop_step(ClientId client);
  void stop_waiting(ClientId client);
  void note_room(JobId job);
  void serve(ClientId client, Job& job);
  void retry_steps(Job& job);
  bool try_step(ClientId client, Job& job);
  void send_grant(ClientId client, const proto::Job& job, const JobStep& step);
  std::optional<ClientId> launcher_of(JobId job, std::string_view token) const;
  void end_step(JobId job, std::string_view token, const JobResult& result);
  bool has_holder(JobId job) const;
  void end_orphans(const Job& job);

  JobManager& manager_;
  const NodeManager& node_manager_;
  ResponseQueue& responses_;
  std::map<ClientId, ClientState> clients_;
  std::map<JobId, JobClients> by_job_;
  std::set<JobId> changed_jobs_;  // Their clients are served again by the next process_timers().
  // When to end the steps of a job that have no launcher, and the job if no client holds it.
  std::map<JobId, Time> orphans_due_;
};

// "17.0, 17.1 and 17.4", or the first few "and others". Empty if no step holds CPUs.
std::string name_steps_with_cpus(const Job& job);

}  // namespace ramify::controller
