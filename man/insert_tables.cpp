// A filter that the build runs on each man page. It replaces the lines "; options COMMAND",
// "; parameters mpirun" and "; fields COMMAND" with the tables by which that command reads them.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "base/text.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/mpirun/parameters.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/node_fields.h"

namespace ramify::cmd {
namespace {

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '*' || c == '_' ? std::string{'\\', c} : std::string{c};
  return escaped;
}

std::string manual_of(const OptionTable& table) {
  std::string text;
  for (const auto& [support, heading] :
       {std::pair(Support::works, "Options"), std::pair(Support::ignored, "Ignored"),
        std::pair(Support::refused, "Refused")}) {
    if (std::ranges::count(table.options(), support, &Option::support) > 0)
      text += fmt::format("## {}: {}\n\n", table.command, heading);
    for (const Option& option : table.options()) {
      if (option.support != support) continue;
      const std::vector<std::string> variables = variables_of(option, table);
      const std::string also =
          variables.empty() ? "" : fmt::format(" Also {}.", fmt::join(variables, ", "));
      text += fmt::format("*{}*\n\t{}\n\n", escape_markup(spell(option, table)),
                          escape_markup(fmt::format("{}.{}", option.text, also)));
    }
  }
  return text;
}

std::string describe(const mpirun::Parameter& parameter) {
  if (parameter.option) {
    const bool is_switch = parameter.option_value != "{}";
    const std::string_view value = is_switch ? parameter.option_value : "";
    return fmt::format("{} --{}{}{}.", is_switch ? "If on, as" : "As", parameter.option->name(),
                       value.empty() ? "" : " ", value);
  }
  if (parameter.defaults.empty()) return fmt::format("{}.", parameter.text);
  return fmt::format("{}. It may be {}.", parameter.text, join(words(parameter.defaults), " or "));
}

std::string manual_of_parameters() {
  std::string text;
  for (const auto& [support, heading] :
       {std::pair(Support::works, "Obeyed"), std::pair(Support::ignored, "Ignored"),
        std::pair(Support::refused, "Refused")}) {
    text += fmt::format("## Parameters: {}\n\n", heading);
    for (const mpirun::Parameter& parameter : mpirun::parameter_table()) {
      if (parameter.support != support) continue;
      text += fmt::format("*{}*\n\t{}\n\n", escape_markup(join(words(parameter.names), ", ")),
                          escape_markup(describe(parameter)));
    }
  }
  return text;
}

slurm::FieldNames fields_of(std::string_view subject) {
  if (subject == "sinfo") return slurm::names_of(slurm::node_fields());
  if (subject == "squeue") return slurm::names_of(slurm::job_fields());
  const auto of_steps = slurm::step_fields();
  return slurm::names_of(of_steps.first(of_steps.size() - slurm::job_fields().size()));
}

std::string manual_of_fields(std::string_view subject) {
  std::vector<std::string> entries;
  for (const slurm::FieldName& field : fields_of(subject)) {
    if (field.names.empty()) continue;
    const std::string name = escape_markup(join(words(field.names), ", "));
    entries.push_back(field.letter == ' ' ? name : fmt::format("{} (%{})", name, field.letter));
  }
  return fmt::format("{}.\n", fmt::join(entries, ", "));
}

std::string expand(const std::string& line) {
  const auto words = ramify::words(line);
  if (words.size() != 3 || words[0] != ";") return line + '\n';
  if (words[1] == "parameters") return manual_of_parameters();
  if (words[2] == "mpirun") return manual_of(mpirun::mpirun_table);
  if (words[1] == "fields") return manual_of_fields(words[2]);
  const auto* command = slurm::find_command(words[2]);
  return command ? manual_of(command->table) : line + '\n';
}

}  // namespace
}  // namespace ramify::cmd

int main() {
  for (std::string line; std::getline(std::cin, line);) std::cout << ramify::cmd::expand(line);
}
