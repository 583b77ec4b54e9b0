#include "launcher/cmd/parsed_options.h"

#include <fmt/format.h>

#include <utility>

#include "base/environment.h"
#include "base/version.h"

namespace ramify::cmd {

std::string spell(const Option& option, const OptionTable& table) {
  std::string text;
  for (const std::string_view name : words(option.names)) {
    text += fmt::format("{}{}{}", text.empty() ? "" : ", ",
                        name.size() == 1 || table.uses_single_dash ? "-" : "--", name);
  }
  return fmt::format("{}{}{}", text, option.takes_value() ? " " : "", option.value);
}

Strings variables_of(const Option& option, const OptionTable& table) {
  Strings names;
  for (const std::string_view name : words(option.variables)) {
    const bool is_for_command =
        name.starts_with(table.variable_prefix) || lowercase(name).starts_with(table.command);
    if (name.starts_with('*')) {
      names.push_back(fmt::format("{}{}", table.variable_prefix, name.substr(1)));
    } else if (name.starts_with('=')) {
      names.emplace_back(name.substr(1));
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

void OptionParser::add_variables(Words environment) {
  ++layer_;
  for (const Option& option : table_->options()) {
    for (const std::string& name : variables_of(option, *table_)) {
      const std::string_view value = find_variable(environment, name).value_or("");
      const bool is_off = option.value.empty() && (value == "0" || lowercase(value) == "no");
      if (!value.empty() && !is_off) record(option, {{std::string(value)}, name, layer_, true});
    }
  }
}

const Option* OptionParser::find(std::string_view name, const std::string& source,
                                 bool allows_prefix) {
  std::vector<std::string_view> names;
  std::map<std::string_view, const Option*> completions;
  for (const Option& option : table_->options()) {
    for (const std::string_view each : words(option.names)) {
      if (each == name) return &option;
      if (each.size() > 1) names.push_back(each);
      if (allows_prefix && !name.empty() && each.starts_with(name))
        completions.emplace(option.name(), &option);
    }
  }
  const auto is_addition = [](const auto& entry) { return entry.second->is_addition; };
  if (!std::ranges::all_of(completions, is_addition)) std::erase_if(completions, is_addition);
  if (completions.size() == 1) return completions.begin()->second;

  Strings candidates;
  candidates.reserve(completions.size());
  for (const auto& [each, option] : completions) candidates.push_back(fmt::format("--{}", each));
  const auto meant = name.size() > 1 ? suggest_spelling(name, names) : std::nullopt;
  if (!candidates.empty()) {
    fail(fmt::format("{} is short for several options: {}", source, list_of(candidates)),
         exit_status::bad_usage);
  } else {
    fail(fmt::format("{} is no option of {}. {}", source, table_->command,
                     meant ? fmt::format("Did you mean --{}?", *meant)
                           : fmt::format("See '{} --help'", table_->command)),
         exit_status::bad_usage);
  }
  return nullptr;
}

void OptionParser::record(const Option& option, Occurrence occurrence) {
  if (option.support == Support::refused)
    fail(fmt::format("{}: {}", occurrence.source, option.text));
  occurrences_[option.name()].push_back(std::move(occurrence));
}

void OptionParser::take(const Option& option, const std::string& source,
                        std::optional<std::string_view> attached, Words& rest) {
  Occurrence occurrence{.source = source, .layer = layer_};
  if (attached && option.value.empty()) fail(source + " takes no value", exit_status::bad_usage);
  if (attached) occurrence.values.emplace_back(*attached);
  // "-genv NAME VALUE" may also be written "-genv NAME=VALUE".
  const auto is_whole = [&] {
    return occurrence.values.size() >= words(option.value).size() ||
           (occurrence.values.size() == 1 && occurrence.values.front().find('=') != npos);
  };
  for (; option.takes_value() && !is_whole() && !rest.empty(); rest = rest.subspan(1))
    occurrence.values.push_back(rest.front());
  if (option.takes_value() && !is_whole()) {
    fail(fmt::format("{} must be followed by {}", source, option.value), exit_status::bad_usage);
    return;
  }
  if (occurrence.values.empty()) occurrence.values.emplace_back();
  record(option, std::move(occurrence));
}

Words OptionParser::add_gnu_words(Words arguments, std::string_view location) {
  ++layer_;
  while (!error_ && !arguments.empty() && arguments.front().size() > 1 &&
         arguments.front().starts_with('-')) {
    const std::string_view word = arguments.front();
    arguments = arguments.subspan(1);
    if (word == "--") break;
    if (word.starts_with("--")) {
      const std::size_t equals = word.find('=');
      const std::string source = fmt::format("{}{}", location, word.substr(0, equals));
      if (const Option* option = find(word.substr(0, equals).substr(2), source, true)) {
        take(*option, source,
             equals == npos ? std::nullopt : std::optional(word.substr(equals + 1)), arguments);
      }
      continue;
    }
    for (std::size_t i = 1; i < word.size(); ++i) {
      const std::string source = fmt::format("{}-{}", location, word[i]);
      const Option* option = find(word.substr(i, 1), source, false);
      if (!option) break;
      const bool ends_bundle = !option->value.empty() && i + 1 < word.size();
      take(*option, source, ends_bundle ? std::optional(word.substr(i + 1)) : std::nullopt,
           arguments);
      if (ends_bundle) break;
    }
  }
  return arguments;
}

Strings OptionParser::add_mixed_words(Words arguments) {
  Strings operands;
  for (Words rest = add_gnu_words(arguments); !rest.empty(); rest = add_gnu_words(rest.subspan(1)))
    operands.push_back(rest.front());
  return operands;
}

void OptionParser::fail(std::string message, int status) {
  if (!error_) error_ = {status, std::move(message)};
}

std::optional<int> OptionParser::exit_early() {
  for (const std::string& warning : std::exchange(warnings_, {})) print_error({warning});
  if (occurrences_.contains("help")) return print(help_of(*table_));
  // Tools choose their options by the first two words, so those name the release that is imitated.
  if (occurrences_.contains("version"))
    return print(fmt::format("slurm {} (Ramify {})\n", imitated_release, version()));
  return error_ ? std::optional(print_result(*error_)) : std::nullopt;
}

std::vector<Words> between_colons(Words arguments) {
  std::vector<Words> pieces;
  for (;;) {
    const auto colon = std::ranges::find(arguments, ":");
    pieces.emplace_back(arguments.begin(), colon);
    if (colon == arguments.end()) return pieces;
    arguments = {colon + 1, arguments.end()};
  }
}

}  // namespace ramify::cmd
