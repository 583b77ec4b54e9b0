#include "base/range_set.h"
#include "launcher/cmd/slurm/commands.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Job;

std::string default_queue_format(const QueryOptions& options) {
  if (options.has("start")) return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
  if (options.has("steps")) return "%.15i %.8j %.9P %.8u %.9M %N";
  return options.has("long") ? "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
                             : "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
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

// Lists the steps that run. A field that a step lacks has its job's value.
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

}  // namespace

Result<int> squeue(Query& query) {
  QueryOptions& options = query.options;
  const Words operands = query.operands;
  // "-j 17" and "-j17" both name a job.
  const bool operand_is_job = options.text("jobs") == "" && operands.size() == 1;
  if (!operands.empty() && !operand_is_job)
    options.fail(fmt::format("unexpected {}. Name jobs with --jobs", quote(operands.front())));
  if (!options.overrides("Format", "format") &&
      (options.overrides("long", "format") || options.overrides("start", "format")))
    options.erase({"format", "Format"});
  const Columns columns = query.read_columns("squeue", default_queue_format(options));
  if (const auto status = options.exit_early()) return *status;

  proto::JobSelection selection;
  const std::string names = operand_is_job ? operands.front() : options.text_or("jobs");
  for (const std::string_view name : words(names, ",")) selection.add_jobs(std::string(name));
  selection.set_skips_unknown(selection.jobs_size() > 1);
  const bool shows_ended = options.has("states");
  const std::string states = lowercase(options.text_or("states"));
  selection.set_all(selection.jobs().empty() && shows_ended && states != "r" && states != "pd" &&
                    states != "running" && states != "pending");
  auto jobs = query.list_jobs(selection);
  if (!jobs) return fail(jobs.error());
  std::erase_if(*jobs, [&](const Entry& entry) {
    return options.has("start") ? entry.job().state() != Job::PENDING
                                : entry.job().state() == Job::ENDED && !shows_ended;
  });
  return query.print_rows(
      "squeue", columns,
      options.has("steps") ? rows_of_steps(*jobs) : rows_of_jobs(*jobs, !options.has("array")),
      "P,t,-p");
}

}  // namespace ramify::cmd::slurm
