// Feeds a node daemon's state machines the commands of a faulty controller, and the launch requests
// of a faulty launcher.

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "base/cpu_set.h"
#include "launcher/node/batch_step.h"
#include "launcher/node/daemon_state_machine.h"
#include "launcher/node/job_accounting.h"
#include "launcher/node/job_state_machine.h"
#include "launcher/overlay/launch_listener.h"
#include "test/fuzz/mutation.h"
#include "test/fuzz/valid_requests.h"

namespace ramify::fuzz {
namespace {

using namespace std::chrono_literals;

proto::NodeCommand take_command(std::string_view& input) {
  proto::NodeCommand command;
  const std::uint32_t job = take_byte(input) % 4;
  const std::uint8_t choice = take_byte(input);
  command.set_restarts(choice / 128);
  switch (choice % 8) {
    case 0:
      command.mutable_end()->set_job(job);
      *command.mutable_end()->mutable_result() = take_result(input);
      break;
    case 1: command.set_forget(job); break;
    case 2: command.mutable_signal()->set_job(job); break;
    case 3: command.mutable_offer()->set_job(job); break;
    case 4:
      command.mutable_deadline()->set_job(job);
      command.mutable_deadline()->set_time_left_ms(5000);
      command.mutable_deadline()->set_max_silence_ms(5000);
      break;
    default:
      proto::JobStart& start = *command.mutable_start();
      start.set_job(job);
      start.set_is_slurm_job(true);
      start.set_time_left_ms(60'000);
      start.set_max_silence_ms(10'000);
      start.mutable_script()->add_command("job.sh");
      store_ranges(CpuSet({0, 2}), *start.mutable_resources()->mutable_cpus());
  }
  return command;
}

// Stands in for daemon.cpp and NodeJob. A job's one step ignores every signal.
class FuzzedDaemon {
 public:
  FuzzedDaemon() { add(node::DaemonStateMachine::system_job, 0); }

  void take_event(std::string_view& input) {
    switch (take_byte(input) % 8) {
      case 0: pass(take_one_of(input, std::array<Duration, 4>{100ms, 4s, 1min, 2h})); break;
      case 1:
        state_.on_disconnect(
            {"lost", take_one_of(input, std::array{ErrorCode::refused, ErrorCode::timed_out})},
            now_);
        break;
      case 2: state_.on_connected({}); break;
      case 3: take_launch_request(input); break;
      default:
        proto::RpcResponse response;
        *response.mutable_command() = take_command(input);
        mutate(response, input);
        state_.on_response(response);
    }
    const bool takes_system_steps =
        !jobs_.at(node::DaemonStateMachine::system_job).status().has_result();
    require(takes_system_steps || state_.is_shutting_down(), "steps outside jobs can still run");
  }

  void require_clean_exit() {
    state_.shut_down("the input ended");
    for (int i = 0; i < 4; ++i) pass(1min);
    require(has_exited_, "the daemon exits once its jobs have ended");
  }

 private:
  node::DaemonStateMachine::Actions actions() {
    node::DaemonStateMachine::Actions all;
    all.send = [](const auto&) {};
    all.add = std::bind_front(&FuzzedDaemon::add, this);
    all.start = std::bind_front(&FuzzedDaemon::start, this);
    all.set_deadline = [this](const auto& deadline) {
      set_time_left(deadline.job(), deadline.time_left_ms());
    };
    all.signal_script = [this](std::uint32_t job, int) {
      require(jobs_.contains(job), "the job exists");
    };
    all.end = [this](std::uint32_t job, const proto::JobResult& result) {
      require(!node::end_notice({}, "n1", result).empty(), "a result can be put into words");
      jobs_.at(job).end(result, now_);
      report(job);
    };
    all.remove = [this](std::uint32_t job) { jobs_.erase(job); };
    all.exit = [this] { has_exited_ = true; };
    return all;
  }

  void add(std::uint32_t job, std::uint32_t run) {
    const auto ignore = [](const auto&...) {};
    jobs_.try_emplace(job, job, run, "n1",
                      node::JobStateMachine::Actions{ignore, ignore, ignore, ignore});
  }

  void start(const proto::JobStart& command) {
    require(!command.has_script() || !command.script().command().empty(), "a script has a command");
    require(load_ranges<Cpu>(command.resources().cpus()).size() <= 1U << 20U,
            "the CPUs can be listed");
    jobs_.at(command.job()).on_step_started(1, {"batch"});
    set_time_left(command.job(), command.time_left_ms());
  }

  void set_time_left(std::uint32_t job, std::uint64_t milliseconds) {
    jobs_.at(job).set_time_left(Duration(milliseconds), now_);
    require(jobs_.at(job).status().has_result() || jobs_.at(job).deadline().value_or(now_) >= now_,
            "a new time limit is in the future");
    report(job);
  }

  void report(std::uint32_t job) {
    if (jobs_.at(job).take_change()) state_.on_job_status(jobs_.at(job).status());
  }

  void pass(Duration time) {
    now_ += time;
    state_.on_deadline(now_);
    require(state_.deadline().value_or(TimePoint::max()) > now_, "the daemon comes to rest");
    for (auto& [id, job] : jobs_) {
      if (job.deadline().value_or(TimePoint::max()) <= now_) job.on_deadline(now_);
      job.on_orphans_gone();
      report(id);
    }
  }

  void take_launch_request(std::string_view& input) {
    constexpr std::size_t prefix_size = 10;
    const std::string valid = tree::net::encode(tree::net::BootstrapRequest{.subtree = {0, 1}});
    proto::LaunchRequest request;
    request.set_bootstrap(valid.substr(0, prefix_size) +
                          mutate_encoding(valid.substr(prefix_size), input));
    mutate(request, input);
    std::set<std::uint64_t> seen;
    require(overlay::admit(request, seen) && !overlay::admit(request, seen),
            "only a replay is refused");
    std::ignore = tree::net::decode_bootstrap_request(request.bootstrap());

    proto::Completion completion;
    completion.set_step_token("a");
    *completion.mutable_step_result() = take_result(input);
    mutate(completion, input);
    node::JobAccounting accounting;
    accounting.on_job_started(now_, 1s);
    accounting.on_completion(completion, false, now_);
    require(accounting.report({}, now_).ended_steps_size() <= 1, "a completion is reported once");
  }

  TimePoint now_{24h};
  node::DaemonStateMachine state_{"n1", actions()};
  std::map<std::uint32_t, node::JobStateMachine> jobs_;
  bool has_exited_ = false;
};

}  // namespace

CorpusAction commands(std::string_view input) {
  FuzzedDaemon daemon;
  while (!input.empty()) daemon.take_event(input);
  daemon.require_clean_exit();
  return CorpusAction::keep;
}

}  // namespace ramify::fuzz
