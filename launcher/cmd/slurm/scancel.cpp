#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_filter.h"
#include "launcher/cmd/slurm/job_request.h"
#include "launcher/cmd/slurm/job_row.h"
#include "launcher/controller/submission.h"

namespace ramify::cmd::slurm {
namespace {

// Narrows the jobs and steps that scancel was given to those that it is to act on.
class CancelTargets {
 public:
  CancelTargets(const QueryOptions& options, const JobFilter& filter, std::span<const Entry> jobs)
      : options_(options), filter_(filter), jobs_(jobs) {
    for (const Entry& entry : jobs) {
      for (const std::string& id : ids_of(entry)) by_id_[id].push_back(&entry);
    }
  }

  void add_all() {
    for (const Entry& entry : jobs_) add_if_wanted(entry, "");
  }

  void add(const std::string& name) {
    const std::size_t dot = std::min(name.find('.'), name.size());
    std::vector<Entry> live = find(name.substr(0, dot));
    const bool is_known = !live.empty();
    std::erase_if(live,
                  [](const Entry& entry) { return entry.job().state() == proto::Job::ENDED; });
    if (live.empty()) {
      report_absent(name, is_known);
    } else if (filter_.is_empty() && !options_.has("interactive")) {
      names_.push_back(name);
    } else {
      for (const Entry& entry : live) add_if_wanted(entry, name.substr(dot));
    }
  }

  const Strings& names() const { return names_; }
  int status() const { return status_; }

 private:
  // An entry may stand for more tasks than the name means.
  std::vector<Entry> find(const std::string& name) {
    std::vector<Entry> found;
    const auto add_tasks = [&](const Entry& entry, Range offsets) {
      *found.emplace_back(entry).mutable_job() =
          client::tasks_of(entry.job(), offsets.first, offsets.size());
    };
    const std::size_t bar = name.find('_');
    if (bar != npos) {
      const auto wanted = controller::parse_array(name.substr(bar + 1));
      for (const Entry* entry : by_id_[name.substr(0, bar)]) {
        if (!wanted || !entry->job().has_task()) break;
        const client::TaskIndexes tasks(client::indexes_of(entry->job()));
        for (const Range offsets : tasks.positions_of(wanted->indexes)) add_tasks(*entry, offsets);
      }
      return found;
    }
    const std::uint32_t id = parse_number<std::uint32_t>(name).value_or(0);
    const auto later = std::ranges::upper_bound(
        jobs_, id, {}, [](const Entry& entry) { return entry.job().id(); });
    const proto::Job* job = later == jobs_.begin() ? nullptr : &std::prev(later)->job();
    if (job && job->has_task() && id != job->task().first_job() && id < client::id_after(*job)) {
      add_tasks(*std::prev(later), {id - job->id(), id - job->id() + 1});
    } else {
      for (const Entry* entry : by_id_[name]) found.push_back(*entry);
    }
    return found;
  }

  void add_if_wanted(const Entry& entry, const std::string& step) {
    const proto::Job& job = entry.job();
    const client::TaskIndexes tasks(client::indexes_of(job));
    const std::string name =
        tasks.size() > 1 ? fmt::format("{}_[{}]{}", job.task().first_job(), tasks.to_string(), step)
                         : client::label_of(job) + step;
    // The components of a heterogeneous job go together, so one answer does for all.
    const std::uint32_t id = entry.job().id() - entry.component().offset();
    if (!filter_.matches(entry.job())) return;
    if (options_.has("interactive") && !answers_.contains(id)) answers_[id] = confirm(entry, name);
    if (!options_.has("interactive") || answers_[id]) names_.push_back(name);
  }

  // The end of the input counts as no.
  bool confirm(const Entry& entry, const std::string& name) const {
    const std::string question = fmt::format(
        "{} job_id={} name={} partition={} [y/n]? ", options_.has("signal") ? "Signal" : "Cancel",
        name, printable(entry.job().name()), entry.job().partition());
    for (std::string line; print(question) == 0 && std::getline(std::cin, line);) {
      const std::string answer = lowercase(trim(line));
      if (answer.starts_with('y') || answer.starts_with('n')) return answer.starts_with('y');
    }
    return false;
  }

