#include "launcher/cmd/option_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace ramify::cmd {
namespace {

std::string spell(const Option& option, const OptionTable& table) {
  std::string text;
  for (const std::string_view name : words(option.names)) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ",
                        name.size() == 1 || table.uses_single_dash ? "-" : "--", name);
  }
  return fmt::format("{}{}{}", text, option.takes_value() ? " " : "", option.value);
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped += c == '*' || c == '_' ? std::string{'\\', c} : std::string{c};
  return escaped;
}

}  // namespace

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

}  // namespace ramify::cmd
