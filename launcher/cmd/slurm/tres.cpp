#include "launcher/cmd/slurm/tres.h"

#include <fmt/format.h>

#include <algorithm>

namespace ramify::cmd::slurm {
namespace {

// What follows `name` and a separator, if the item is about that resource.
std::optional<std::string> after_resource(std::string_view item, std::string_view name) {
  if (item.starts_with("gres/") || item.starts_with("gres:")) item.remove_prefix(5);
  const std::size_t end = item.find_first_of(":=");
  if (lowercase(item.substr(0, end)) != name) return std::nullopt;
  return std::string(end == npos ? "1" : item.substr(end + 1));
}

void read_tres_bind(JobOptions& options) {
  // Slurm derives such a binding from the job's own option, which the step's overrules.
  const auto is_overruled = [&](std::string_view method, JobOption option) {
    return options.text("tres-bind").value_or("").find(method) != npos &&
           options.is_explicit(option);
  };
  if (is_overruled("per_task", "gpus-per-task") || is_overruled("per_task", "tres-per-task") ||
      is_overruled("single", "ntasks-per-gpu"))
    options.erase_inherited({"tres-bind"});
  const std::string text = options.text("tres-bind").value_or("");
  for (const std::string_view item : words(text, "+")) {
    auto method = after_resource(item, "gpu");
    for (const std::string_view kind : {"map:", "mask:"}) {
      if (const std::size_t at = method ? method->find(kind) : npos; at != npos)
        method->insert(at + kind.size() - 1, "_gpu");
    }
    if (method && !options.overrides("gpu-bind", "tres-bind")) {
      options.set("gpu-bind", *method, options.spelling("tres-bind"));
    } else if (!method && options.is_explicit("tres-bind") && !item.ends_with(":none")) {
      options.refuse("tres-bind", quote(item) +
                                      " cannot be obeyed, since Ramify binds only gres/gpu. Leave "
                                      "it out, and each task sees all that its step has");
    }
  }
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

std::string read_tres(JobOptions& options) {
  read_tres_bind(options);
  const TresPerTask tres = TresPerTask::parse(options.text("tres-per-task").value_or(""));
  for (const auto& [option, count] : {std::pair{JobOption("cpus-per-task"), tres.cpus},
                                      std::pair{JobOption("gpus-per-task"), tres.gpus}}) {
    if (count.empty() || options.overrides(option, "tres-per-task")) continue;
    if (options.has(option) && !options.overrides("tres-per-task", option))
      options.refuse("tres-per-task", fmt::format("it repeats --{}. Give only one", option.name()));
    options.set(option, count, options.spelling("tres-per-task"));
  }
  return tres.others;
}

void refuse_other_tres(std::string_view others, JobOptions& options) {
  for (const std::string_view item : words(others, ",")) {
    if (item.starts_with("license")) continue;  // They are not counted, as with --licenses.
    options.refuse("tres-per-task", quote(item) +
                                        " is neither cpu nor gres/gpu. Ask for other resources by "
                                        "the node, with --gres");
  }
}

}  // namespace ramify::cmd::slurm
