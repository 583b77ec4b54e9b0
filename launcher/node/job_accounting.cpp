#include "launcher/node/job_accounting.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "launcher/spec/usage.h"

namespace ramify::node {
namespace {

using namespace std::chrono_literals;
using spec::cpu_time_of;

// A step's figures grow fastest when it is young, so these shares make reports rarer as it ages.
bool is_worth_reporting(const proto::Usage& latest, const proto::Usage& reported,
                        Clock::duration silence) {
  constexpr auto max_silence = 30s;
  const std::chrono::microseconds more_time = cpu_time_of(latest) - cpu_time_of(reported);
  if (silence >= max_silence && (more_time > 0s || latest.memory() > reported.memory()))
    return true;
  return latest.memory() > reported.memory() + reported.memory() / 16 ||
         (more_time >= 1s && more_time >= cpu_time_of(reported) / 8);
}

// The last sample lacks what the processes used after it, if their agent was killed or they
// outlived their script. The keeper has waited for them all.
proto::Usage final_usage(const proto::UsageSample& last, const JobAccounting::KeeperUsage& keeper) {
  proto::Usage usage = last.usage();
  const cgroup::CpuTime time = keeper.time.without({last.own().user_us(), last.own().system_us()});
  usage.set_user_us(std::max(usage.user_us(), time.user_us));
  usage.set_system_us(std::max(usage.system_us(), time.system_us));
  const std::uint64_t average = (usage.user_us() + usage.system_us()) / usage.tasks();
  usage.mutable_max_cpu_us()->set_amount(std::max(usage.max_cpu_us().amount(), average));
  // A smaller peak may be that of the keeper or the agent.
  const std::uint64_t largest = usage.max_memory().amount();
  if (keeper.peak_bytes > std::max(largest, 2 * last.own().memory())) {
    usage.set_memory(usage.memory() + keeper.peak_bytes - largest);
    usage.mutable_max_memory()->set_amount(keeper.peak_bytes);
  }
  if (usage.tasks() == 1) {
    *usage.mutable_min_cpu_us() = usage.max_cpu_us();
    *usage.mutable_min_memory() = usage.max_memory();
  }
  return usage;
}

}  // namespace

void JobAccounting::on_job_started(TimePoint now, Duration elapsed) {
  started_ = now - elapsed;
  reported_ = now;
}

void JobAccounting::on_step_started(pid_t keeper, NodeStep step, TimePoint now) {
  if (started_) running_.emplace(keeper, RunningStep{std::move(step), next_serial_++, now});
}

void JobAccounting::on_sample(pid_t keeper, proto::UsageSample sample) {
  if (running_.contains(keeper)) running_.at(keeper).latest = std::move(sample);
}

void JobAccounting::on_step_ended(pid_t keeper, const std::optional<KeeperUsage>& usage) {
  auto entry = running_.extract(keeper);
  if (!entry || entry.mapped().latest.usage().tasks() == 0) return;  // No task has started.
  RunningStep& ended = entry.mapped();
  if (usage) *ended.latest.mutable_usage() = final_usage(ended.latest, *usage);
  ended.latest.mutable_usage()->set_is_partial(!usage);
  add_step(ended_, ended.step, ended.latest.usage());
  if (ended.step.has_agent()) keep_until_saved(report_of(ended));
  has_news_ = true;
}

// A step that fails once its job has a result is taken to have been ended with the job.
void JobAccounting::on_completion(const proto::Completion& completion, bool job_has_result,
                                  TimePoint now) {
  if (completion.has_job_result() && !job_has_result) ended_.set_result_is_clients(true);
  if (!started_ || completion.step_token().empty()) return;
  if (job_has_result && completion.step_result().status() != 0) return;
  proto::StepReport report;
  report.set_serial(next_serial_++);
  report.set_step(completion.step());
  report.set_token(completion.step_token());
  *report.mutable_result() = completion.step_result();
  report.set_ended_after_ms(milliseconds_at(now - Duration(completion.age_ms())));
  keep_until_saved(std::move(report));
  has_news_ = true;
}

void JobAccounting::on_saved(const proto::NodeCommand::SavedReports& saved) {
  for (const std::uint32_t serial : saved.serials()) unsaved_.erase(serial);
}

void JobAccounting::keep_until_saved(proto::StepReport report) {
  if (unsaved_.size() == max_unsaved) unsaved_.erase(unsaved_.begin());
  const std::uint32_t serial = report.serial();
  unsaved_.emplace(serial, std::move(report));
}

bool JobAccounting::is_report_due(TimePoint now) const {
  if (now - reported_ < poll_interval) return false;
  return has_news_ || std::ranges::any_of(running_, [&](const auto& entry) {
           const RunningStep& running = entry.second;
           return is_worth_reporting(running.latest.usage(), running.reported, now - reported_);
         });
}

proto::NodeJobStatus JobAccounting::report(proto::NodeJobStatus status, TimePoint now) {
  if (!started_) return status;
  reported_ = now;
  has_news_ = false;
  if (status.clean() && !ended_.has_clean_after_ms())
    ended_.set_clean_after_ms(milliseconds_at(now));
  status.MergeFrom(ended_);
  if (!status.clean()) status.mutable_usage()->set_is_partial(true);
  for (auto& [keeper, running] : running_) {
    running.latest.mutable_usage()->set_is_partial(true);
    running.reported = running.latest.usage();
    if (running.reported.memory() == 0) continue;  // It has yet to be measured.
    add_step(status, running.step, running.reported);
    if (running.step.has_agent()) *status.add_running_steps() = report_of(running);
  }
  for (const auto& [serial, unsaved] : unsaved_) *status.add_ended_steps() = unsaved;
  return status;
}

// Steps may run one after another, so their peaks are not added up.
void JobAccounting::add_step(proto::NodeJobStatus& status, const NodeStep& step,
                             const proto::Usage& usage) {
  proto::Usage& job = *status.mutable_usage();
  job.set_user_us(job.user_us() + usage.user_us());
  job.set_system_us(job.system_us() + usage.system_us());
  job.set_memory(std::max(job.memory(), usage.memory()));
  job.set_is_partial(job.is_partial() || usage.is_partial());
  if (step.has_agent()) return;
  spec::add_usage(step.adopted ? *status.mutable_extern_usage() : *status.mutable_batch_usage(),
                  usage);
}

proto::StepReport JobAccounting::report_of(const RunningStep& running) {
  proto::StepReport report;
  report.set_serial(running.serial);
  report.set_step(parse_number<std::uint32_t>(running.step.name).value_or(0));
  *report.mutable_usage() = running.latest.usage();
  return report;
}

// A sample from before another step began may be of memory that was freed before that one took any.
void JobAccounting::on_all_sampled() {
  TimePoint last_start;
  for (const auto& [keeper, running] : running_) {
    if (running.latest.resident_bytes() > 0) last_start = std::max(last_start, running.started);
  }
  std::uint64_t bytes = 0;
  for (const auto& [keeper, running] : running_) {
    if (TimePoint(Duration(running.latest.taken_ms())) >= last_start)
      bytes += running.latest.resident_bytes();
  }
  if (bytes > ended_.usage().memory()) ended_.mutable_usage()->set_memory(bytes);
}

std::uint64_t JobAccounting::milliseconds_at(TimePoint time) const {
  return std::max(std::chrono::ceil<Duration>(time - started_.value_or(time)), Duration()).count();
}

}  // namespace ramify::node
