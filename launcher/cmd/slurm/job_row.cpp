#include "launcher/cmd/slurm/job_row.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "base/ids.h"
#include "base/range_set.h"
#include "base/size.h"
#include "base/text.h"
#include "launcher/controller/job_start.h"
#include "launcher/controller/submission.h"

namespace ramify::cmd::slurm {
namespace {

std::string path_of(const JobRow& row, const std::string& pattern) {
  if (pattern.empty()) return "";
  const std::filesystem::path directory = row.metadata().directory();
  if (!row.expands_patterns) return directory / pattern;
  const proto::Job task = client::tasks_of(row.job(), row.offset);
  return directory / spec::expand_pattern(pattern, controller::pattern_fields_of(task));
}

// The fields that a user can change in one task of an array.
auto changeable_fields(const proto::Job& task) {
  return std::tuple(task.name(), task.partition(), task.time_limit_ms(), task.priority(),
                    task.request().SerializeAsString(), task.metadata().SerializeAsString());
}

bool shares_row(const Entry& first, const Entry& other) {
  const proto::Job& job = other.job();
  return job.has_task() && job.state() == proto::Job::PENDING &&
         job.task().first_job() == first.job().task().first_job() &&
         other.reason() == first.reason() &&
         changeable_fields(job) == changeable_fields(first.job());
}

}  // namespace

std::string JobRow::label() const {
  if (!folded_tasks.empty())
    return fmt::format("{}_[{}]", job().task().first_job(), task_indexes());
  if (het_job_id() != 0) return fmt::format("{}+{}", het_job_id(), entry->component().offset());
  return job().has_task() ? fmt::format("{}_{}", job().task().first_job(), task_index())
                          : client::label_of(job());
}

std::string JobRow::step_label() const { return fmt::format("{}.{}", label(), step.value().id); }

std::string JobRow::task_indexes() const {
  if (!folded_tasks.empty()) return format_task_indexes(folded_tasks, job().task().throttle());
  return job().has_task() ? std::to_string(task_index()) : "";
}

std::uint32_t JobRow::het_job_id() const {
  return entry->has_component() ? job().id() - entry->component().offset() : 0;
}

std::string JobRow::het_job_ids() const {
  if (het_job_id() == 0) return "";
  return fmt::format("{}-{}", het_job_id(), het_job_id() + entry->component().count() - 1);
}

std::string JobRow::batch_host() const {
  return job().nodes().empty() ? "" : job().nodes(0).name();
}

std::string JobRow::submit_host() const {
  return job().submitter().substr(job().submitter().rfind('@') + 1);
}

std::string JobRow::dependency() const {
  std::vector<std::string> items;
  const proto::Job task = client::tasks_of(job(), offset);
  for (const proto::Dependency& each : task.dependencies()) {
    const bool is_on_array = each.end_job() > each.first_job() + 1;
    items.push_back(fmt::format("{}{}(unfulfilled)", controller::format_dependency(each),
                                is_on_array ? "_*" : ""));
  }
  return join(items, job().needs_one_dependency() ? "?" : ",");
}

std::int32_t JobRow::priority() const { return job().held() ? 0 : std::max(job().priority(), 1); }

std::string JobRow::oversubscribe() const {
  if (request().exclusive()) return "NO";
  const bool shares = !job().nodes().empty() && job().nodes(0).resources().shares_cpus();
  return shares || request().shares() ? "YES" : "OK";
}

std::int64_t JobRow::start_time() const {
  if (!is_pending()) return job().started() != 0 ? job().started() : job().ended();
  if (entry->reason() == "begin_time") return job().not_before();
  return entry->expected_start();
}

std::int64_t JobRow::end_time() const {
  if (job().ended() != 0) return job().ended();
  if (job().deadline() != 0) return job().deadline();
  const std::int64_t from = is_pending() ? start_time() : client::store_time(now);
  const sched::TimeLimit left = time_left();
  return from != 0 && left ? from + left->count() : 0;
}

std::int64_t JobRow::last_evaluation() const {
  return is_pending() ? client::store_time(now) : start_time();
}

std::chrono::seconds JobRow::run_time_before_suspension() const {
  if (job().suspend_time() == 0) return {};
  const Duration elapsed(job().suspend_time() - job().started());
  return std::chrono::floor<std::chrono::seconds>(elapsed - Duration(job().suspended_ms()));
}

sched::TimeLimit JobRow::time_limit() const {
  return job().time_limit_ms() > 0 ? sched::TimeLimit(job().time_limit_ms()) : std::nullopt;
}

sched::TimeLimit JobRow::time_left() const {
  const sched::TimeLimit limit = time_limit();
  return limit ? sched::TimeLimit(std::max(*limit - run_time(), Duration())) : std::nullopt;
}

std::uint32_t JobRow::cpus_per_task() const { return std::max(request().cpus_per_rank(), 1U); }

std::uint32_t JobRow::min_cpus() const {
  return std::max(cpus_per_task() * std::max(request().ranks_per_node(), 1U), request().min_cpus());
}

std::uint64_t JobRow::min_memory() const {
  return request().memory_per_node() + request().memory_per_cpu() + request().memory_per_gpu();
}

std::string JobRow::memory_per_tres() const {
  const std::uint64_t bytes = request().memory_per_gpu();
  return bytes > 0 ? fmt::format("gres/gpu:{}", bytes / mebibyte) : "";
}

std::string JobRow::tres_per_node() const {
  std::vector<std::string> items;
  const auto add_gpus = [&](const std::string& type, std::uint64_t count) {
    if (count > 0)
      items.push_back(fmt::format("gres/gpu{}{}:{}", type.empty() ? "" : ":", type, count));
  };
  if (request().typed_gpus().empty()) add_gpus(request().gpu_type(), request().gpus_per_node());
  for (const auto& gpus : request().typed_gpus()) add_gpus(gpus.name(), gpus.amount());
  for (const auto& gres : request().gres())
    items.push_back(fmt::format("gres/{}:{}", gres.name(), gres.amount()));
  return join(items, ",");
}

std::string JobRow::tres_per_task() const {
  std::vector<std::string> items;
  if (cpus_per_task() > 1) items.push_back(fmt::format("cpu={}", cpus_per_task()));
  if (request().gpus_per_rank() > 0)
    items.push_back(fmt::format("gres/gpu={}", request().gpus_per_rank()));
  return join(items, ",");
}

std::string JobRow::input_path() const {
  return job().is_batch() && metadata().input().empty() ? "/dev/null"
                                                        : path_of(*this, metadata().input());
}
std::string JobRow::output_path() const { return path_of(*this, metadata().output()); }
std::string JobRow::error_path() const { return path_of(*this, metadata().errors()); }

std::vector<JobRow> rows_of_jobs(std::span<const Entry> jobs, bool folds, sched::Time now) {
  std::vector<JobRow> rows;
  for (const Entry& entry : jobs) {
    const client::IndexRange indexes = client::indexes_of(entry.job());
    if (!folds) {
      for (std::uint32_t offset = 0; offset < indexes.count; ++offset)
        rows.push_back({&entry, now, offset});
    } else if (!rows.empty() && rows.back().is_pending() && shares_row(*rows.back().entry, entry)) {
      JobRow& row = rows.back();
      if (row.folded_tasks.empty()) row.folded_tasks.add({row.task_index()});
      row.folded_tasks.add(indexes);
    } else {
      rows.push_back({&entry, now});
      if (indexes.count > 1) rows.back().folded_tasks.add(indexes);
    }
  }
  return rows;
}

std::vector<JobRow> rows_of_steps(std::span<const Entry> jobs, std::span<const std::string> names,
                                  sched::Time now) {
  std::set<std::string> wanted;
  // The controller has listed only those of the array's tasks that are in the brackets.
  for (const std::string& name : names) wanted.insert(name.substr(0, name.find("_[")));
  std::vector<JobRow> rows;
  for (const Entry& entry : jobs) {
    const proto::Job& job = entry.job();
    if (job.state() != proto::Job::RUNNING || entry.component().offset() > 0) continue;
    const auto add = [&](const std::string& id, const proto::JobStep& step) {
      const auto names_step = [&](const std::string& job_id) {
        return wanted.contains(job_id) || wanted.contains(fmt::format("{}.{}", job_id, id));
      };
      if (wanted.empty() || std::ranges::any_of(ids_of(entry), names_step))
        rows.push_back({.entry = &entry, .now = now, .step = JobRow::Step{id, step}});
    };
    for (const proto::JobStep& step : job.steps()) add(std::to_string(step.number()), step);
    if (job.is_batch()) add("batch", batch_step_of(job));
  }
  return rows;
}

std::vector<std::string> ids_of(const Entry& entry) {
  const JobRow row{&entry};
  std::set<std::string> ids{std::to_string(entry.job().id()), row.label()};
  if (entry.job().has_task()) ids.insert(std::to_string(entry.job().task().first_job()));
  if (row.het_job_id() != 0) ids.insert(std::to_string(row.het_job_id()));
  return {ids.begin(), ids.end()};
}

std::string format_held_gpus(const proto::NodeAllocation& node) {
  const auto gpus = load_ranges<GpuIndex>(node.resources().gpus());
  return gpus.empty() ? "" : fmt::format("gpu:{}(IDX:{})", gpus.size(), gpus.to_string());
}

}  // namespace ramify::cmd::slurm
