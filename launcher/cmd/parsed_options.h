#pragma once

#include <map>
#include <optional>

#include "base/ids.h"
#include "base/step_result.h"
#include "base/text.h"
#include "launcher/cmd/option_table.h"

namespace ramify::cmd {

namespace exit_status {
inline constexpr int failure = 1;
inline constexpr int bad_usage = 255;
}  // namespace exit_status

// The options that a user has given, from all their sources. A later source beats an earlier one.
// Reading goes on after a fault, and the first is kept.
class ParsedOptions {
 public:
  explicit ParsedOptions(const OptionTable& table) : table_(&table) {}

  void add_variables(std::span<const std::string> environment);
  // Both take options up to the first operand, and return the words from there on. `place` is such
  // as "job.sh:3: ". The first reads as getopt_long does: with bundles, '=' and abbreviations.
  Words add_gnu_words(Words arguments, std::string_view location = "");
  Words add_mpirun_words(Words arguments, std::string_view location = "");
  // For a command whose operands may stand among its options.
  std::vector<std::string> add_mixed_words(Words arguments);

  bool has(std::string_view name) const { return occurrences_.contains(name); }
  bool is_inherited(std::string_view name) const;  // From a variable.
  bool is_explicit(std::string_view name) const { return has(name) && !is_inherited(name); }
  bool overrides(std::string_view name, std::string_view other) const;
  std::string spelling(std::string_view name) const;

  // The last that was given.
  std::optional<std::string> text(std::string_view name) const;
  std::vector<std::vector<std::string>> all(std::string_view name) const;
  std::vector<std::string> list(std::string_view name) const;                 // Between commas.
  std::uint32_t count(std::string_view name, std::uint32_t max = max_ranks);  // 0 if absent.

  // `parse` takes the text and returns a Result.
  template <class Parse>
  auto read(std::string_view name, const Parse& parse, int status = exit_status::bad_usage) {
    std::optional<typename decltype(parse(std::string_view()))::value_type> value;
    if (!has(name)) return value;
    auto parsed = parse(*text(name));
    parsed ? void(value = std::move(*parsed)) : refuse(name, parsed.error().message, status);
    return value;
  }

  void set(std::string_view name, std::string value, const std::string& source = "");
  void erase(std::string_view name) { occurrences_.erase(std::string(name)); }
  void erase_inherited(std::string_view names);

  void refuse(std::string_view name, std::string_view why, int status = exit_status::failure);
  void fail(std::string message, int status = exit_status::failure);
  const std::optional<StepResult>& error() const { return error_; }

  // Deals with a fault, --help and --version. Returns the status if there was any.
  std::optional<int> exit_early() const;

 private:
  struct Occurrence {
    std::vector<std::string> values;
    std::string source;  // "-n", "SLURM_NTASKS" or "job.sh:3: --ntasks".
    int layer;
    bool is_inherited = false;
  };

  const Option* find(std::string_view name, const std::string& source, bool allows_prefix);
  void record(const Option& option, Occurrence occurrence);
  void take(const Option& option, const std::string& source,
            std::optional<std::string_view> attached, Words& rest);

  const OptionTable* table_;
  std::map<std::string, std::vector<Occurrence>, std::less<>> occurrences_;
  int layer_ = 0;
  std::optional<StepResult> error_;
};

// Prints the error, and returns the status that Slurm's and MPI's commands give.
inline int report_failure(const Error& error) {
  return print_result({exit_status::failure, error.message});
}
inline int status_or_report(const Result<int>& status) {
  return status ? *status : report_failure(status.error());
}

}  // namespace ramify::cmd
