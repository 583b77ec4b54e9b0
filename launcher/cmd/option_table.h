#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ramify::cmd {

enum class Support { works, ignored, refused };

// A row of a command's table, which drives its parser, its --help and its man page.
struct Option {
  std::string_view
      names;  // "n ntasks". The first that is longer than a letter is the one to ask for.
  std::string_view
      value;  // "COUNT", "[=SECONDS]" if it may be left out, or a word for each of several.
  Support support;
  std::string_view text;       // What it does, why it is harmless, or why not and what to do.
  std::string_view variables;  // That stand in for it. '*' is the command's own prefix.

  std::string_view name() const;
  bool has_name(std::string_view word) const;
  bool takes_value() const { return !value.empty() && !value.starts_with("[="); }
};

struct OptionTable {
  std::string_view command;
  std::string_view operands;
  std::vector<Option> options;
  std::string_view page;             // Of the manual, after "ramify-".
  std::string_view variable_prefix;  // Such as "SBATCH".
  bool uses_single_dash = false;     // Before its long names.
};

std::vector<std::string> variables_of(const Option& option, const OptionTable& table);

std::string help_of(const OptionTable& table);
// In scdoc's markup.
std::string manual_of(const OptionTable& table);

template <class... Rows>
std::vector<Option> joined(const Rows&... rows) {
  std::vector<Option> all;
  (all.insert(all.end(), rows.begin(), rows.end()), ...);
  return all;
}

}  // namespace ramify::cmd
