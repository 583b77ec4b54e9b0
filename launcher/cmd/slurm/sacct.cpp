#include "launcher/cmd/datetime.h"
#include "launcher/cmd/slurm/commands.h"

namespace ramify::cmd::slurm {
namespace {

using proto::JobStep;

void add_rows(const Entry& entry, bool with_steps, std::vector<FieldValues>& rows) {
  const proto::Job& job = entry.job();
  FieldValues& values = rows.emplace_back(values_of(entry, ""));
  values["tasks"] = "";
  if (job.nodes().empty()) values["nodes"] = "None assigned";
  if (!with_steps || job.nodes().empty() || entry.component().offset() > 0) return;
  if (job.is_batch()) rows.push_back(values_of_step(entry, batch_step_of(job), "batch"));
  std::map<std::uint32_t, const JobStep*> steps;
  for (const auto* some : {&entry.ended_steps(), &job.steps()}) {
    for (const JobStep& step : *some) steps[step.number()] = &step;
  }
  for (const auto& [number, step] : steps)
    rows.push_back(values_of_step(entry, *step, std::to_string(number)));
}

std::string draw_account(Columns columns, std::vector<FieldValues> rows,
                         const QueryOptions& options) {
  const bool is_parsable = options.has("parsable") || options.has("parsable2");
  std::string rule;
  for (Column& column : columns) {
    column.suffix = is_parsable ? options.text_or("delimiter", "|") : " ";
    if (is_parsable) column.width = 0;
    rule += std::string(column.width, '-') + ' ';
    for (FieldValues& row : rows) {
      std::string& value = row[column.field->value_key];
      if (column.width > 0 && value.size() > column.width)
        value.replace(column.width - 1, npos, "+");
    }
  }
  if (options.has("parsable2") && !columns.empty()) columns.back().suffix.clear();
  const std::string heading = draw_rows(columns, {}, true) + (is_parsable ? "" : rule + '\n');
  return (options.has("noheader") ? "" : heading) + draw_rows(columns, rows, false);
}

void filter_by_time(QueryOptions& options, std::vector<Entry>& jobs) {
  const sched::Time now = client::wall_clock();
  // A time without a date is today's.
  const auto parse = [now](std::string_view text) {
    const std::string today = client::format_time(now).substr(0, 11);
    const std::string word = lowercase(text);
    if (word == "today" || word == "midnight") return parse_datetime(today + "00:00", now);
    return parse_datetime(text.find(':') <= 2 ? today + std::string(text) : std::string(text), now);
  };
  const auto from = options.read("starttime", parse);
  const auto until = options.read("endtime", parse);
  std::erase_if(jobs, [&](const Entry& entry) {
    return client::load_time(entry.job().ended()) < from ||
           client::load_time(entry.job().submitted()) > until.value_or(sched::never);
  });
}

// sstat has other default columns, and shows only the jobs that run.
Result<int> show_account(Query& query, const std::string& names, bool is_sstat) {
  QueryOptions& options = query.options;
  const char* by_default = is_sstat ? "JobID,NTasks,NodeList,Elapsed"
                                    : "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
  QueryOptions::Setting format{"format", options.text_or("format", by_default)};
  if (options.has("brief")) format.text = "JobID,State,ExitCode";
  const auto columns =
      options.parse(format, [](std::string_view text) { return parse_field_list(text, "sacct"); });
  if (const auto status = options.exit_early()) return *status;

  proto::JobSelection selection;
  selection.set_with_steps(!options.has("allocations"));
  selection.set_skips_unknown(true);
  Strings steps;
  for (const std::string_view name : words(names, ",")) {
    selection.add_jobs(std::string(name.substr(0, name.find('.'))));
    if (name.find('.') != npos) steps.emplace_back(name);
  }
  selection.set_all(selection.jobs().empty());
  auto jobs = query.list_jobs(selection);
  if (!jobs) return fail(jobs.error());
  filter_by_time(options, *jobs);
  if (const auto status = options.exit_early()) return *status;

  std::vector<FieldValues> rows;
  for (const Entry& entry : *jobs) {
    if (!is_sstat || entry.job().state() == proto::Job::RUNNING)
      add_rows(entry, selection.with_steps(), rows);
  }
  if (std::cmp_equal(steps.size(), selection.jobs_size()) && !steps.empty()) {
    std::erase_if(rows, [&](const FieldValues& row) {
      return std::ranges::count(steps, row.at("label")) + std::ranges::count(steps, row.at("id")) ==
             0;
    });
  }
  return print(draw_account(*columns, std::move(rows), options));
}

}  // namespace

Result<int> sstat(Query& query) {
  query.options.erase_inherited({"format"});  // SACCT_FORMAT is for sacct alone.
  const auto names = query.operands.empty() ? query.options.text("jobs") : query.operands.back();
  if (!names) query.options.fail("name the job with --jobs");
  return show_account(query, names.value_or(""), true);
}

Result<int> sacct(Query& query) {
  for (const std::string& operand : query.operands)
    query.options.fail(fmt::format("unexpected {}. Name jobs with --jobs", quote(operand)));
  return show_account(query, query.options.text_or("jobs"), false);
}

}  // namespace ramify::cmd::slurm
