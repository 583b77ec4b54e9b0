#include "launcher/farm/farm.h"

#include <csignal>
#include <utility>

#include "base/text.h"
#include "cgroup/delegation.h"
#include "launcher/farm/farm_tree.h"
#include "launcher/farm/recorder.h"
#include "launcher/farm/scheduler.h"
#include "launcher/farm/tally.h"
#include "launcher/spec/plan.h"
#include "launcher/step/console.h"

namespace ramify::farm {
namespace {

// The first tasks wait so long for the other hosts, so that a short farm is spread over them all.
constexpr Duration straggler_timeout{1000};
constexpr Duration progress_interval{250};
constexpr Duration last_report_timeout{2000};  // After the grace period.
constexpr Duration last_output_timeout{2000};  // After a signal.
constexpr Duration suspend_delay{200};         // In which the agents hear of Ctrl-Z.

// As for a step, signals that the caller ignores are left alone, except for SIGINT.
std::vector<int> farm_signals(const os::ProcessAttributes& attributes) {
  std::vector<int> signals{SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
  for (const int signal : {SIGHUP, SIGQUIT, SIGTSTP}) {
    if (!attributes.ignores(signal)) signals.push_back(signal);
  }
  return signals;
}

// The I/O shell of a farm's Scheduler: its file, its tree, its output, signals and the clock.
class FarmRoot {
 public:
  FarmRoot(EventLoop& loop, Farm& farm, proto::LaunchPlan plan, std::uint32_t hosts,
           const os::ProcessAttributes& attributes)
      : loop_(loop),
        farm_(farm),
        signals_(loop, farm_signals(attributes), std::bind_front(&FarmRoot::on_signal, this)),
        tree_(loop, signals_, std::move(plan), tree_events()),
        scheduler_({hosts, farm.settings.ranks(), farm.retries},
                   {.start = std::bind_front(&FarmTree::start_attempt, &tree_),
                    .kill = std::bind_front(&FarmTree::kill_attempt, &tree_),
                    .record = std::bind_front(&FarmRoot::record, this)}),
        reader_(loop, farm.tasks,
                {.on_task = std::bind_front(&FarmRoot::on_task, this),
                 .on_block_read = [this] { schedule_update(); },
                 .on_failed = [this](const Error& error) { set_result(to_result(error)); }}),
        printer_(loop, farm.log ? &*farm.log : nullptr,
                 {.on_written = [this] { schedule_update(); },
                  .on_failed = std::bind_front(&FarmRoot::stop, this)}),
        tally_{farm.tasks.count, farm.log ? farm.log->earlier_successes() : 0} {}

  StepResult run(const spec::Io& io, std::optional<Duration> time_limit,
                 step::AllocationHandle* handle) {
    if (handle) {
      handle->listen({.revoked = std::bind_front(&FarmRoot::stop, this),
                      .signalled = std::bind_front(&FarmTree::forward_signal, &tree_)});
    }
    if (time_limit) {
      time_limit_.after(*time_limit, [this, time_limit] {
        stop({status::timed_out, "the farm timed out after " + format_duration(*time_limit),
              EndReason::timed_out});
      });
    }
    wants_summary_ = io.summary || step::Console::is_terminal();
    if (step::Console::is_terminal()) show_progress();
    update();
    loop_.run();
    if (result_ || tally_.failed == 0) return result_.value_or(StepResult());
    return {.status = 1, .message = count_of(tally_.failed, "task") + " of the farm failed"};
  }

  void die_if_interrupted() const { signals_.die_if_interrupted(); }

 private:
  enum class State { running, stopping, cleaning, printing };

  FarmTree::Events tree_events() {
    return {.on_host_starting = [this](HostId host) { scheduler_.on_host_starting(host); },
            .on_host_lost =
                [this](HostId host) {
                  wants_summary_ = true;
                  scheduler_.on_host_lost(host);
                  schedule_update();
                },
            .on_report = std::bind_front(&FarmRoot::on_report, this),
            .print = [this](std::string message) { printer_.print(std::move(message)); }};
  }

  void on_task(std::uint64_t line, std::string_view command) {
    if (state_ != State::running) return;
    ++tasks_read_;
    Task task{line, std::string(command), reader_.shell()};
    const Result<bool> is_done = farm_.log ? farm_.log->identify(task) : false;
    if (!is_done) return stop(to_result(is_done.error()));
    *is_done ? void(++tally_.skipped) : scheduler_.add(std::move(task));
  }

  void on_report(const proto::FarmReport& report) {
    if (report.has_ready()) {
      scheduler_.on_host_ready(HostId{report.host()}, report.ready().slots());
      if (!began_ && !stragglers_.pending())
        stragglers_.after(straggler_timeout, [this] { begin(); });
    }
    for (const proto::FarmReport::Output& block : report.output()) on_output(block);
    for (const Outcome& outcome : report.outcomes()) scheduler_.on_ended(outcome);
    for (const std::uint64_t id : report.returned()) scheduler_.on_returned(AttemptId{id});
    schedule_update();
  }

  void on_output(const proto::FarmReport::Output& block) {
    if (!scheduler_.is_placed(AttemptId{block.id()})) return;
    if (const Status kept = recorder_.add_output(block); !kept) stop(to_result(kept.error()));
  }

  void record(const Attempt& attempt, Outcome outcome, bool runs_again) {
    const bool is_late_loss = outcome.cause() == Outcome::HOST_LOST && state_ != State::running;
    if (is_late_loss || recorder_.is_truncated(attempt.id)) outcome.set_cause(Outcome::INTERRUPTED);
    if (!runs_again) tally_.add(attempt.task, outcome);
    HostSet hosts;
    for (const Attempt::Part& part : attempt.parts) hosts.insert(part.host);
    printer_.add(recorder_.finish(attempt, outcome, tree_.fold(hosts), runs_again));
  }

  // The update is deferred, since it may call back into whatever asks for it.
  void schedule_update() {
    if (!next_update_.pending()) next_update_.soon([this] { update(); });
  }

  void update() {
    if (state_ == State::running) advance();
    const bool has_all_tasks = reader_.has_ended() || state_ == State::stopping;
    if (state_ <= State::stopping && has_all_tasks && scheduler_.is_idle()) clean_up();
    if (state_ == State::printing && printer_.is_idle()) loop_.stop();
  }

  void advance() {
    if (!scheduler_.is_idle()) tree_.start();  // With nothing to do, no host is needed.
    if (!began_ && scheduler_.starting_hosts().empty()) begin();
    if (began_ && !printer_.is_behind()) scheduler_.dispatch();
    if (scheduler_.wants_tasks()) reader_.read_block();
    if (reader_.has_ended()) {
      tally_.total = tasks_read_;
      tally_.expected_skips = 0;
    }
    if (scheduler_.is_stuck()) stop(to_result(lack_of_room()));
  }

  void begin() {
    stragglers_.cancel();
    began_ = Clock::now();
    schedule_update();
  }

  Error lack_of_room() const {
    if (scheduler_.slots() == 0) return {"no host is left that can run a task"};
    return {
        fmt::format("a task has {} ranks, but the hosts have room for {}. Add hosts or slots, "
                    "or use --oversubscribe",
                    farm_.settings.ranks(), scheduler_.slots())};
  }

  void show_progress() {
    printer_.show_progress(tally_.progress(scheduler_.running(), since(began_.value_or(start_))));
    next_progress_.after(progress_interval, [this] { show_progress(); });
  }

  static Duration since(TimePoint time) { return std::chrono::ceil<Duration>(Clock::now() - time); }

  void on_signal(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) return tree_.forward_signal(signal);
    if (signal == SIGTSTP) return suspend();
    // Only Ctrl-C can skip the grace, since one SIGTERM often comes twice: to us and to our group.
    if (state_ == State::stopping && signal == SIGINT) clean_up();
    is_interrupted_ = true;
    if (state_ == State::printing) abandon_output_soon();
    stop({.status = status::killed_by(signal),
          .message = "the farm was ended by " + signal_name(signal),
          .reason = EndReason::interrupted,
          .signal = signal});
  }

  void suspend() {
    tree_.forward_signal(SIGSTOP);
    suspension_.after(suspend_delay, [this] {
      raise(SIGSTOP);
      tree_.forward_signal(SIGCONT);
    });
  }

  // The first cause decides the result.
  void set_result(StepResult result) {
    if (result_) return;
    printer_.print(result.message);
    result_ = std::move(result);
  }

  void stop(StepResult result) {
    set_result(std::move(result));
    if (state_ != State::running) return;
    state_ = State::stopping;
    scheduler_.stop();
    tree_.interrupt_tasks();
    deadline_.after(Duration(farm_.settings.grace_ms()) + last_report_timeout,
                    [this] { clean_up(); });
    schedule_update();
  }

  void clean_up() {
    if (const HostSet& late = scheduler_.starting_hosts(); began_ && !late.empty() && !result_)
      printer_.print(fmt::format("the farm has ended before {} could join it", tree_.fold(late)));
    state_ = State::cleaning;
    deadline_.cancel();
    time_limit_.cancel();
    stragglers_.cancel();
    if (next_progress_.pending()) printer_.show_progress("");
    next_progress_.cancel();
    tree_.shut_down([this] { summarize(); });
  }

  void summarize() {
    state_ = State::printing;
    const std::string summary = tally_.summary(since(start_));
    if (wants_summary_ || result_ || tally_.failed + tally_.skipped > 0) printer_.print(summary);
    if (is_interrupted_) abandon_output_soon();
    schedule_update();
  }

  void abandon_output_soon() {
    if (!deadline_.pending()) deadline_.after(last_output_timeout, [this] { loop_.stop(); });
  }

  EventLoop& loop_;
  Farm& farm_;
  os::Signals signals_;
  FarmTree tree_;
  Scheduler scheduler_;
  TaskReader reader_;
  Printer printer_;
  Tally tally_;
  Recorder recorder_{farm_};
  std::uint64_t tasks_read_ = 0;

  State state_ = State::running;
  std::optional<StepResult> result_;
  bool wants_summary_ = false;
  bool is_interrupted_ = false;
  TimePoint start_ = Clock::now();
  std::optional<TimePoint> began_;  // When tasks were first allowed to start.
  Timer next_update_{loop_};
  Timer next_progress_{loop_};
  Timer stragglers_{loop_};
  Timer suspension_{loop_};
  Timer time_limit_{loop_};
  Timer deadline_{loop_};
};

}  // namespace

int launch(Farm& farm, const spec::JobSpec& job_spec, const spec::Allocation& allocation,
           const spec::Placement& placement, const spec::InvocationContext& caller,
           step::AllocationHandle* handle) {
  os::raise_descriptor_limit();
  cgroup::Delegation delegation;
  if (farm.settings.memory_per_rank() > 0 && !allocation.credential) delegation.begin();

  farm.settings.set_merges_streams(streams_are_one_file());
  farm.settings.set_reports_at_once(farm.log.has_value());
  farm.settings.set_secret(tree::net::to_bytes(tree::net::random_secret()));
  proto::LaunchPlan plan = spec::make_plan(job_spec, allocation,
                                           spec::make_world(allocation, placement, caller), caller);
  // The tasks' own agents keep the log. In a fork of the farm's agent it would be a task's errors.
  if (farm.settings.ranks() > 0) plan.mutable_options()->clear_debug_log();
  plan.set_farm(farm.settings.SerializeAsString());

  std::optional<EventLoop> own_loop;
  FarmRoot root(handle ? handle->loop() : own_loop.emplace(), farm, std::move(plan),
                placement.layout.host_count(), caller.attributes);
  const StepResult result = root.run(job_spec.io, allocation.time_limit, handle);
  delegation.end();
  if (handle) handle->on_step_ended(result);
  if (result.status == status::killed_by(SIGINT)) root.die_if_interrupted();
  return result.status;
}

}  // namespace ramify::farm
