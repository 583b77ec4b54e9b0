#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/duration.h"
#include "base/error.h"
#include "launcher/client/job_record.h"

namespace ramify::node {

// Decides what a node daemon does with the controller's commands, what it tells the controller, and
// what it does without one. It does no I/O and reads no clock: daemon.cpp is its shell, and the
// simulator is another.
//
// Jobs go on without a controller, and the next one gets the whole status of each.
class DaemonStateMachine {
 public:
  // Holds the steps outside any job, such as bcast's. The shell adds it, and it is never reported.
  static constexpr std::uint32_t system_job = 0;

  // The shell answers `start` and `end` with on_job_status(), at once or later.
  struct Actions {
    std::function<void(const proto::RpcRequest&)> send;  // It is dropped if there is no connection.
    std::function<void(std::uint32_t job, std::uint32_t run)> add;
    std::function<void(proto::JobStart)> start;
    std::function<void(const proto::NodeCommand::Deadline&)> set_deadline;
    std::function<void(std::uint32_t job, int signal)> signal_script;
    std::function<void(std::uint32_t job, const proto::JobResult&)> end;
    std::function<void(std::uint32_t job)> remove;
    std::function<void()> exit;
  };

  DaemonStateMachine(std::string node, Actions actions);

  // The connection is open. This adds the jobs to the registration, and sends it.
  void on_connected(proto::NodeRegistration registration);
  // The shell itself carries out adoptions, new configurations and the starts of other daemons.
  void on_response(const proto::RpcResponse& response);
  // For the loss of the connection, and for each failed attempt at another.
  void on_disconnect(const Error& error, TimePoint now);
  void on_job_status(const proto::NodeJobStatus& status);
  void on_deadline(TimePoint now);
  void on_replacement_failed(const std::string& why);
  void shut_down(const std::string& why);

  std::optional<TimePoint> deadline() const;
  bool is_shutting_down() const { return is_shutting_down_; }
  // Whether the shell is to start the installed executable in this daemon's place. The controller
  // asks for that only when it has saved the end of every job here, and offers no more meanwhile.
  bool wants_replacement() const { return wants_replacement_ && !is_shutting_down_; }

 private:
  struct Job {
    proto::NodeJobStatus status;
    Duration max_silence{};  // Zero if the job never runs again elsewhere.
  };

  void on_command(proto::NodeCommand command);
  // Returns whether the job is new. An earlier run of it must be clean to make room.
  bool add(std::uint32_t job, std::uint32_t run);
  void forget(std::uint32_t job, std::uint32_t runs);
  std::optional<TimePoint> deadline_of(const Job& job) const;
  proto::JobResult loss(const std::string& why) const;

  std::string node_;
  Actions actions_;
  std::map<std::uint32_t, Job> jobs_{{system_job, {}}};
  std::optional<TimePoint> last_heard_;  // Unset while it has a controller.
  std::optional<TimePoint> idle_since_;  // Since then it has had no controller, and no running job.
  bool is_shutting_down_ = false;
  bool wants_replacement_ = false;
};

}  // namespace ramify::node
