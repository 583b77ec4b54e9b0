#include "launcher/controller/submission.h"

#include <algorithm>
#include <queue>
#include <utility>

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

// The ranges may come in any order, and may overlap.
Result<client::TaskIndexes> unite(std::vector<client::IndexRange> ranges) {
  const auto is_later = [](const auto& one, const auto& other) { return one.first > other.first; };
  std::priority_queue lowest(is_later, std::move(ranges));
  client::TaskIndexes all;
  while (!lowest.empty()) {
    client::IndexRange range = lowest.top();
    lowest.pop();
    const std::uint32_t repeated = all.empty() ? 0 : range.count_up_to(all.back());
    if (repeated > 0) {
      range.take(repeated);
    } else {
      const bool goes_whole = lowest.empty() || range.stride == 1;
      all.add(range.take(goes_whole ? range.count : range.count_up_to(lowest.top().first)));
    }
    if (range.count > 0) lowest.push(range);
    if (all.ranges().size() > max_task_ranges)
      return fail("the indexes may form at most {} evenly rising ranges", max_task_ranges);
  }
  return all;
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

  std::vector<client::IndexRange> ranges;
  std::size_t named = 0;
  for (std::string_view range : split(text, ',')) {
    const auto stride = take_suffix(range, ':', 1);
    const auto first = parse_number<std::uint32_t>(trim(range.substr(0, range.find('-'))));
    const auto last = take_suffix(range, '-', first.value_or(0));
    if (!first || last < first || stride < 1U) return fail(malformed);
    named += std::size_t{1} + (*last - *first) / *stride;
    if (named > max_array_tasks) return fail("an array has at most {} tasks", max_array_tasks);
    ranges.push_back({*first, (*last - *first) / *stride + 1, *stride});
  }
  return unite(std::move(ranges)).map([&](client::TaskIndexes indexes) {
    return ArraySpec{std::move(indexes), *throttle};
  });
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

Result<std::vector<client::IndexRange>> DependencySpec::divide(
    const client::TaskIndexes& tasks) const {
  std::vector<client::IndexRange> parts;
  for (client::IndexRange rest : tasks.ranges()) {
    while (rest.count > 0) {
      std::uint32_t count = rest.count;
      for (const auto& [name, other] : arrays) count = std::min(count, other.match(rest).count);
      parts.push_back(rest.take(count));
      if (parts.size() <= max_task_ranges) continue;
      return fail(
          "--dependency: aftercorr would divide the array into over {} ranges of tasks. Give both "
          "arrays the same indexes",
          max_task_ranges);
    }
  }
  return parts;
}

// As in Slurm, a task whose index the other array lacks waits for the whole of that array.
void DependencySpec::apply_to(proto::Job& job) const {
  job.set_needs_one_dependency(one_is_enough);
  job.mutable_dependencies()->Assign(list.begin(), list.end());
  for (Dependency& each : *job.mutable_dependencies()) {
    const auto other = arrays.find(each.name());
    if (each.kind() != Dependency::AFTER_SAME_TASK || !job.has_task() || other == arrays.end())
      continue;
    const auto [count, position, step] = other->second.match(client::indexes_of(job));
    if (!position) continue;
    each.set_name(fmt::format("{}_{}", each.name(), job.task().index()));
    each.set_first_job(each.first_job() + *position);
    each.set_end_job(each.first_job() + (count - 1) * step + 1);
    each.set_id_stride(step);
  }
}

std::string format_dependency(const Dependency& dependency) {
  return fmt::format("{}{}{}", dependency_kinds.at(dependency.kind()),
                     dependency.name().empty() ? "" : ":", dependency.name());
}

}  // namespace ramify::controller
