#include "launcher/farm/task_runner.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <map>

#include "base/text.h"
#include "launcher/agent/process_tracker.h"
#include "launcher/farm/task_spawner.h"
#include "launcher/farm/task_step.h"

namespace ramify::farm {
namespace {

constexpr Duration max_queue_time{50};  // After that a task goes back, since another host may idle.
constexpr Duration max_report_delay{5};
constexpr Duration process_list_lifetime{50};

class TaskRunner final : public agent::Workload {
 public:
  TaskRunner(EventLoop& loop, os::Signals& signals, const agent::HostPlan& plan,
             agent::Reporter& reporter, Context context)
      : loop_(loop),
        plan_(plan),
        reporter_(reporter),
        context_(std::move(context)),
        slots_(plan, settings_),
        reports_(loop, reporter),
        task_context_{loop, signals, reports_, settings_,
                      std::bind_front(&TaskRunner::descendants, this)} {
    settings_.ParseFromString(plan.launch.farm());
    beginning_.soon([this] { begin(); });  // The agent's children are under way first.
  }

  void on_command(const proto::AgentCommand& command) override {
    if (command.has_end_with_signal()) end(command.end_with_signal());
    if (command.has_forward_signal()) forward(command.forward_signal());
  }

  void end(int signal) override {
    is_ending_ = true;
    beginning_.cancel();
    return_queue();
    for (auto& [id, task] : running_) task.terminate(Outcome::INTERRUPTED);
    if (signal != SIGKILL) return;
    for (auto& [id, task] : running_) task.signal(SIGKILL);
    running_.clear();
    tracker_ ? tracker_->end(SIGKILL) : reporter_.overlay().reach(overlay::SubtreeState::clean);
  }

  // The launcher counts this host as lost, and runs its tasks elsewhere.
  void expect_end() override { end(SIGTERM); }

  void on_message(HostId /*from*/, std::string_view message) override {
    proto::FarmOrder order;
    if (!deserialize(message, order)) return;
    for (proto::FarmOrder::Start& start : *order.mutable_starts())
      queue_.push_back({std::move(start), Clock::now()});
    start_queued();
    for (const std::uint64_t id : order.kills()) {
      if (const auto task = running_.find(AttemptId{id}); task != running_.end())
        task->second.kill();
    }
  }

 private:
  struct Queued {
    proto::FarmOrder::Start order;
    TimePoint since;
  };

  void begin() {
    if (const Status prepared = prepare(); !prepared) return reporter_.fail_setup(prepared.error());
    for (std::uint32_t slot = slots_.size(); slot-- > 0;) free_slots_.push_back(Slot{slot});
    reporter_.note_if_verbose(count_of(slots_.size(), "slot"));
    reports_.next().mutable_ready()->set_slots(slots_.size());
    reports_.send_soon();
  }

  // Only a memory limit or a job needs a cgroup. Otherwise the keeper finds what the tasks leave.
  Status prepare() {
    const std::string& directory = plan_.launch.programs(0).directory();
    if (access(directory.c_str(), X_OK) != 0) {
      return fail("cannot enter the directory {}: {}. Create it, or choose another with --chdir",
                  quote(directory), errno_text());
    }
    const auto cpus = load_ranges<Cpu>(plan_.launch.attributes().cpus());
    if (!cpus.empty()) set_affinity(cpus);
    if (Status divided = slots_.prepare(reporter_); !divided) return divided;

    const bool has_steps = settings_.ranks() > 0;
    const bool limits_memory = !has_steps && settings_.memory_per_rank() > 0;
    auto processes = context_.sandbox.make_process_set(
        limits_memory ? cgroup::Backend::automatic : cgroup::Backend::none, context_.launch_pids);
    if (!processes) return fail(processes.error());
    const std::optional<cgroup::Cgroup> own = processes->cgroup();
    if (own) own->limit_cpus(current_cpus());
    if (own && (has_steps || limits_memory)) own->enable_controllers_for_children();
    tracker_.emplace(loop_, std::move(*processes), tracker_events());
    spawner_.emplace(plan_, settings_, slots_, tracker_->process_set());
    if (!has_steps) return {};

    starter_.emplace(loop_, AgentStarter::Context{task_context_.signals, plan_, slots_, own});
    return starter_->listen(settings_.secret()).map([this](proto::FarmEndpoint endpoint) {
      *reports_.next().mutable_ready()->mutable_endpoint() = std::move(endpoint);
    });
  }

