#include "launcher/cmd/mpirun/command_line.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

#include "base/environment.h"
#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/mpirun/setting_sources.h"

namespace ramify::cmd::mpirun {
namespace {

void add_segments(MpirunLine& line, Words arguments, std::string_view location) {
  for (const Words piece : between_colons(arguments)) {
    MpirunOptions own(mpirun_table);
    const Words command = own.add_mpirun_words(piece, location);
    line.all.add_mpirun_words(piece, location);
    line.segments.push_back({std::move(own), {command.begin(), command.end()}});
  }
}

// `take` gets the words of each line that is not empty, and its location, such as "file:3: ".
Status for_each_line(const std::string& path,
                     const std::function<void(Words, const std::string&)>& take) {
  const auto lines = read_lines(path, 64 * mebibyte);
  if (!lines) return fail(lines.error());
  for (std::size_t number = 0; const std::string_view each : *lines) {
    const std::string location = fmt::format("{}:{}: ", path, ++number);
    if (trim(each).starts_with("//")) continue;  // A comment to Open MPI 4.
    const auto arguments = shell_words(each);
    if (!arguments) return fail("{}{}", location, arguments.error().message);
    if (!arguments->empty()) take(*arguments, location);
  }
  return {};
}

// Intel's launcher obeys its variables also when -genv sets them, and sizes domains by OpenMP's.
Strings launchers_variables(const MpirunLine& line, Words environment) {
  Strings variables(environment.begin(), environment.end());
  for (const auto& each : line.all.all("genv")) {
    const std::string entry = join(each.values, "=");
    if (entry.starts_with("I_MPI_") || entry.starts_with("OMP_"))
      set_variables(variables, std::array{entry});
  }
  // One pinning holds for all the programs, so -env can choose it only if there is one.
  if (line.segments.size() > 1) return variables;
  for (const auto& each : line.all.all("env")) {
    const std::string entry = join(each.values, "=");
    if (entry.starts_with("I_MPI_PIN") || entry.starts_with("OMP_"))
      set_variables(variables, std::array{entry});
  }
  return variables;
}

// Makes the options that otherwise hold for one program the defaults of all.
void share_first_options(MpirunLine& line) {
  for (const auto option : std::to_array<MpirunOption>(
           {"env", "envnone", "envlist", "envexcl", "pset", "set-cwd-to-session-dir"})) {
    for (const auto& each : line.first.all(option) | std::views::reverse) {
      for (Segment& segment : line.segments)
        segment.options.inherit(option, each.values, each.source);
    }
  }
}

}  // namespace

MpirunLine read_mpirun_line(Words arguments, Words environment, Dialect by_name,
                            const OptionTable& table, bool is_name_certain) {
  MpirunLine line{MpirunOptions(table), MpirunOptions(mpirun_table)};
  if (is_name_certain) line.certain_dialect = by_name;
  add_segments(line, arguments, "");
  line.first = line.segments.front().options;
  const auto lacks_program = [](const Segment& each) { return each.command.empty(); };
  if (std::ranges::all_of(line.segments, lacks_program) && !line.all.has("app") &&
      !line.all.has("configfile") && !line.all.has("noconf")) {
    if (const std::string file = find_hydra_file(environment); !file.empty())
      line.all.inherit("configfile", {file}, "Hydra's file of defaults");
  }
  for (const MpirunOption option : std::to_array<MpirunOption>({"app", "configfile"})) {
    if (!line.all.has(option)) continue;
    line.all.check(option, for_each_line(*line.all.text(option),
                                         std::bind_front(add_segments, std::ref(line))));
  }
  // A segment with options but no program applies to all the programs.
  const auto is_shared = [](const Segment& each) {
    return each.command.empty() && !each.options.has("np");
  };
  line.is_first_shared = is_shared(line.segments.front());
  std::erase_if(line.segments, is_shared);
  if (line.segments.empty() || std::ranges::any_of(line.segments, lacks_program))
    line.all.fail(
        fmt::format("no program was named. Try '{} -n 2 hostname', or --help", table.command));

  if (line.all.error()) return line;
  const Strings variables = launchers_variables(line, environment);
  apply_settings(line, read_setting_sources(line, variables, by_name), variables);
  if (line.is_first_shared) share_first_options(line);
  return line;
}

}  // namespace ramify::cmd::mpirun
