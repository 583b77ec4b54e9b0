#include "launcher/controller/job_page.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/size.h"
#include "base/text.h"
#include "launcher/client/job_usage.h"
#include "launcher/client/task_indexes.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {
namespace {

constexpr std::size_t page_budget = 2 * mebibyte;
// The commands of release 0.1.0 do not ask for a second page, so they get a longer first one.
constexpr std::size_t only_page_budget = 10 * page_budget;
constexpr std::size_t size_of_job_json = 512;
constexpr std::uint32_t unlimited = std::numeric_limits<std::uint32_t>::max();

// "17", "17_3", or "17_[3-9]" for a record of several tasks.
std::string subject_of(const proto::Job& job) {
  if (client::task_count(job) == 1) return label_of(job);
  return fmt::format("{}_[{}]", job.task().first_job(),
                     client::TaskIndexes(client::indexes_of(job)).to_string());
}

LogEntry submission_event_of(const proto::Job& job) {
  std::string text = fmt::format("was submitted by {} as {}", job.submitter(), quote(job.name()));
  for (const Dependency& each : job.dependencies()) text += ", " + format_dependency(each);
  return {JobId{job.id()}, load_time(job.submitted()), "", text, client::task_count(job)};
}

nlohmann::ordered_json event_json(const proto::Job& job, const LogEntry& event) {
  const Range ids{number(event.job), number(event.job) + event.tasks};
  const std::string subject = subject_of(narrowed_to(job, ids));
  return {{"time", static_cast<double>(store_time(event.time)) / 1000},
          {"subject", event.step.empty() ? subject : fmt::format("{}.{}", subject, event.step)},
          {"text", event.text}};
}

}  // namespace

JobPage::JobPage(const JobManager& manager, Database& database, const JobFinder& finder,
                 const RpcRequest& rpc)
    : manager_(manager),
      database_(database),
      finder_(finder),
      is_paged_(rpc.has_page()),
      from_(rpc.page()),
      budget_(is_paged_ ? page_budget : only_page_budget) {}

JobScan JobPage::scan(const JobSelection& selection, std::vector<Range> ranges) const {
  if (selection.jobs().empty()) {
    ranges = {{1, manager_.queue().next_id()}};
    if (!selection.all()) return {finder_, std::move(ranges), std::nullopt, from_};
  }
  proto::HistoryFilter filter = selection.filter();
  const std::chrono::seconds age = manager_.inventory().settings().min_job_age;
  if (selection.only_recent() && age.count() > 0)
    filter.mutable_times()->set_min(store_time(manager_.now() - age));
  return {finder_, std::move(ranges), HistorySearch(database_.sql(), std::move(filter)), from_};
}

// Gives nothing at the end of the page.
std::optional<proto::Job> JobPage::next_job(JobScan& jobs, std::uint32_t max_tasks) {
  if (next_page_) return std::nullopt;
  auto job = budget_.is_spent() ? std::nullopt : jobs.next(max_tasks);
  if (!job) next_page_ = jobs.rest();
  return job;
}

Result<RpcResponse> JobPage::listing(const JobSelection& selection) {
  const auto named = finder_.ranges_named(finder_.with_whole_jobs(selection));
  if (!named) return fail(named.error());
  // The ranges are in the order of the ids, and some may have been pruned since the last page.
  std::vector<Range> ranges = without_overlaps(*named);
  std::erase_if(ranges, [&](Range range) { return range.end <= from_.job(); });
  from_.clear_range();
  JobScan jobs = scan(selection, std::move(ranges));
  while (const auto job = next_job(jobs, unlimited)) add_runs(*job, selection, jobs.place_of(*job));

  const bool is_whole = from_.job() == 0 && !next_page_;
  if (is_whole && runs_.empty() && selection.only_recent() && !selection.jobs().empty() &&
      !selection.skips_unknown()) {
    return fail(ErrorCode::unknown_job, "job {0} ended over {1} ago. 'sacct -j {0}' shows it",
                selection.jobs(0), format_duration(manager_.inventory().settings().min_job_age));
  }
  RpcResponse response;
  *response.mutable_listing() = list_jobs(manager_, runs_, selection);
  if (from_.job() == 0 && std::cmp_less(named->size(), selection.jobs_size())) {
    for (const std::string& name : selection.jobs()) {
      if (!finder_.ids_named(name) && finder_.was_pruned(name))
        response.mutable_listing()->add_pruned_jobs(name);
    }
  }
  for (auto& entry : *response.mutable_listing()->mutable_jobs()) add_steps(entry);
  return finish(std::move(response));
}

void JobPage::add_runs(const proto::Job& job, const JobSelection& selection, proto::Cursor place) {
  if (job.id() == from_.job()) place = from_;
  while (selection.with_earlier_runs() && place.run() < job.restarts()) {
    const Jobs earlier = database_.earlier_runs_of(JobId{job.id()}, place.run(), Budget(0));
    if (earlier.empty() || earlier.front().restarts() >= job.restarts()) break;
    if (!add_run(earlier.front(), selection, place)) return;
    if (budget_.is_spent()) {
      next_page_ = place;
      return;
    }
  }
  add_run(job, selection, place);
}

