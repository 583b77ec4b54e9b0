#include "launcher/cmd/mpirun/command_line.h"

#include <functional>

#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/mpirun/option_table.h"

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
    const auto arguments = shell_words(each);
    if (!arguments) return fail("{}{}", location, arguments.error().message);
    if (!arguments->empty()) take(*arguments, location);
  }
  return {};
}

// A tuning file holds -x and --mca options.
Status add_tuning_file(MpirunLine& line, const std::string& path) {
  return for_each_line(path, [&](Words arguments, const std::string& location) {
    line.first.add_mpirun_words(arguments, location);
    if (!line.all.add_mpirun_words(arguments, location).empty())
      line.all.fail(location + "write -x NAME=VALUE or --mca NAME VALUE");
  });
}

// A variable or an MCA parameter sets an option unless the line has that option, or a rival of it.
void add_variables(MpirunLine& line, Words environment) {
  MpirunOptions inherited(mpirun_table);
  inherited.add_variables(environment);
  for (const auto& typed : line.all.all("mca"))
    inherited.add_variables(std::array{"OMPI_MCA_" + join(typed.values, "=")});
  if (line.all.has("host")) inherited.erase({"hostfile"});
  for (const auto rival :
       std::to_array<MpirunOption>({"map-by", "npernode", "pernode", "npersocket", "rr"})) {
    if (line.all.has(rival)) inherited.erase({"ppn"});
  }

  for (const Option& option : mpirun_table.options()) {
    const MpirunOption id(option);
    const std::string value = inherited.text(id).value_or("no");
    if (line.all.has(id) || value == "0" || value == "false" || value == "no") continue;
    line.all.adopt(id, inherited);
    line.first.adopt(id, inherited);
  }
}

}  // namespace

MpirunLine read_mpirun_line(Words arguments, Words environment) {
  MpirunLine line{MpirunOptions(mpirun_table), MpirunOptions(mpirun_table)};
  add_segments(line, arguments, "");
  line.first = line.segments.front().options;
  for (const MpirunOption option : std::to_array<MpirunOption>({"app", "configfile"})) {
    if (!line.all.has(option)) continue;
    line.has_file = true;
    line.all.check(option, for_each_line(*line.all.text(option),
                                         std::bind_front(add_segments, std::ref(line))));
  }
  for (const std::string& path : line.all.list("tune"))
    line.all.check("tune", add_tuning_file(line, path));
  // A segment with options but no program applies to all the programs.
  std::erase_if(line.segments, [](const Segment& segment) {
    return segment.command.empty() && !segment.options.has("np");
  });
  const auto lacks_program = [](const Segment& each) { return each.command.empty(); };
  if (line.segments.empty() || std::ranges::any_of(line.segments, lacks_program))
    line.all.fail("no program was named. Try 'mpirun -n 2 hostname', or --help");

  add_variables(line, environment);
  return line;
}

}  // namespace ramify::cmd::mpirun
