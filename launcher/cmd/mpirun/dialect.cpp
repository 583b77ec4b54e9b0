#include "launcher/cmd/mpirun/dialect.h"

#include <algorithm>

namespace ramify::cmd::mpirun {
namespace {

// A variable or a parameter of a site's does not choose the dialect.
bool uses_any_of(const MpirunOptions& all, std::span<const Option> options) {
  return std::ranges::any_of(
      options, [&](const Option& option) { return all.is_explicit(MpirunOption(option)); });
}

// Hydra's -map-by and -bind-to name only a unit, and perhaps a number.
bool has_policy_of_open_mpi(const MpirunOptions& all) {
  const std::string mapping = lowercase(all.text_or("map-by"));
  const std::string both = fmt::format("{} {}", mapping, lowercase(all.text_or("bind-to")));
  const auto is_used = [&](std::string_view word) { return both.find(word) != npos; };
  return std::ranges::any_of(
      words("ppr node seq rankfile pe= pe-list span oversub nolocal hwtcpus overload"), is_used);
}

// Since 23.11, Slurm sets two of Intel's variables in every job, whichever MPI the job uses.
bool sets_up_intel(std::string_view entry) {
  if (entry == "I_MPI_HYDRA_BOOTSTRAP=slurm" ||
      entry == "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher")
    return false;
  return entry.starts_with("I_MPI_ROOT=") || entry.starts_with("I_MPI_HYDRA_");
}

}  // namespace

bool has_spelling_of(const MpirunOptions& options, Dialect dialect) {
  const auto is_spelled = [&](MpirunOption option, std::string_view name) {
    return options.has(option) && options.spelling(option).ends_with(name);
  };
  if (dialect == Dialect::open_mpi)
    return uses_any_of(options, open_mpi_options) || is_spelled("host", "-H");
  return uses_any_of(options, hydra_options) || is_spelled("host", "-hosts") ||
         is_spelled("host", "-hosts-group") || is_spelled("hostfile", "-f");
}

std::optional<Dialect> implied_dialect(const MpirunLine& line, const spec::HostTable& table) {
  if (line.certain_dialect) return line.certain_dialect;
  const MpirunOptions& all = line.all;
  if (all.has("rank-by") || all.has("nooversubscribe")) return Dialect::open_mpi;
  if (all.has("ppn") || all.has("rr")) return Dialect::hydra;
  if (has_spelling_of(all, Dialect::open_mpi) || table.has_slots_key() ||
      all.has("oversubscribe") || has_policy_of_open_mpi(all))
    return Dialect::open_mpi;
  if (has_spelling_of(all, Dialect::hydra) || table.has_colon_in_file()) return Dialect::hydra;
  return std::nullopt;
}

bool is_for_intel(const MpirunLine& line, Words environment) {
  const MpirunOptions& all = line.all;
  constexpr auto intel_options = std::to_array<MpirunOption>(
      {"print-rank-map", "gwdir", "gpath", "genvexcl", "envexcl", "PSM2", "ilp64", "check-mpi",
       "trace", "bootstrap-exec-args", "noconf"});
  const auto sets_intel_variable = [](const auto& each) {
    return each.values.front().starts_with("I_MPI_");
  };
  return std::ranges::any_of(intel_options,
                             [&](MpirunOption each) { return all.is_explicit(each); }) ||
         all.spelling("host").ends_with("-hosts-group") ||
         all.text_or("binding").find('=') != npos ||
         std::ranges::any_of(all.all("genv"), sets_intel_variable) ||
         std::ranges::any_of(all.all("env"), sets_intel_variable) ||
         (line.first_on_path != Dialect::open_mpi &&
          std::ranges::any_of(environment, sets_up_intel));
}

}  // namespace ramify::cmd::mpirun