// Moves `place` past the run, or else ends the page amid its steps and returns false.
bool JobPage::add_run(const proto::Job& run, const JobSelection& selection, proto::Cursor& place) {
  const auto first = static_cast<std::uint32_t>(place.run() == run.restarts() ? place.item() : 0);
  runs_.push_back(run);
  budget_.spend(run.ByteSizeLong());
  place.set_run(run.restarts() + 1);
  place.clear_item();
  if (!selection.with_steps() || run.next_step() == 0) return true;

  Steps& steps = steps_[{run.id(), run.restarts()}] = {
      {first, run.next_step()},
      database_.ended_steps_of(JobId{run.id()}, run.restarts(), first, budget_)};
  // An earlier format kept the later steps of an earlier run with these.
  std::erase_if(steps.ended, [&](const JobStep& step) { return step.number() >= run.next_step(); });
  for (const JobStep& step : steps.ended) budget_.spend(step.ByteSizeLong());
  if (!budget_.is_spent() || steps.ended.empty()) return true;
  steps.numbers.end = steps.ended.back().number() + 1;
  if (steps.numbers.end == run.next_step()) return true;
  place.set_run(run.restarts());
  place.set_item(steps.numbers.end);
  next_page_ = place;
  return false;
}

void JobPage::add_steps(proto::Listing::Entry& entry) const {
  const JobId id{entry.job().id() - entry.component().offset()};
  const Job* live = manager_.queue().find(id);
  if (live && !has_ended(entry.job())) live->add_steps_to(*entry.mutable_job());
  const auto found = steps_.find({number(id), entry.job().restarts()});
  if (found == steps_.end()) return;
  const Range numbers = found->second.numbers;
  entry.mutable_ended_steps()->Add(found->second.ended.begin(), found->second.ended.end());
  auto& running = *entry.mutable_job()->mutable_steps();
  const auto is_on_other_page = [&](const JobStep& step) {
    return step.number() < numbers.first || step.number() >= numbers.end;
  };
  running.erase(std::remove_if(running.begin(), running.end(), is_on_other_page), running.end());
  auto reports = database_.step_reports_of(id, entry.job().restarts(), numbers);
  if (live && !has_ended(entry.job())) {
    for (const auto& [node, latest] : live->run.step_reports)
      reports.insert(reports.end(), latest.begin(), latest.end());
  }
  client::add_reports(entry, reports);
}

Result<RpcResponse> JobPage::report(const JobSelection& selection) {
  auto named = finder_.ranges_named(selection);
  if (!named) return fail(named.error());
  JobScan jobs = scan(selection, std::move(*named));
  // Unless it is folded, a record becomes an object for each of its tasks.
  const auto room = [&] { return static_cast<std::uint32_t>(budget_.left() / size_of_job_json); };
  while (auto job = next_job(jobs, selection.folds() ? unlimited : room() + 1)) {
    const std::size_t objects = selection.folds() ? 1 : client::task_count(*job);
    budget_.spend(objects * std::max(size_of_job_json, job->ByteSizeLong()));
    runs_.push_back(std::move(*job));
  }
  RpcResponse response;
  response.set_json(report_jobs(manager_, runs_, selection.folds()));
  return finish(std::move(response));
}

Result<RpcResponse> JobPage::log(std::string_view name) {
  JobSelection selection;
  selection.add_jobs(std::string(name));
  auto named = finder_.ranges_named(selection);
  if (!named) return fail(named.error());
  JobScan jobs = scan(selection, std::move(*named));
  auto lines = nlohmann::ordered_json::array();
  while (const auto job = next_job(jobs, unlimited)) {
    const std::uint64_t skipped = job->id() == from_.job() ? from_.item() : 0;
    if (skipped == 0) lines.push_back(event_json(*job, submission_event_of(*job)));
    budget_.spend(job->ByteSizeLong());
    const std::vector<LogEntry> events = database_.events_of(*job, skipped, budget_);
    for (const LogEntry& event : events) {
      lines.push_back(event_json(*job, event));
      budget_.spend(event.text.size());
    }
    if (!budget_.is_spent() || events.empty()) continue;
    next_page_ = jobs.place_of(*job);
    next_page_->set_item(skipped + events.size());
  }
  RpcResponse response;
  response.set_json(lines.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
  return finish(std::move(response));
}

Result<RpcResponse> JobPage::finish(RpcResponse response) const {
  if (!next_page_) return response;
  if (!is_paged_)
    return fail("that listing is too long for an older Ramify. Use the controller's own version");
  *response.mutable_next_page() = *next_page_;
  return response;
}

}  // namespace ramify::controller
