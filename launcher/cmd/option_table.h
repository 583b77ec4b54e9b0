#pragma once

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// The option tables of the compatible commands, such as srun and mpirun. A command's table drives
// its parser, its --help and its man page.
namespace ramify::cmd {

// The release of Slurm whose commands are imitated.
inline constexpr std::string_view imitated_release = "24.11.0";

enum class Support { works, ignored, refused };

struct Option {
  std::string_view names;  // Such as "n ntasks". A one-letter name may precede the main name.
  std::string_view value;  // "COUNT", "[=SECONDS]" if it is optional, or a word for each value.
  Support support;
  std::string_view text;  // What it does, why it is harmless, or why it is refused.
  // The variables that set it. One counts only for the command whose prefix it has, unless it is
  // marked with '='. '*' stands for the command's own prefix.
  std::string_view variables;
  // The imitated command lacks it, so it must not make that command's abbreviations ambiguous.
  bool is_addition = false;

  // The main name, by which the code reads the option.
  constexpr std::string_view name() const {
    const std::string_view rest = names.substr(names.find(' ') == 1 ? 2 : 0);
    return rest.substr(0, rest.find(' '));
  }
  bool takes_value() const { return !value.empty() && !value.starts_with("[="); }
};

constexpr Option addition(std::string_view names, std::string_view value, std::string_view text) {
  return {names, value, Support::works, text, "", true};
}

struct OptionTable {
  std::string_view command;
  std::string_view operands;
  std::array<std::span<const Option>, 3> sections;  // Commands share some of these.
  std::string_view page;                            // The man page's name, after "ramify-".
  std::string_view variable_prefix;                 // Such as "SBATCH".
  bool uses_single_dash = false;                    // Before its long names.

  auto options() const { return std::views::join(sections); }
};

// The main name of an option in one of `Sections`. A string literal converts to it at compile time,
// and any other name is a compile error.
template <const auto&... Sections>
class OptionId {
 public:
  consteval OptionId(const char* name) : name_(name) {
    if (((std::ranges::count(Sections, name_, &Option::name) == 0) && ...))
      throw std::invalid_argument("no option has this main name");
  }
  constexpr explicit OptionId(const Option& option) : name_(option.name()) {}

  constexpr std::string_view name() const { return name_; }
  bool operator==(const OptionId&) const = default;

 private:
  std::string_view name_;
};

std::vector<std::string> variables_of(const Option& option, const OptionTable& table);

// Gives the option's names and value, such as "-n, --ntasks COUNT".
std::string spell(const Option& option, const OptionTable& table);
std::string help_of(const OptionTable& table);

}  // namespace ramify::cmd