  // As in Slurm, it is no error to cancel a job that has gone, but it is one to signal it.
  void report_absent(const std::string& name, bool has_ended) {
    const bool is_error = options_.has("signal") || name.find('.') != npos;
    if (is_error) status_ = exit_status::failure;
    if (options_.has("quiet") || !(is_error || options_.has("verbose"))) return;
    const std::string_view phrase = has_ended && !is_error ? "" : "Invalid job id specified: ";
    const std::string_view why =
        has_ended ? "Job/step already completing or completed" : "there is no such job";
    print_error(
        {fmt::format("Kill job error on job id {}: {}{}. squeue lists the jobs that are left",
                     printable(name), phrase, why)});
  }

  const QueryOptions& options_;
  const JobFilter& filter_;
  std::span<const Entry> jobs_;
  std::map<std::string, std::vector<const Entry*>> by_id_;
  std::map<std::uint32_t, bool> answers_;
  Strings names_;
  int status_ = 0;
};

// Replaces the jobs that `selection` names by those to act on, and returns the exit status so far.
Result<int> choose_targets(const Query& query, const JobFilter& filter,
                           proto::JobSelection& selection) {
  proto::JobSelection whole_jobs;
  whole_jobs.set_skips_unknown(true);
  for (const std::string& name : selection.jobs())
    whole_jobs.add_jobs(name.substr(0, name.find('.')));
  const auto jobs = query.list_jobs(whole_jobs);
  if (!jobs) return fail(jobs.error());
  CancelTargets targets(query.options, filter, *jobs);
  if (selection.jobs().empty()) targets.add_all();
  for (const std::string& name : selection.jobs()) targets.add(name);
  selection.clear_jobs();
  for (const std::string& name : targets.names()) selection.add_jobs(name);
  return targets.status();
}

proto::JobSignal signal_to_send(const Query& query, int number) {
  const auto is_batch = [](const std::string& name) { return name.ends_with(".batch"); };
  const bool is_for_script =
      query.options.has("batch") || std::ranges::any_of(query.operands, is_batch);
  proto::JobSignal signal;
  signal.set_number(number);
  signal.set_to_script(is_for_script || query.options.has("full"));
  signal.set_to_steps(!is_for_script);
  return signal;
}

}  // namespace

Result<int> scancel(Query& query) {
  QueryOptions& options = query.options;
  const JobFilter filter(options, JobFilter::Case::exact);
  const auto signal = options.read("signal", parse_signal);
  proto::RpcRequest request;
  proto::JobSelection& selection = *request.mutable_cancel();
  name_jobs(selection, query.operands);
  selection.set_skips_unknown(true);
  if (selection.jobs().empty() && filter.is_empty())
    options.fail("No job identification provided: name the jobs to cancel, or use --me for all");
  for (const std::string& name : selection.jobs()) {
    if (name.find_first_of(digits) != 0)
      options.fail(fmt::format("Invalid job id {}. Write it like 17, 17_3 or 17.0", quote(name)));
  }
  if (const auto status = options.exit_early()) return *status;

  // A plain cancellation needs no listing, which would cost the controller a scheduling pass.
  const bool is_plain =
      filter.is_empty() && !signal && !options.has("interactive") && !options.has("verbose");
  Result<int> status = is_plain ? Result<int>(0) : choose_targets(query, filter, selection);
  if (!status || selection.jobs().empty()) return status;
  if (signal && signal != SIGKILL) *selection.mutable_signal() = signal_to_send(query, *signal);
  for (const std::string& name : selection.jobs()) {
    if (!options.has("verbose")) break;
    print_error({selection.has_signal() ? fmt::format("Signal {} to job {}", *signal, name)
                                        : fmt::format("Terminating job {}", name)});
  }
  return query.call(request).and_then([&](const auto&) { return status; });
}

}  // namespace ramify::cmd::slurm
