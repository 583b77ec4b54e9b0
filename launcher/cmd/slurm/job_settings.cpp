#include <fmt/format.h>

#include <algorithm>

#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::slurm {
namespace {

// Returns what follows `name` and a separator, if the item is about that resource.
std::optional<std::string> after_resource(std::string_view item, std::string_view name) {
  if (item.starts_with("gres/") || item.starts_with("gres:")) item.remove_prefix(5);
  const std::size_t end = item.find_first_of(":=");
  if (lowercase(item.substr(0, end)) != name) return std::nullopt;
  return std::string(end == npos ? "1" : item.substr(end + 1));
}

std::optional<JobSetting> read_gpu_bind(JobOptions& options) {
  std::optional<JobSetting> binding = options.setting("gpu-bind");
  const std::string text = options.text_or("tres-bind");
  // Slurm derives such a binding from an option of the job, which the step's option overrides.
  const auto is_overridden = [&](std::string_view method, JobOption option) {
    return options.is_inherited("tres-bind") && text.find(method) != npos &&
           options.is_explicit(option);
  };
  if (is_overridden("per_task", "gpus-per-task") || is_overridden("per_task", "tres-per-task") ||
      is_overridden("single", "ntasks-per-gpu"))
    return binding;
  for (const std::string_view item : words(text, "+")) {
    auto method = after_resource(item, "gpu");
    for (const std::string_view kind : {"map:", "mask:"}) {
      if (const std::size_t at = method ? method->find(kind) : npos; at != npos)
        method->insert(at + kind.size() - 1, "_gpu");
    }
    if (method && !options.overrides("gpu-bind", "tres-bind")) {
      binding = JobSetting{"tres-bind", *method};
    } else if (!method && options.is_explicit("tres-bind") && !item.ends_with(":none")) {
      options.refuse("tres-bind", quote(item) +
                                      " cannot be obeyed, since Ramify binds only gres/gpu. Leave "
                                      "it out, and each task sees all that its step has");
    }
  }
  return binding;
}

std::optional<JobSetting> read_per_task(JobOptions& options, JobOption option,
                                        const std::string& from_tres) {
  if (from_tres.empty() || options.overrides(option, "tres-per-task"))
    return options.setting(option);
  if (!options.overrides("tres-per-task", option))
    options.refuse("tres-per-task", fmt::format("it repeats --{}. Give only one", option.name()));
  return JobSetting{"tres-per-task", from_tres};
}

}  // namespace

TresPerTask TresPerTask::parse(std::string_view text) {
  TresPerTask tres;
  for (const std::string_view item : words(text, ",")) {
    if (const auto cpus = after_resource(item, "cpu")) {
      tres.cpus = *cpus;
    } else if (const auto gpus = after_resource(item, "gpu")) {
      tres.gpus = *gpus;
      std::ranges::replace(tres.gpus, '=', ':');
    } else {
      tres.others.append(tres.others.empty() ? "" : ",").append(item);
    }
  }
  return tres;
}

JobSettings read_settings(JobOptions& options) {
  const TresPerTask tres = TresPerTask::parse(options.text_or("tres-per-task"));
  return {.tasks = options.setting("ntasks"),
          .cpus_per_task = read_per_task(options, "cpus-per-task", tres.cpus),
          .gpus_per_task = read_per_task(options, "gpus-per-task", tres.gpus),
          .gpu_bind = read_gpu_bind(options),
          .nodefile = options.overrides("nodefile", "nodelist") ? options.setting("nodefile")
                                                                : std::nullopt,
          .distribution = options.setting("distribution"),
          .other_tres = tres.others};
}

void refuse_other_tres(const JobSettings& settings, JobOptions& options) {
  for (const std::string_view item : words(settings.other_tres, ",")) {
    if (item.starts_with("license")) continue;  // They are not counted, as with --licenses.
    options.refuse("tres-per-task", quote(item) +
                                        " is neither cpu nor gres/gpu. Ask for other resources by "
                                        "the node, with --gres");
  }
}

}  // namespace ramify::cmd::slurm
