#include <algorithm>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/host_list.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/job_filter.h"
#include "launcher/cmd/slurm/job_json.h"

namespace ramify::cmd::slurm {
namespace {

std::string_view default_queue_format(const QueryOptions& options) {
  if (options.has("steps")) return "%.15i %.8j %.9P %.8u %.9M %N";
  if (options.has("start")) return "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R";
  if (options.has("only-job-state")) return "%.18i %.2t";
  return options.has("long") ? "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
                             : "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R";
}

std::string_view default_queue_order(const QueryOptions& options) {
  if (options.has("steps")) return "P,i";
  return options.has("start") ? "S" : "P,t,-p";
}

std::string list_job_states() {
  std::string text;
  for (const JobStateName& state : job_state_names) text += lowercase(state.name) + '\n';
  return text;
}

// The value of -j or -s is optional, so in "-j 17" the list is an operand.
Strings read_named_jobs(Query& query) {
  QueryOptions& options = query.options;
  Strings lists = query.operands;
  if (lists.size() > options.all("jobs").size() + options.all("steps").size())
    options.fail(fmt::format("unexpected {}. Name jobs with --jobs", quote(lists.back())));
  lists.push_back(options.text_or("jobs"));
  lists.push_back(options.text_or("steps"));
  std::erase(lists, "");
  proto::JobSelection named;
  name_jobs(named, lists);
  for (const std::string& name : named.jobs()) {
    if (name.find_first_of(digits) != 0)
      options.fail(fmt::format("Invalid job id: {}. Write it like 17 or 17_3", quote(name)));
  }
  return {named.jobs().begin(), named.jobs().end()};
}

proto::JobSelection queue_selection(const QueryOptions& options, const Strings& names,
                                    bool wants_ended_jobs) {
  proto::JobSelection selection;
  for (const std::string& name : names) selection.add_jobs(name.substr(0, name.find('.')));
  // As in Slurm, an unknown id is an error only if it is the one id. AiiDA names it twice for that.
  selection.set_skips_unknown(names.size() > 1 || options.has("steps") ||
                              options.has("only-job-state"));
  selection.set_all(names.empty() && wants_ended_jobs);
  selection.set_only_recent(true);
  return selection;
}

Status check_filtered_nodes(Query& query) {
  const auto names = query.options.read("nodelist", expand_hosts);
  if (!names) return {};
  const auto listing = query.list_nodes();
  if (!listing) return fail(listing.error());
  std::set<std::string> known;
  for (const auto& node : listing->nodes()) known.insert(node.name());
  for (const std::string& name : *names) {
    if (!known.contains(name))
      return fail("Invalid node name {}. sinfo lists the nodes", printable(name));
  }
  return {};
}

Result<int> print_queue(Query& query, const Strings& names, const JobFilter& filter,
                        const TableLayout& layout) {
  const QueryOptions& options = query.options;
  const bool lists_states = options.has("only-job-state") && options.has("json");
  const bool shows_ended = filter.wants_ended_jobs() || lists_states;
  if (const Status checked = check_filtered_nodes(query); !checked) return fail(checked.error());
  auto jobs = query.list_jobs(queue_selection(options, names, shows_ended));
  if (!jobs) return fail(jobs.error());
  const bool wants_pending =
      options.has("start") && !options.has("states") && !options.has("steps");
  std::erase_if(*jobs, [&](const Entry& entry) {
    const proto::Job::State state = entry.job().state();
    return !filter.matches(entry.job()) || (state == proto::Job::ENDED && !shows_ended) ||
           (state != proto::Job::PENDING && wants_pending);
  });

  const sched::Time now = client::wall_clock();
  if (options.has("steps")) {
    const std::vector<JobRow> rows = rows_of_steps(*jobs, names, now);
    if (options.has("json")) return print_json(steps_json(rows, now), "squeue");
    return print(draw_table(layout, step_fields(), rows));
  }
  std::vector<JobRow> rows = rows_of_jobs(*jobs, !options.has("array") && !lists_states, now);
  if (options.has("json"))
    return print_json(lists_states ? job_states_json(rows) : jobs_json(rows, now), "squeue");
  for (JobRow& row : rows) {
    row.expands_patterns = options.has("expand-patterns");
    row.converts_units = !options.has("noconvert");
  }
  return print(draw_table(layout, job_fields(), rows));
}

}  // namespace

Result<int> squeue(Query& query) {
  QueryOptions& options = query.options;
  const FieldNames fields = names_of(options.has("steps") ? step_fields() : job_fields());
  if (const auto status = query.print_lists(fields, list_job_states())) return *status;
  if (options.has("long") || options.has("start") || options.has("steps"))
    options.erase_inherited({"format", "Format"});
  const Strings names = read_named_jobs(query);
  const JobFilter filter(options, JobFilter::Case::ignored);
  const TableLayout layout =
      query.read_layout(fields, default_queue_format(options), default_queue_order(options));
  return query.repeat([&] { return print_queue(query, names, filter, layout); });
}

}  // namespace ramify::cmd::slurm
