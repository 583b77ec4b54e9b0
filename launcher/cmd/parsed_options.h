#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/cmd/option_table.h"
#include "launcher/cmd/parser.h"

// The option parser of the compatible commands. It does no I/O, except in exit_early().
namespace ramify::cmd {

namespace exit_status {
inline constexpr int failure = 1;
inline constexpr int bad_usage = 255;
}  // namespace exit_status

// Collects options from variables, #SBATCH lines and the command line. A later source overrides an
// earlier one. Parsing and reading go on after an error, and the first error is kept.
class OptionParser {
 public:
  explicit OptionParser(const OptionTable& table) : table_(&table) {}

  void add_variables(std::span<const std::string> environment);
  // These two take options up to the first operand, and return the remaining words. `location` is
  // such as "job.sh:3: ". The first accepts bundles, '=' and abbreviations, as getopt_long does.
  Words add_gnu_words(Words arguments, std::string_view location = "");
  Words add_mpirun_words(Words arguments, std::string_view location = "");
  // Takes options from among the operands, and returns the operands.
  std::vector<std::string> add_mixed_words(Words arguments);

  void fail(std::string message, int status = exit_status::failure);
  const std::optional<StepResult>& error() const { return error_; }
  // Prints the help, the version or the error, if there is any, and returns the exit status.
  std::optional<int> exit_early() const;

 protected:
  struct Occurrence {
    std::vector<std::string> values;
    std::string source;  // "-n", "SLURM_NTASKS" or "job.sh:3: --ntasks".
    int layer;           // The number of the source.
    bool is_inherited = false;
  };

  std::map<std::string_view, std::vector<Occurrence>> occurrences_;  // By main name.
  int layer_ = 0;

 private:
  const Option* find(std::string_view name, const std::string& source, bool allows_prefix);
  void record(const Option& option, Occurrence occurrence);
  void take(const Option& option, const std::string& source,
            std::optional<std::string_view> attached, Words& rest);

  const OptionTable* table_;
  std::optional<StepResult> error_;
};

// The parsed options, read by an OptionId. Of several occurrences, the last one counts.
template <class Id>
class ParsedOptions : public OptionParser {
 public:
  using OptionParser::OptionParser;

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
  std::span<const Occurrence> all(Id id) const {
    return has(id) ? occurrences_.at(id.name()) : std::span<const Occurrence>();
  }
  // Splits the value at commas.
  std::vector<std::string> list(Id id) const {
    const auto items = words(has(id) ? last(id).values.front() : std::string_view(), ",");
    return {items.begin(), items.end()};
  }
  // Returns 0 if the option is absent.
  std::uint32_t count(Id id, std::uint32_t max = max_ranks) {
    const auto parse = [max](std::string_view value) { return parse_count(trim(value), max); };
    return read(id, parse, exit_status::failure).value_or(0);
  }
  // `parse` takes the text and returns a Result. Its error becomes the option's.
  template <class Parse>
  auto read(Id id, const Parse& parse, int status = exit_status::bad_usage) {
    std::optional<typename decltype(parse(std::string_view()))::value_type> value;
    if (!has(id)) return value;
    auto parsed = parse(*text(id));
    parsed ? void(value = std::move(*parsed)) : refuse(id, parsed.error().message, status);
    return value;
  }

  void set(Id id, std::string value, const std::string& source = "") {
    Occurrence occurrence{{std::move(value)}, source.empty() ? spelling(id) : source, layer_};
    occurrences_[id.name()].push_back(std::move(occurrence));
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
    if (const std::string prefix = fmt::format("--{}: ", id.name()); why.starts_with(prefix))
      why.remove_prefix(prefix.size());
    fail(fmt::format("{}: {}", spelling(id), why), status);
  }

 private:
  const Occurrence& last(Id id) const { return occurrences_.at(id.name()).back(); }
};

// Prints the error, and returns the status that Slurm's and MPI's commands give.
inline int report_failure(const Error& error) {
  return print_result({exit_status::failure, error.message});
}
inline int status_or_report(const Result<int>& status) {
  return status ? *status : report_failure(status.error());
}

}  // namespace ramify::cmd
