#include "launcher/cmd/option_table.h"

#include <fmt/format.h>

#include "base/text.h"

namespace ramify::cmd {

std::string spell(const Option& option, const OptionTable& table) {
  std::string text;
  for (const std::string_view name : words(option.names)) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ",
                        name.size() == 1 || table.uses_single_dash ? "-" : "--", name);
  }
  return fmt::format("{}{}{}", text, option.takes_value() ? " " : "", option.value);
}

std::vector<std::string> variables_of(const Option& option, const OptionTable& table) {
  std::vector<std::string> names;
  for (const std::string_view name : words(option.variables)) {
    const bool is_for_command =
        name.starts_with(table.variable_prefix) || lowercase(name).starts_with(table.command);
    if (name.starts_with('*')) {
      names.push_back(fmt::format("{}{}", table.variable_prefix, name.substr(1)));
    } else if (is_for_command) {
      names.emplace_back(name);
    }
  }
  return names;
}

std::string help_of(const OptionTable& table) {
  std::string text = fmt::format("Usage: {} [OPTION...] {}\n\n", table.command, table.operands);
  for (const Option& option : table.options()) {
    if (option.support == Support::works)
      text += fmt::format("  {}\n      {}.\n", spell(option, table), option.text);
  }
  return text + fmt::format(
                    "\nThis is Ramify's {}. 'man ramify-{}' also lists the options that are "
                    "ignored or refused.\n",
                    table.command, table.page);
}

}  // namespace ramify::cmd
