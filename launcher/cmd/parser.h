#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/choice.h"
#include "base/duration.h"
#include "base/text.h"

namespace CLI {
class App;
}

namespace ramify::cmd {

// The command line parser of the 'ramify' commands. It wraps CLI11, and reads values with Ramify's
// own parsers so that all errors are worded alike.
class Parser {
 public:
  using Operands = std::vector<std::string>;
  using Body = std::function<Result<int>(const Operands&)>;
  using Reader = std::function<Status(const std::string&)>;

  Parser(const std::string& command, const std::string& purpose, std::string operands,
         const std::string& footer = "");
  ~Parser();

  // Sets the heading under which the help lists the options that follow.
  void group(std::string name) { group_ = std::move(name); }
  void flag(const std::string& names, bool& value, const std::string& help);
  void flag(const std::string& names, std::function<void()> set, const std::string& help);
  // `read` sees every occurrence, in order.
  void option(const std::string& names, const std::string& type, Reader read,
              const std::string& help);

  // Declares an option whose number may be left out.
  void count_or_flag(const std::string& name, std::uint32_t max,
                     std::function<void(std::optional<std::uint32_t>)> set,
                     const std::string& help);

  // For a command that runs a program: options end at the first word that is not one. Returns the
  // words from there on. `hint` is appended to the error for an unknown option.
  Result<Words> parse(Words arguments, std::string_view hint);
  // For other commands: options and operands may come in any order. Returns the operands.
  Result<Operands> parse_mixed(Words arguments);

  // Prints the help, or an error, or else calls `body`. Returns the command's exit status.
  int run(Words arguments, const Body& body) { return finish(parse_mixed(arguments), body); }
  int finish(const Result<Operands>& parsed, const Body& body) const;

  // The help text if it was asked for, and otherwise empty.
  const std::string& help() const { return help_; }

 private:
  std::unique_ptr<CLI::App> app_;
  std::string operands_;
  std::string group_ = "Options";
  std::string help_;
  std::string optional_value_option_;
};

template <class Target>
Parser::Reader read_text(Target& target) {
  return [&target](const std::string& text) {
    target = text;
    return Status();
  };
}

// `parse` takes the text and returns a Result.
template <class Target, class Parse>
Parser::Reader read_with(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) {
    return parse(text).map([&](auto value) { target = std::move(value); });
  };
}

Result<std::uint32_t> parse_count(std::string_view text, std::uint32_t max);

template <class Target>
Parser::Reader read_count(Target& target, std::uint32_t max) {
  return read_with(target, [max](std::string_view text) { return parse_count(text, max); });
}

template <class Target>
Parser::Reader read_duration(Target& target) {
  return read_with(target, parse_duration);
}

template <class Target, class Choice = Target>
Parser::Reader read_choice(Target& target, std::map<std::string, Choice> choices) {
  return [&target, choices = std::move(choices)](const std::string& text) {
    return parse_choice(text, choices).map([&](const Choice& chosen) { target = chosen; });
  };
}

// Writes a command's output to standard output, and returns the command's status.
int print(std::string_view text);

}  // namespace ramify::cmd
