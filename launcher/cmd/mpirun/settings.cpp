// Parses files of settings, and decides which settings count.

#include "launcher/cmd/mpirun/settings.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <utility>

#include "base/environment.h"
#include "launcher/cmd/mpirun/parameters.h"

namespace ramify::cmd::mpirun {
namespace {

using OptionList = std::vector<MpirunOption>;

bool is_one_of(MpirunOption option, const OptionList& list) {
  return std::ranges::count(list, option) > 0;
}

bool has_one_of(const MpirunOptions& options, const OptionList& list) {
  return std::ranges::any_of(list, [&](MpirunOption each) { return options.has(each); });
}

OptionList options_naming_hosts() { return {"host", "hostfile", "default-hostfile"}; }

// Every occurrence of these counts, and not only the last.
bool accumulates(MpirunOption option) {
  return is_one_of(option, {"set-env", "env", "genv", "runtime-options"});
}

// A setting gives way if the line has one of these already. They include the option itself.
OptionList rivals_of(MpirunOption option) {
  const OptionList policies{"map-by", "bynode",     "byslot",  "bysocket",
                            "ppr",    "npersocket", "rankfile"};
  const OptionList counts{"npernode", "pernode", "ppn", "rr"};
  if (is_one_of(option, counts) || is_one_of(option, {"ppr", "npersocket", "rankfile"})) {
    OptionList both = policies;
    both.insert(both.end(), counts.begin(), counts.end());
    return both;
  }
  for (const OptionList& group :
       {policies, options_naming_hosts(), OptionList{"oversubscribe", "nooversubscribe"},
        OptionList{"bind-to", "bind-to-core", "bind-to-socket", "bind-to-none", "binding",
                   "cpu-bind"},
        OptionList{"genvall", "genvnone", "genvlist", "genvexcl"}}) {
    if (is_one_of(option, group)) return group;
  }
  return {option};
}

bool is_decided(const MpirunLine& line, MpirunOption option) {
  if (accumulates(option)) return false;
  // Relative hosts, such as +n1, refer to this file, so read_hosts decides when it is replaced.
  if (option == MpirunOption("default-hostfile")) return line.all.has(option);
  const OptionList rivals = rivals_of(option);
  if (!is_one_of(option, options_naming_hosts())) return has_one_of(line.all, rivals);
  // Default hosts serve any program that names none, but Hydra's -f and -hosts hold for all.
  const auto names_hosts = [&](const Segment& each) { return has_one_of(each.options, rivals); };
  return has_one_of(line.first, rivals) || std::ranges::all_of(line.segments, names_hosts) ||
         line.all.spelling("hostfile").ends_with("-f") ||
         line.all.spelling("host").ends_with("-hosts");
}

// A setting acts like an option before the first program.
void offer_option(MpirunLine& line, MpirunOption option, const Strings& values,
                  const std::string& origin) {
  if (is_decided(line, option)) return;
  line.all.inherit(option, values, origin);
  line.first.inherit(option, values, origin);
  if (!line.is_first_shared) line.segments.front().options.inherit(option, values, origin);
}

void drop_rivals(MpirunLine& line, MpirunOption option, const std::string& origin) {
  if (accumulates(option) || is_one_of(option, options_naming_hosts())) return;
  for (const MpirunOption rival : rivals_of(option)) {
    if (!line.all.is_explicit(rival)) continue;
    line.all.warn(fmt::format("{} overrides {}", origin, line.all.spelling(rival)));
    line.all.erase({rival});
    line.first.erase({rival});
    for (Segment& segment : line.segments) segment.options.erase({rival});
  }
}

// Without these, a step would run on other hosts than the user meant, or not reach them, or not
// end.
bool counts_for_any_launcher(MpirunOption option) {
  return is_one_of(
      option, {"hostfile", "default-hostfile", "launcher-exec", "bootstrap-exec-args", "timeout"});
}

void take_option(MpirunLine& line, SettingSource::Kind kind, const ImpliedOption& implied,
                 const std::string& origin) {
  using enum SettingSource::Kind;
  if (kind == foreign && !counts_for_any_launcher(implied.option)) return;
  if (kind == overriding) drop_rivals(line, implied.option, origin);
  offer_option(line, implied.option, {implied.value}, origin);
}

bool is_read_by_launcher(const SettingSource& source) {
  return source.kind != SettingSource::Kind::foreign;
}

// Open MPI ignores a name that it does not know, so a stale or mistyped one must not stop a launch.
void warn_if_launchers(MpirunOptions& options, const Assignment& unknown) {
  for (const std::string_view framework : {"plm_", "ras_", "rmaps_", "hwloc_", "odls_"}) {
    if (unknown.name.starts_with(framework)) {
      options.warn(fmt::format("{} is ignored, since Open MPI's launchers have no such parameter",
                               unknown.origin));
    }
  }
}

using KnownAssignment = std::pair<const Parameter*, const Assignment*>;

// Gives a source's parameters in the table's order, and each one's last assignment first.
std::vector<KnownAssignment> known_assignments(const SettingSource& source,
                                               MpirunOptions& options) {
  std::vector<KnownAssignment> known;
  for (const Assignment& each : source.assignments | std::views::reverse) {
    if (const Parameter* parameter = find_parameter(each.name)) {
      known.emplace_back(parameter, &each);
    } else if (is_read_by_launcher(source)) {
      warn_if_launchers(options, each);
    }
  }
  std::ranges::stable_sort(known, {}, &KnownAssignment::first);
  return known;
}

void apply_options(MpirunLine& line, const SettingSource& source) {
  if (!is_read_by_launcher(source)) return;
  if (source.options.error()) line.all.fail(source.options.error()->message);
  for (const std::string& warning : source.options.warnings()) line.all.warn(warning);
  for (const Option& option : mpirun_table.options()) {
    const MpirunOption id(option);
    if (is_one_of(id, {"mca", "prtemca"})) continue;  // They are among the assignments.
    for (const auto& each : source.options.all(id) | std::views::reverse)
      offer_option(line, id, each.values, each.source);
  }
  if (source.kind != SettingSource::Kind::tuning) return;
  for (const Assignment& each : source.assignments | std::views::reverse)
    line.all.inherit("mca", {each.name, each.value}, each.origin);
}

// Takes off the quotes and the comment that people write, although Open MPI's own parser keeps
// them.
std::string_view value_in_file(std::string_view text) {
  text = trim(text);
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t end = text.find(text.front(), 1);
    const std::string_view rest = end == npos ? text : trim(text.substr(end + 1));
    if (rest.empty() || rest.starts_with('#')) return text.substr(1, end - 1);
  }
  return trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

void add_assignment(SettingSource& source, std::string_view text, const std::string& location) {
  const std::size_t equals = text.find('=');
  std::string name = lowercase(trim(text.substr(0, equals)));
  if (equals == npos || words(name).size() != 1) {
    return source.options.warn(
        location + "this line is skipped. Write NAME = VALUE, --mca NAME VALUE or -x NAME=VALUE");
  }
  // The library's names keep their case.
  if (!find_parameter(name)) name = trim(text.substr(0, equals));
  if (name.starts_with("OMPI_MCA_") || name.starts_with("PRTE_MCA_")) name = name.substr(9);
  source.assignments.push_back(
      {name, std::string(value_in_file(text.substr(equals + 1))), location + printable(name)});
}

void add_option_line(SettingSource& source, std::string_view text, const std::string& location) {
  const auto arguments = shell_words(text);
  if (!arguments) return source.options.fail(location + arguments.error().message);
  if (!source.options.add_mpirun_words(*arguments, location).empty())
    source.options.fail(location + "write -x NAME=VALUE or --mca NAME VALUE");
  MpirunOptions own(mpirun_table);
  own.add_mpirun_words(*arguments, location);
  for (Assignment& each : assignments_in(own)) source.assignments.push_back(std::move(each));
}

}  // namespace

std::vector<Assignment> assignments_in(const MpirunOptions& options) {
  std::vector<Assignment> assignments;
  for (const MpirunOption option : OptionList{"mca", "prtemca"}) {
    for (const auto& each : options.all(option)) {
      const std::string entry = join(each.values, "=");
      const std::string_view name = variable_name(entry);
      assignments.push_back({std::string(name), entry.substr(name.size() + 1),
                             fmt::format("{} {}", each.source, printable(name))});
    }
  }
  return assignments;
}

SettingSource parse_parameter_file(std::string_view path, std::span<const std::string> lines) {
  SettingSource source;
  bool is_in_comment = false;
  for (std::size_t number = 0; const std::string& each : lines) {
    const std::string location = fmt::format("{}:{}: ", printable(path), ++number);
    const std::string_view text = trim(each);
    if (is_in_comment || text.starts_with("/*")) {
      is_in_comment = text.find("*/") == npos;
    } else if (text.starts_with('-')) {
      add_option_line(source, text, location);
    } else if (!text.empty() && !text.starts_with('#') && !text.starts_with("//")) {
      add_assignment(source, text, location);
    }
  }
  return source;
}

SettingSource parse_option_file(std::string_view path, std::span<const std::string> lines) {
  SettingSource source;
  for (std::size_t number = 0; const std::string& each : lines) {
    const std::string location = fmt::format("{}:{}: ", printable(path), ++number);
    auto arguments = shell_words(each);
    if (!arguments) {
      source.options.fail(location + arguments.error().message);
      continue;
    }
    if (!arguments->empty() && arguments->back() == "\\") arguments->pop_back();
    if (MpirunOptions(mpirun_table).add_mpirun_words(*arguments).empty())
      source.options.add_mpirun_words(*arguments, location);
  }
  return source;
}

std::string value_of_parameter(std::span<const SettingSource> sources, std::string_view name) {
  for (const SettingSource& source : sources) {
    for (const Assignment& each : source.assignments | std::views::reverse) {
      if (each.name == name) return each.value;
    }
  }
  return "";
}

void apply_settings(MpirunLine& line, std::span<const SettingSource> sources, Words environment) {
  const std::string delimiter = value_of_parameter(sources, "mca_base_env_list_delimiter");
  std::set<const Parameter*> settled;  // Even a value that turns a parameter off settles it.
  for (const SettingSource& source : sources) {
    apply_options(line, source);
    for (const auto& [parameter, given] : known_assignments(source, line.all)) {
      if (!settled.insert(parameter).second) continue;
      const std::string text = expand_home(trim(given->value), environment);
      ParameterValue value{text, environment};
      if (!delimiter.empty()) value.list_delimiter = delimiter;
      const Meaning meaning = meaning_of(*parameter, value);
      if (!meaning && is_read_by_launcher(source))
        line.all.fail(fmt::format("{}: {}", given->origin, meaning.error().message));
      if (!meaning) continue;
      for (const ImpliedOption& implied : *meaning | std::views::reverse)
        take_option(line, source.kind, implied, given->origin);
    }
  }
}

std::string expand_home(std::string_view text, Words environment) {
  const auto home = find_variable(environment, "HOME");
  return home && text.starts_with("~/") ? fmt::format("{}{}", *home, text.substr(1))
                                        : std::string(text);
}

}  // namespace ramify::cmd::mpirun
