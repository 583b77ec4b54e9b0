#include "launcher/cmd/slurm/multi_prog.h"

namespace ramify::cmd::slurm {
namespace {

// Single quotes and backslashes keep spaces, %t and %o as they are.
std::vector<std::string> words_for(std::string_view text, std::uint32_t task,
                                   std::uint32_t offset) {
  std::vector<std::string> command;
  bool is_quoted = false;
  bool is_between = true;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!is_quoted && whitespace.find(text[i]) != npos) {
      is_between = true;
      continue;
    }
    if (std::exchange(is_between, false)) command.emplace_back();
    const std::string_view pair = is_quoted ? "" : text.substr(i, 2);
    if (text[i] == '\'') {
      is_quoted = !is_quoted;
    } else if (pair == "%t" || pair == "%o") {
      command.back() += std::to_string(text[++i] == 't' ? task : offset);
    } else {
      if (pair.size() == 2 && text[i] == '\\') ++i;
      command.back() += text[i];
    }
  }
  return command;
}

}  // namespace

Result<std::vector<Range>> parse_ranges(std::string_view text, std::uint32_t limit) {
  std::vector<Range> ranges;
  for (const std::string_view range : split(text, ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_number<std::uint32_t>(ends.front());
    const auto last = parse_number<std::uint32_t>(ends.back());
    if (!first || last < first || *last >= limit || ends.size() > 2)
      return fail("{} is not a list such as 0,2-3, of numbers below {}", quote(text), limit);
    ranges.push_back({*first, *last + 1});
  }
  return ranges;
}

Result<MultiProg> MultiProg::parse(std::string_view text, std::string name) {
  const auto lines = split_lines(text);
  if (!lines) return fail("{}: {}", name, lines.error().message);
  MultiProg file;
  for (std::size_t i = 0; i < lines->size(); ++i) {
    std::string line(trim((*lines)[i]));
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t number = i + 1;
    while (line.ends_with('\\') && i + 1 < lines->size())
      line.replace(line.size() - 1, 1, (*lines)[++i]);
    const std::size_t space = line.find_first_of(whitespace);
    if (space == npos) return fail("{}:{}: write the tasks, and then their program", name, number);
    const std::string list = line.substr(0, space);
    auto tasks = list == "*" ? std::vector<Range>() : parse_ranges(list, max_ranks);
    if (!tasks) return fail("{}:{}: {}", name, number, tasks.error().message);
    file.lines_.push_back({number, std::move(*tasks), line.substr(space)});
  }
  file.name_ = std::move(name);
  return file;
}

std::uint32_t MultiProg::task_count() const {
  std::uint32_t count = 0;
  for (const Line& line : lines_) {
    for (const Range range : line.tasks) count = std::max(count, range.end);
  }
  return count;
}

Result<std::vector<spec::Program>> MultiProg::programs(std::uint32_t tasks,
                                                       const spec::Program& typed) const {
  std::vector<std::pair<const Line*, std::uint32_t>> owners(tasks);  // With the task's offset.
  for (const Line& line : lines_) {
    std::uint32_t offset = 0;
    for (const Range range : line.tasks.empty() ? std::vector{Range{0, tasks}} : line.tasks) {
      if (range.end > tasks)
        return fail("{}:{}: there is no task {} among {}", name_, line.number, range.end - 1,
                    count_of(tasks, "task"));
      for (std::uint32_t task = range.first; task < range.end; ++task, ++offset) {
        if (!owners[task].first) {
          owners[task] = {&line, offset};
        } else if (!line.tasks.empty()) {
          return fail("{}:{}: task {} has a program already, from line {}", name_, line.number,
                      task, owners[task].first->number);
        }
      }
    }
  }

  std::vector<spec::Program> all;
  for (std::uint32_t task = 0; task < tasks; ++task) {
    const auto [line, offset] = owners[task];
    if (!line)
      return fail("{} gives task {} no program. Add a line for it, or one for *", name_, task);
    std::vector<std::string> command = words_for(line->command, task, offset);
    command.insert(command.end(), typed.command.begin() + 1, typed.command.end());
    if (all.empty() || all.back().command != command) {
      all.emplace_back(typed).command = std::move(command);
      all.back().ranks = 0;
    }
    ++*all.back().ranks;
  }
  return all;
}

}  // namespace ramify::cmd::slurm
