#include "launcher/cmd/mpirun/command_line.h"

#include <functional>

#include "base/environment.h"
#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/slurm/directives.h"

namespace ramify::cmd::mpirun {
namespace {

void add_segments(MpirunLine& line, Words arguments, std::string_view location) {
  for (;;) {
    const auto colon = std::ranges::find(arguments, ":");
    MpirunOptions own(mpirun_table);
    const Words command = own.add_mpirun_words({arguments.begin(), colon}, location);
    line.all.add_mpirun_words({arguments.begin(), colon}, location);
    line.segments.push_back({std::move(own), {command.begin(), command.end()}});
    if (colon == arguments.end()) return;
    arguments = {colon + 1, arguments.end()};
  }
}

// `take` gets the words of each line that has any, and its place, such as "file:3: ".
Status for_each_line(const std::string& path,
                     const std::function<void(Words, const std::string&)>& take) {
  const auto lines = read_lines(path, 64 * mebibyte);
  if (!lines) return fail(lines.error());
  for (std::size_t number = 0; const std::string_view each : *lines) {
    const std::string location = fmt::format("{}:{}: ", path, ++number);
    const auto arguments = slurm::shell_words(each);
    if (!arguments) return fail("{}{}", location, arguments.error().message);
    if (!arguments->empty()) take(*arguments, location);
  }
  return {};
}

Status add_file_of_programs(MpirunLine& line, const std::string& path) {
  return for_each_line(path, std::bind_front(add_segments, std::ref(line)));
}

// It holds -x and --mca, as the line itself would.
Status add_tuning_file(MpirunLine& line, const std::string& path) {
  return for_each_line(path, [&](Words arguments, const std::string& location) {
    line.first.add_mpirun_words(arguments, location);
    if (!line.all.add_mpirun_words(arguments, location).empty())
      line.all.fail(location + "write -x NAME=VALUE or --mca NAME VALUE");
  });
}

// Some of Open MPI's settings, and some variables, stand in for options that were not given.
void add_settings_as_options(MpirunLine& line, const spec::InvocationContext& caller) {
  struct Setting {
    std::string_view name;
    MpirunOption option;
  };
  constexpr auto settings = std::to_array<Setting>({{"rmaps_base_mapping_policy", "map-by"},
                                                    {"rmaps_base_ranking_policy", "rank-by"},
                                                    {"hwloc_base_binding_policy", "bind-to"},
                                                    {"rmaps_base_oversubscribe", "oversubscribe"},
                                                    {"orte_default_hostfile", "hostfile"},
                                                    {"plm_rsh_agent", "launcher-exec"},
                                                    {"orte_rsh_agent", "launcher-exec"},
                                                    {"plm_ssh_agent", "launcher-exec"}});
  const bool is_mapped = std::ranges::any_of(
      std::to_array<MpirunOption>({"map-by", "npernode", "pernode", "npersocket", "rr"}),
      [&](MpirunOption option) { return line.all.has(option); });
  const auto adopt = [&](MpirunOption option, std::string_view value, const std::string& source) {
    const bool is_overruled = line.all.has(option) ||
                              (option == "hostfile" && line.all.has("host")) ||
                              (option == "ppn" && is_mapped);
    if (is_overruled || value.empty() || value == "0" || value == "false" || value == "no") return;
    for (MpirunOptions* options : {&line.all, &line.first})
      options->set(option, std::string(value), source);
  };

  for (const auto& [name, option] : settings) {
    for (const auto& typed : line.all.all("mca")) {
      const auto& pair = typed.values;
      if (pair.size() == 2 && pair[0] == name) adopt(option, pair[1], pair[0]);
    }
    const std::string variable = fmt::format("OMPI_MCA_{}", name);
    adopt(option, find_variable(caller.environment, variable).value_or(""), variable);
  }
  MpirunOptions inherited(mpirun_table);
  inherited.add_variables(caller.environment);
  for (const MpirunOption option :
       std::initializer_list<MpirunOption>{"hostfile", "ppn", "timeout"}) {
    adopt(option, inherited.text(option).value_or(""), inherited.spelling(option));
  }
}

}  // namespace

MpirunLine read_mpirun_line(Words arguments, const spec::InvocationContext& caller) {
  MpirunLine line{MpirunOptions(mpirun_table), MpirunOptions(mpirun_table)};
  add_segments(line, arguments, "");
  line.first = line.segments.front().options;
  for (const MpirunOption option : std::initializer_list<MpirunOption>{"app", "configfile"}) {
    if (!line.all.has(option)) continue;
    line.has_file = true;
    if (const Status added = add_file_of_programs(line, *line.all.text(option)); !added)
      line.all.refuse(option, added.error().message);
  }
  for (const std::string& path : line.all.list("tune")) {
    if (const Status added = add_tuning_file(line, path); !added)
      line.all.refuse("tune", added.error().message);
  }
  // Options that stand without a program are for all.
  std::erase_if(line.segments, [](const Segment& segment) {
    return segment.command.empty() && !segment.options.has("np");
  });
  if (line.segments.empty() || std::ranges::any_of(line.segments, [](const Segment& each) {
        return each.command.empty();
      })) {
    line.all.fail("no program was named. Try 'mpirun -n 2 hostname', or --help");
  }

  add_settings_as_options(line, caller);
  return line;
}

}  // namespace ramify::cmd::mpirun
