// Turns Intel MPI's I_MPI_PIN variables into its -binding option. Its library pins nothing under
// another launcher.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/mpirun/parameters.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::mpirun {
namespace {

// Reads "[3,c]", a hexadecimal mask for each rank.
Result<std::string> keys_of_masks(std::string_view text) {
  Strings ranks;
  for (std::string_view mask : words(text, "[], ")) {
    if (mask.starts_with("0x")) mask.remove_prefix(2);
    std::vector<std::size_t> cpus;
    for (std::size_t place = 0; place < mask.size(); ++place) {
      const std::size_t digit =
          std::string_view("0123456789abcdef").find(mask[mask.size() - 1 - place]);
      if (digit == npos) return fail("{} is not a hexadecimal mask", quote(mask));
      for (std::size_t bit = 0; bit < 4; ++bit) {
        if ((digit >> bit & 1) != 0) cpus.push_back(4 * place + bit);
      }
    }
    ranks.push_back(join(cpus, "+"));
  }
  return fmt::format("map={}", fmt::join(ranks, ","));
}

// Such as "socket", "4:compact" or "omp". Intel's default, "auto", leaves Ramify's in force.
Result<std::string> keys_of_domain(std::string_view text, Words environment) {
  if (text.starts_with('[')) return keys_of_masks(text);
  const auto parts = split(text, ':');
  const std::string threads = spec::value_in(environment, "OMP_NUM_THREADS");
  const std::string_view size = parts[0] == "omp" ? split(threads, ',').front() : parts[0];
  if (size.empty() || size == "auto") return "";
  const bool has_order = parts.size() > 1 && parts[1] != "platform";
  return fmt::format("domain={}{}{}", size, has_order ? ":" : "", has_order ? parts[1] : "");
}

// Such as "0,4-7", with one CPU for each rank, or "allcores:map=scatter".
Result<std::string> keys_of_processor_list(std::string_view text) {
  if (text.find_first_of(digits) != 0) {
    Strings keys;
    for (const std::string_view part : words(text, ":,")) {
      if (part == "all" || part == "allcores") {
        keys.emplace_back(part == "all" ? "cell=unit" : "cell=core");
      } else if (part.starts_with("map=")) {
        keys.emplace_back(part);
      } else {
        return fail("{} is none of all, allcores and map=ORDER. List the CPUs instead",
                    quote(part));
      }
    }
    return join(keys, ";");
  }
  std::vector<std::uint32_t> cpus;
  for (const std::string_view part : split(text, ',')) {
    const auto range = parse_cpu_list(part);
    if (!range) return fail(range.error());
    for (const Cpu cpu : range->members()) cpus.push_back(number(cpu));
    if (cpus.size() > max_cpus) return fail("a list has at most {} CPUs", max_cpus);
  }
  return fmt::format("map={}", fmt::join(cpus, ","));
}

std::string pinning_variable(Words environment, std::string_view name) {
  return lowercase(trim(spec::value_in(environment, name)));
}

bool is_pinning_off(Words environment) {
  return std::ranges::count(words("0 off no disable"), pinning_variable(environment, "I_MPI_PIN")) >
         0;
}

// Adds what the other variables say of every kind of pinning.
Meaning binding_with_keys(const std::string& keys, Words environment) {
  if (keys.empty()) return {};
  Strings all;
  for (const auto& [key, variable] :
       {std::pair("pin", "I_MPI_PIN"), std::pair("cell", "I_MPI_PIN_CELL"),
        std::pair("order", "I_MPI_PIN_ORDER")}) {
    if (const std::string value = pinning_variable(environment, variable); !value.empty())
      all.push_back(fmt::format("{}={}", key, value));
  }
  all.push_back(keys);
  return std::vector<ImpliedOption>{{"binding", join(all, ";")}};
}

}  // namespace

Meaning meaning::intel_domain(const ParameterValue& value) {
  return keys_of_domain(lowercase(value.text), value.environment)
      .and_then(
          [&](const std::string& keys) { return binding_with_keys(keys, value.environment); });
}

// Here 0 does not turn the parameter off: it is a CPU.
Meaning meaning::intel_excluded_processors(const ParameterValue& value) {
  if (value.text.empty() || is_pinning_off(value.environment)) return {};
  return fail(
      "no CPU can be left out this way. List the CPUs to use, or run mpiexec under taskset");
}

Meaning meaning::intel_processor_list(const ParameterValue& value) {
  if (is_pinning_off(value.environment)) return {};
  return keys_of_processor_list(lowercase(value.text)).and_then([&](const std::string& keys) {
    return binding_with_keys(keys, value.environment);
  });
}

}  // namespace ramify::cmd::mpirun
