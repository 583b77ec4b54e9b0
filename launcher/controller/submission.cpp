#include "launcher/controller/submission.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace ramify::controller {
namespace {

// Removes the separator and the number after it from `text`, if they are there.
std::optional<std::uint32_t> take_suffix(std::string_view& text, char separator,
                                         std::uint32_t otherwise) {
  const std::size_t at = text.find(separator);
  if (at == npos) return otherwise;
  return parse_number<std::uint32_t>(trim(std::exchange(text, text.substr(0, at)).substr(at + 1)));
}

}  // namespace

Result<ArraySpec> parse_array(std::string_view text) {
  const Error malformed{
      fmt::format("{} is not a list such as 0-15, 1,3,8-20:4 or 1-100%5", quote(text))};
  std::string bare(text);
  std::erase_if(bare, [](char c) { return c == '[' || c == ']'; });
  text = bare;
  const auto throttle = take_suffix(text, '%', 0);
  if (!throttle) return fail(malformed);

  std::set<std::uint32_t> indexes;
  std::size_t named = 0;
  for (std::string_view range : split(text, ',')) {
    const auto stride = take_suffix(range, ':', 1);
    const auto first = parse_number<std::uint32_t>(trim(range.substr(0, range.find('-'))));
    const auto last = take_suffix(range, '-', first.value_or(0));
    if (!first || last < first || stride < 1U) return fail(malformed);
    named += std::size_t{1} + (*last - *first) / *stride;
    if (named > max_array_tasks) return fail("an array has at most {} tasks", max_array_tasks);
    for (std::uint64_t index = *first; index <= *last; index += *stride)
      indexes.insert(static_cast<std::uint32_t>(index));
  }
  return ArraySpec{{indexes.begin(), indexes.end()}, *throttle};
}

Result<DependencySpec> parse_dependencies(std::string_view text) {
  DependencySpec all{.one_is_enough = text.find('?') != npos};
  if (all.one_is_enough && text.find(',') != npos)
    return fail("--dependency: use ',' for all of them or '?' for any, but not both");
  for (const std::string_view entry : words(text, ",? ")) {
    std::vector<std::string_view> fields = split(entry, ':');
    if (fields.size() == 1 && digits.find(entry.front()) != npos)
      fields.insert(fields.begin(), "afterany");
    const auto* kind = std::ranges::find(dependency_kinds, lowercase(fields.front()));
    if (kind == dependency_kinds.end() || (*kind == "singleton") != (fields.size() == 1)) {
      return fail(
          "--dependency: {} is none of after:JOB, afterok:JOB, afterany:JOB, afternotok:JOB, "
          "aftercorr:JOB and singleton",
          quote(entry));
    }
    if (*kind == "singleton") fields.emplace_back();
    for (const std::string_view name : std::span(fields).subspan(1)) {
      if (*kind == "after" && name.find('+') != npos)
        return fail("--dependency: {} has a delay, which cannot be kept. Use --begin", quote(name));
      Dependency& dependency = all.list.emplace_back();
      dependency.set_kind(static_cast<Dependency::Kind>(kind - dependency_kinds.begin()));
      dependency.set_name(std::string(name));
    }
    if (all.list.size() > max_dependencies)
      return fail("--dependency: a job has at most {} dependencies", max_dependencies);
  }
  return all;
}

// As in Slurm, a task whose index the other array lacks waits for the whole of that array.
void DependencySpec::apply_to(proto::Job& job) const {
  job.set_needs_one_dependency(one_is_enough);
  job.clear_dependencies();
  for (const Dependency& each : list) {
    const bool is_by_task = each.kind() == Dependency::AFTER_SAME_TASK && job.has_task();
    const auto on_task =
        is_by_task ? on_tasks.find({each.name(), job.task().index()}) : on_tasks.end();
    *job.add_dependencies() = on_task == on_tasks.end() ? each : on_task->second;
  }
}

std::string format_dependency(const Dependency& dependency) {
  return fmt::format("{}{}{}", dependency_kinds.at(dependency.kind()),
                     dependency.name().empty() ? "" : ":", dependency.name());
}

}  // namespace ramify::controller