  agent::ProcessTracker::Events tracker_events() const {
    return {.on_ranks_ended = [] {},
            .on_clean = [this] { reporter_.overlay().reach(overlay::SubtreeState::clean); },
            .on_survivors = [this](std::string what) { reporter_.warn({}, std::move(what)); }};
  }

  void start_queued() {
    if (is_ending_ || !spawner_) return return_queue();
    if (is_suspended_) return;
    for (; !queue_.empty() && !free_slots_.empty(); queue_.pop_front()) start(queue_.front().order);
    if (queue_.empty() || queue_timer_.pending()) return;
    queue_timer_.at(queue_.front().since + max_queue_time, [this] {
      const bool is_late = !queue_.empty() && Clock::now() - queue_.front().since >= max_queue_time;
      is_late ? return_queue() : start_queued();
    });
  }

  void start(const proto::FarmOrder::Start& order) {
    const Slot slot = free_slots_.back();
    TaskSpawner::Spawned started = spawner_->spawn(order, slot);
    if (!started) {
      Outcome& outcome = *reports_.next().add_outcomes();
      outcome.set_id(order.id());
      outcome.set_cause(Outcome::NOT_STARTED);
      outcome.set_wait_status(W_EXITCODE(started.error().status, 0));
      outcome.set_detail(started.error().detail);
      return reports_.send_soon();
    }
    free_slots_.pop_back();
    const AttemptId id{order.id()};
    running_.try_emplace(id, task_context_, id, std::move(*started),
                         std::bind_front(&TaskRunner::on_ended, this, slot));
  }

  // The launcher must hear in time to refill the queue.
  void on_ended(Slot slot, const Outcome& outcome) {
    const AttemptId id{outcome.id()};
    *reports_.next().add_outcomes() = outcome;
    running_.erase(id);
    free_slots_.push_back(slot);
    const bool may_wait =
        !settings_.reports_at_once() && queue_.size() > 4 * std::size_t{slots_.size()};
    may_wait ? reports_.send_within(max_report_delay) : reports_.send_soon();
    start_queued();
  }

  void return_queue() {
    if (queue_.empty()) return;
    for (const Queued& queued : std::exchange(queue_, {}))
      reports_.next().add_returned(queued.order.id());
    reports_.send_soon();
  }

  // A step's launcher stops its ranks before it stops itself, as it does for Ctrl-Z.
  void forward(int signal) {
    for (const auto& [id, task] : running_)
      task.signal(signal == SIGSTOP && settings_.ranks() > 0 ? SIGTSTP : signal);
    if (signal == SIGSTOP || signal == SIGCONT) is_suspended_ = signal == SIGSTOP;
    if (signal == SIGCONT) start_queued();
  }

  // Tasks that end together share one walk through /proc.
  const std::vector<cgroup::Process>& descendants() {
    if (Clock::now() - listed_ > process_list_lifetime) {
      descendants_ = cgroup::ProcessTable().descendants_of(getpid());
      listed_ = Clock::now();
    }
    return descendants_;
  }

  EventLoop& loop_;
  const agent::HostPlan& plan_;
  agent::Reporter& reporter_;
  const Context context_;
  proto::FarmSettings settings_;
  HostSlots slots_;
  ReportSender reports_;
  RunningTask::Context task_context_;
  // These three are unset until the host has been prepared.
  std::optional<agent::ProcessTracker> tracker_;  // It kills what is left at the end.
  std::optional<TaskSpawner> spawner_;
  std::optional<AgentStarter> starter_;

  std::deque<Queued> queue_;
  std::vector<Slot> free_slots_;
  std::map<AttemptId, RunningTask> running_;
  std::vector<cgroup::Process> descendants_;
  TimePoint listed_;
  bool is_suspended_ = false;
  bool is_ending_ = false;
  Timer beginning_{loop_};
  Timer queue_timer_{loop_};
};

}  // namespace

std::unique_ptr<agent::Workload> make_task_runner(EventLoop& loop, os::Signals& signals,
                                                  const agent::HostPlan& plan,
                                                  agent::Reporter& reporter,
                                                  agent::Workload::Context context) {
  return std::make_unique<TaskRunner>(loop, signals, plan, reporter, std::move(context));
}

}  // namespace ramify::farm
