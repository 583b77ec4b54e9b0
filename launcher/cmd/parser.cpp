#include "launcher/cmd/parser.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "base/step_result.h"

namespace ramify::cmd {
namespace {

std::string guess_option(const CLI::App& app, std::string_view word) {
  std::vector<std::string_view> names;
  for (const CLI::Option* option : app.get_options()) {
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  word.remove_prefix(word.starts_with("--") ? 2 : 1);
  const auto meant = suggest_spelling(word.substr(0, word.find('=')), names);
  return meant ? fmt::format("Did you mean --{}? ", *meant) : "";
}

// CLI11 compares a new option's names with those of all the others, which takes longer than the
// rest of parsing. So the others are hidden from it.
class App final : public CLI::App {
 public:
  using CLI::App::App;

  static CLI::Option* declare(CLI::App& app, const auto& add) {
    auto& options = static_cast<App&>(app).options_;
    auto all = std::exchange(options, {});
    CLI::Option* const added = add();
    all.push_back(std::move(options.front()));
    options = std::move(all);
    return added;
  }
};

}  // namespace

Parser::Parser(const std::string& command, const std::string& purpose, std::string operands,
               const std::string& footer)
    : app_(std::make_unique<App>(purpose, command)), operands_(std::move(operands)) {
  app_->prefix_command();
  app_->footer(footer);
  app_->get_formatter()->column_width(32);
}

Parser::~Parser() = default;

void Parser::flag(const std::string& names, bool& value, const std::string& help) {
  App::declare(*app_, [&] { return app_->add_flag(names, value, help); })->group(group_);
}

void Parser::flag(const std::string& names, std::function<void()> set, const std::string& help) {
  App::declare(*app_, [&] {
    return app_->add_flag_callback(names, std::move(set), help);
  })->group(group_);
}

void Parser::option(const std::string& names, const std::string& type, Reader read,
                    const std::string& help) {
  const auto read_all = [names, read = std::move(read)](const CLI::results_t& values) {
    for (const std::string& value : values) {
      if (const Status valid = read(value); !valid) {
        const std::string long_names = names.substr(names.find("--"));
        throw CLI::ValidationError(long_names.substr(0, long_names.find(',')),
                                   valid.error().message);
      }
    }
    return true;
  };
  App::declare(*app_, [&] { return app_->add_option(names, read_all, help); })
      ->type_name(type)
      ->take_all()
      ->group(group_);
}

void Parser::count_or_flag(const std::string& name, std::uint32_t max,
                           std::function<void(std::optional<std::uint32_t>)> set,
                           const std::string& help) {
  optional_value_option_ = name;
  const auto read = [max, set = std::move(set)](const std::string& text) -> Status {
    if (text != "all") return parse_count(text, max).map(set);
    set(std::nullopt);
    return {};
  };
  option(name, "[COUNT]", read, help);
}

Result<Words> Parser::parse(Words arguments, std::string_view hint) {
  std::vector<std::string> reversed(arguments.rbegin(), arguments.rend());
  // Left to itself, CLI11 would take the program for the number.
  for (std::size_t i = 0; i < reversed.size(); ++i) {
    const bool has_number = i > 0 && parse_number<std::int64_t>(reversed[i - 1]);
    if (!optional_value_option_.empty() && reversed[i] == optional_value_option_ && !has_number)
      reversed[i] += "=all";
  }
  try {
    app_->parse(std::move(reversed));
  } catch (const CLI::CallForHelp&) {
    const auto word = std::ranges::find_if(arguments, [](const std::string& candidate) {
      return candidate.starts_with("-h") || candidate == "--help";
    });
    if (word == arguments.end() || (*word != "-h" && *word != "--help" && *word != "-help")) {
      return fail("unknown option {}. {}", quote(word == arguments.end() ? "-h" : *word), hint);
    }
    help_ = app_->help();
    help_.insert(help_.find('\n', help_.find("Usage:")), " " + operands_);
    return Words();
  } catch (const CLI::ConversionError& error) {
    // CLI11 names the flag only in its text: "Could not convert: --flag = x".
    return fail("{} takes no value", words(error.what()).at(3));
  } catch (const CLI::ParseError& error) {
    return fail("{}", error.what());
  }
  const std::vector<std::string> rest = app_->remaining();
  if (!rest.empty() && rest.front() == "--") return arguments.last(rest.size() - 1);
  if (!rest.empty() && rest.front().starts_with('-') && rest.front() != "-") {
    return fail("unknown option {}. {}{}", quote(rest.front()), guess_option(*app_, rest.front()),
                hint);
  }
  return arguments.last(rest.size());
}

Result<Parser::Operands> Parser::parse_mixed(Words arguments) {
  const std::string hint = fmt::format("See '{} --help'", app_->get_name());
  const auto dashes = std::ranges::find(arguments, "--");
  std::vector<std::string> operands;
  for (Words rest(arguments.begin(), dashes); !rest.empty();) {
    const auto after_options = parse(rest, hint);
    if (!after_options) return fail(after_options.error());
    if (after_options->empty()) break;
    operands.push_back(after_options->front());
    rest = after_options->subspan(1);
  }
  if (dashes != arguments.end()) operands.insert(operands.end(), dashes + 1, arguments.end());
  return operands;
}

int Parser::finish(const Result<Operands>& parsed, const Body& body) const {
  if (!help_.empty()) return print(help_);
  const Result<int> status = parsed.and_then(body);
  return status ? *status : print_error(status.error());
}

Result<std::uint32_t> parse_count(std::string_view text, std::uint32_t max) {
  const std::uint32_t value = parse_number<std::uint32_t>(text).value_or(0);
  if (value < 1 || value > max) return fail("{} is not a number from 1 to {}", quote(text), max);
  return value;
}

int print(std::string_view text) {
  const int error = write_all(STDOUT_FILENO, text);
  return error ? print_error({write_failure("standard output", error).message}) : 0;
}

}  // namespace ramify::cmd
