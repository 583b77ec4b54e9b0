#include "base/range_set.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Job;

std::optional<Columns> squeue_columns(QueryOptions& options) {
  if (options.overrides("Format", "format"))
    return options.read(
        "Format", [](std::string_view text) { return parse_field_list(text, "squeue"); },
        exit_status::failure);
  if (!options.has("format") || options.overrides("long", "format") ||
      options.overrides("start", "format")) {
    options.set("format", "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R");
    if (options.has("long")) options.set("format", "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R");
    if (options.has("steps")) options.set("format", "%.15i %.8j %.9P %.8u %.9M %N");
    if (options.has("start")) options.set("format", "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R");
  }
  return options.read(
      "format", [](std::string_view text) { return parse_format(text, "squeue"); },
      exit_status::failure);
}

// The tasks of an array that wait for the same thing share a row.
std::vector<FieldValues> rows_of_jobs(std::span<const Entry> jobs, bool folds) {
  std::vector<FieldValues> rows;
  for (auto next = jobs.begin(); next != jobs.end();) {
    const Entry& first = *next++;
    const Job::ArrayTask& task = first.job().task();
    rows.push_back(values_of(first));
    if (!folds || !first.job().has_task() || first.job().state() != Job::PENDING) continue;
    RangeSet<sched::JobId> tasks;
    for (--next; next != jobs.end() && next->job().task().first_job() == task.first_job() &&
                 next->reason() == first.reason();
         ++next) {
      tasks.insert(sched::JobId{next->job().task().index()});
    }
    if (tasks.size() == 1) continue;
    rows.back()["task"] =
        tasks.to_string() + (task.throttle() > 0 ? fmt::format("%{}", task.throttle()) : "");
    rows.back()["label"] = fmt::format("{}_[{}]", task.first_job(), rows.back()["task"]);
  }
  return rows;
}

// Those that run. What a step has no fact for is its job's.
std::vector<FieldValues> rows_of_steps(std::span<const Entry> jobs) {
  std::vector<FieldValues> rows;
  for (const Entry& entry : jobs) {
    if (entry.job().state() != Job::RUNNING || entry.component().offset() > 0) continue;
    const auto add = [&](const proto::JobStep& step, const std::string& name) {
      rows.emplace_back(values_of_step(entry, step, name)).merge(values_of(entry));
    };
    for (const auto& step : entry.job().steps()) add(step, std::to_string(step.number()));
    if (entry.job().is_batch()) add(batch_step_of(entry.job()), "batch");
  }
  return rows;
}

Result<int> show_queue(QueryOptions& options, Words operands,
                       const spec::InvocationContext& caller) {
  // "-j 17" and "-j17" both name a job.
  if (options.text("jobs") == "" && operands.size() == 1) {
    options.set("jobs", operands.front());
  } else if (!operands.empty()) {
    options.fail(fmt::format("unexpected {}. Name jobs with --jobs", quote(operands.front())));
  }
  const auto columns = squeue_columns(options);
  if (const auto status = options.exit_early()) return *status;

  proto::JobSelection selection;
  for (const std::string& name : options.list("jobs")) selection.add_jobs(name);
  selection.set_skips_unknown(selection.jobs_size() > 1);
  const bool shows_ended = options.has("states");
  const std::string states = lowercase(options.text("states").value_or(""));
  selection.set_all(selection.jobs().empty() && shows_ended && states != "r" && states != "pd" &&
                    states != "running" && states != "pending");
  const auto listing = fetch_jobs(selection, caller);
  if (!listing) return fail(listing.error());
  std::vector<Entry> jobs(listing->jobs().begin(), listing->jobs().end());
  std::erase_if(jobs, [&](const Entry& entry) {
    return options.has("start") ? entry.job().state() != Job::PENDING
                                : entry.job().state() == Job::ENDED && !shows_ended;
  });
  filter_jobs(options, jobs);

  std::vector<FieldValues> rows =
      options.has("steps") ? rows_of_steps(jobs) : rows_of_jobs(jobs, !options.has("array"));
  if (const Status sorted = sort_rows(rows, options.text("sort").value_or("P,t,-p"), "squeue");
      !sorted)
    options.refuse("sort", sorted.error().message);
  if (const auto status = options.exit_early()) return *status;
  return print(date_line(options) + draw_rows(*columns, rows, !options.has("noheader")));
}

}  // namespace

int squeue(Words arguments, const spec::InvocationContext& caller) {
  QueryOptions options(squeue_table);
  options.add_variables(caller.environment);
  const auto operands = options.add_mixed_words(arguments);
  return status_or_report(show_queue(options, operands, caller));
}

}  // namespace ramify::cmd::slurm
