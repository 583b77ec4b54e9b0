#include "launcher/cmd/doctor/startup_timing.h"

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"

namespace ramify::cmd::doctor {
namespace {

constexpr int timing_rounds = 3;
constexpr Duration min_gain{50};

bool is_clearly_faster(Duration time, Duration than) {
  return than - time >= std::max(min_gain, than / 5);
}

// Load only ever adds time, so one fast run without a variable shows that it is not needed.
Variables without_useless_ones(Variables variables, Duration enough,
                               const std::function<TestResult(const Variables&)>& run) {
  for (const std::string& variable : Variables(variables)) {
    Variables fewer = variables;
    std::erase(fewer, variable);
    for (int round = 1; round < timing_rounds && !fewer.empty(); ++round) {
      if (const TestResult result = run(fewer); result.passed() && result.ranks_took <= enough) {
        variables = fewer;
        break;
      }
    }
  }
  return variables;
}

}  // namespace

Variables harmless_variables(std::span<const HostFacts> host_facts,
                             std::span<const std::string> environment) {
  bool has_fabric = false;
  bool has_gpus = false;
  for (const HostFacts& host : host_facts) {
    has_gpus |= host.amount(fact::gpus) > 0;
    const std::string devices = host.text(fact::fabrics);
    for (const std::string_view device : words(devices, ",")) {
      // UCX serves Mellanox's devices. Any other device may need libfabric or PSM.
      if (device != fact::none && !device.starts_with("mlx")) return {};
      has_fabric |= device != fact::none;
    }
  }
  // A variable replaces the list in the site's file, so each names all that sites exclude.
  Variables variables{"OMPI_MCA_mtl=^ofi,psm,psm2"};
  if (!has_fabric) variables.emplace_back("OMPI_MCA_btl=^ofi,openib,uct,usnic");
  // UCX and libfabric also carry data between GPUs.
  if (!has_fabric && !has_gpus)
    variables.insert(variables.end(),
                     {"OMPI_MCA_pml=^ucx", "UCX_TLS=self,sm,tcp", "FI_PROVIDER=tcp"});
  std::erase_if(variables, [&](const std::string& variable) {
    return find_variable(environment, variable_name(variable)).has_value();
  });
  return variables;
}

// Runs with and without the settings alternate, so that a change in load affects both.
std::optional<StartupTiming> measure_startup(
    const Variables& candidates, const std::function<TestResult(const Variables&)>& run) {
  StartupTiming best{.launcher = Duration::max(), .mpi = Duration::max()};
  Duration tuned = Duration::max();
  bool helps = !candidates.empty();
  for (int round = 0; round < timing_rounds; ++round) {
    const TestResult plain = run({});
    if (!plain.passed()) return std::nullopt;
    best.launcher = std::min(best.launcher, plain.took - plain.ranks_took);
    best.mpi = std::min(best.mpi, plain.ranks_took);
    if (!helps) continue;
    const TestResult other = run(candidates);
    helps = other.passed();
    tuned = std::min(tuned, other.ranks_took);
  }
  if (helps && is_clearly_faster(tuned, best.mpi)) {
    best.variables = without_useless_ones(candidates, tuned + (best.mpi - tuned) / 5, run);
    best.mpi_with_variables = tuned;
  }
  return best;
}

}  // namespace ramify::cmd::doctor
