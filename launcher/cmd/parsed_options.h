#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/shell_words.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/parser.h"

// The option parser of the compatible commands. It does no I/O, except in exit_early().
namespace ramify::cmd {

using Strings = std::vector<std::string>;

namespace exit_status {
inline constexpr int failure = 1;
inline constexpr int bad_usage = 255;
}  // namespace exit_status

// Collects options from variables, #SBATCH lines and the command line. A later source overrides an
// earlier one. Parsing and reading go on after an error, and the first error is kept.
class OptionParser {
 public:
  explicit OptionParser(const OptionTable& table) : table_(&table) {}

  void add_variables(Words environment);
  // Takes options up to the first operand, and returns the remaining words. `location` is such as
  // "job.sh:3: ". It accepts bundles, '=' and abbreviations, as getopt_long does.
  Words add_gnu_words(Words arguments, std::string_view location = "");
  // Takes options from among the operands, and returns the operands.
  Strings add_mixed_words(Words arguments);

  void fail(std::string message, int status = exit_status::failure);
  const std::optional<StepResult>& error() const { return error_; }
  void warn(std::string message) { warnings_.push_back(std::move(message)); }
  const Strings& warnings() const { return warnings_; }
  // Prints each warning once. Then prints the help, the version or the error, if there is any, and
  // returns the exit status.
  std::optional<int> exit_early();

 protected:
  struct Occurrence {
    Strings values;
    std::string source;  // "-n", "SLURM_NTASKS" or "job.sh:3: --ntasks".
    int layer;           // The number of the source.
    bool is_inherited = false;
  };

  const Option* find(std::string_view name, const std::string& source, bool allows_prefix);
  void take(const Option& option, const std::string& source,
            std::optional<std::string_view> attached, Words& rest);

  std::map<std::string_view, std::vector<Occurrence>> occurrences_;  // By main name.
  int layer_ = 0;

 private:
  void record(const Option& option, Occurrence occurrence);

  const OptionTable* table_;
  std::optional<StepResult> error_;
  Strings warnings_;
};

// The parsed options, read by an OptionId. Of several occurrences, the last one counts.
template <class Id>
class ParsedOptions : public OptionParser {
 public:
  using OptionParser::OptionParser;

  // A value that one of several options can give, and the option to blame for it.
  struct Setting {
    Id id;
    std::string text;
  };

  bool has(Id id) const { return occurrences_.contains(id.name()); }
  bool is_inherited(Id id) const { return has(id) && last(id).is_inherited; }  // From a variable.
  bool is_explicit(Id id) const { return has(id) && !is_inherited(id); }
  bool overrides(Id id, Id other) const {
    return has(id) && (!has(other) || last(id).layer > last(other).layer);
  }
  // How the user wrote the option, for messages.
  std::string spelling(Id id) const {
    return has(id) ? last(id).source : fmt::format("--{}", id.name());
  }

  std::optional<std::string> text(Id id) const {
    return has(id) ? std::optional(last(id).values.front()) : std::nullopt;
  }
  std::string text_or(Id id, const std::string& otherwise = "") const {
    return text(id).value_or(otherwise);
  }
  std::optional<Setting> setting(Id id) const {
    return has(id) ? std::optional(Setting{id, *text(id)}) : std::nullopt;
  }
  std::span<const Occurrence> all(Id id) const {
    return has(id) ? occurrences_.at(id.name()) : std::span<const Occurrence>();
  }
  // Splits the value at commas.
  Strings list(Id id) const {
    const auto items = words(has(id) ? last(id).values.front() : std::string_view(), ",");
    return {items.begin(), items.end()};
  }

  // `parser` takes the text and returns a Result. Its error becomes the option's.
  template <class Parse>
  auto parse(const std::optional<Setting>& given, const Parse& parser,
             int status = exit_status::failure) {
    std::optional<typename decltype(parser(std::string_view()))::value_type> value;
    if (!given) return value;
    auto parsed = parser(given->text);
    parsed ? void(value = std::move(*parsed)) : refuse(given->id, parsed.error().message, status);
    return value;
  }
  template <class Parse>
  auto read(Id id, const Parse& parser, int status = exit_status::failure) {
    return parse(setting(id), parser, status);
  }
  // These two return 0 if the option is absent.
  std::uint32_t count_in(const std::optional<Setting>& given, std::uint32_t max = max_ranks) {
    const auto parser = [max](std::string_view value) { return parse_count(trim(value), max); };
    return parse(given, parser).value_or(0);
  }
  std::uint32_t count(Id id, std::uint32_t max = max_ranks) { return count_in(setting(id), max); }

  // Takes the option from another part of the command line, unless it was typed in this one.
  void adopt(Id id, const ParsedOptions& from) {
    if (!from.has(id) || is_explicit(id)) return;
    occurrences_[id.name()].emplace_back(from.last(id)).layer = layer_;
  }
  // Adds a default, which every occurrence so far overrides.
  void inherit(Id id, Strings values, std::string source) {
    std::vector<Occurrence>& list = occurrences_[id.name()];
    list.insert(list.begin(), Occurrence{std::move(values), std::move(source), 0, true});
  }
  void erase(std::initializer_list<Id> ids) {
    for (const Id id : ids) occurrences_.erase(id.name());
  }
  void erase_inherited(std::initializer_list<Id> ids) {
    for (const Id id : ids) {
      if (is_inherited(id)) erase({id});
    }
  }

  void refuse(Id id, std::string_view why, int status = exit_status::failure) {
    fail(fmt::format("{}: {}", spelling(id), why), status);
  }
  void check(Id id, const Status& result, int status = exit_status::failure) {
    if (!result) refuse(id, result.error().message, status);
  }

 private:
  const Occurrence& last(Id id) const { return occurrences_.at(id.name()).back(); }
};

// Splits a command line at each word that is a colon. There is always a first piece.
std::vector<Words> between_colons(Words arguments);

// Prints the error, and returns the status that Slurm's and MPI's commands give.
inline int report_failure(const Error& error) {
  return print_result({exit_status::failure, error.message});
}
inline int status_or_report(const Result<int>& status) {
  return status ? *status : report_failure(status.error());
}

}  // namespace ramify::cmd
