#include "launcher/cmd/mpirun/directives.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace ramify::cmd::mpirun {
namespace {

// A directive, and the option that does the same. One without an option changes nothing here.
struct Equivalent {
  std::string_view directive;
  std::optional<MpirunOption> option;
  bool is_opposite = false;  // The directive's "false" stands for the option.
};

constexpr auto display_equivalents = std::to_array<Equivalent>({
    {"allocation", MpirunOption("display-allocation")},
    {"bindings", MpirunOption("report-bindings")},
    {"map", MpirunOption("display-map")},
    {"map-devel", MpirunOption("display-map")},
    {"topology", MpirunOption("report-bindings")},
    {"cpus", MpirunOption("report-bindings")},
});

constexpr auto runtime_equivalents = std::to_array<Equivalent>({
    {"error-nonzero-status", MpirunOption("allow-nonzero-status"), true},
    {"abort-nonzero-status", MpirunOption("allow-nonzero-status"), true},
    {"donotlaunch", MpirunOption("do-not-launch")},
    {"exec-agent", MpirunOption("exec-agent")},
    {"timeout", MpirunOption("timeout")},
    {"spawn-timeout", MpirunOption("spawn-timeout")},
    {"get-stack-traces", MpirunOption("get-stack-traces")},
    {"report-state-on-timeout", MpirunOption("report-state-on-timeout")},
    {"output-proctable", MpirunOption("output-proctable")},
    {"report-child-jobs-separately", MpirunOption("report-child-jobs-separately")},
    {"recoverable", MpirunOption("enable-recovery")},
    {"notifyerrors", MpirunOption("enable-recovery")},
    {"autorestart", MpirunOption("continuous")},
    {"continuous", MpirunOption("continuous")},
    {"max-restarts", MpirunOption("max-restarts")},
    {"stop-on-exec", MpirunOption("stop-on-exec")},
    {"stop-in-init", MpirunOption("stop-on-exec")},
    {"stop-in-app", MpirunOption("stop-on-exec")},
    {"default-exec-agent"},
    {"show-progress"},
    {"aggregate-help-messages"},
    {"fwd-environment"},
});

Result<std::string_view> full_name_of(std::string_view word, std::string_view names) {
  const std::string lower = lowercase(word);
  std::vector<std::string_view> matches;
  for (const std::string_view name : words(names)) {
    if (name == lower) return name;
    if (name.starts_with(lower)) matches.push_back(name);
  }
  if (matches.size() == 1) return matches.front();
  if (matches.empty()) return fail("{} is none of {}", quote(word), join(words(names), ", "));
  return fail("{} is short for several directives: {}", quote(word), join(matches, ", "));
}

// A qualifier follows a colon, and is read as one more directive. But a value, such as a time or a
// path, may hold colons of its own.
std::vector<std::string_view> split_qualifiers(std::string_view item, std::string_view names) {
  std::vector<std::string_view> parts;
  for (std::size_t colon = item.rfind(':'); colon != npos; colon = item.rfind(':')) {
    const std::string_view last = item.substr(colon + 1);
    if (item.find('=') < colon && std::ranges::count(words(names), lowercase(last)) == 0) break;
    parts.push_back(last);
    item = item.substr(0, colon);
  }
  parts.push_back(item);
  std::erase(parts, "");
  return parts;
}

// A directive that has no value is true.
Result<bool> parse_truth(std::string_view text) {
  const std::string lower = lowercase(text);
  if (const auto count = parse_number<int>(lower)) return *count != 0;
  const auto abbreviates = [&](std::string_view word) { return word.starts_with(lower); };
  if (abbreviates("true") || abbreviates("yes")) return true;
  if (abbreviates("false") || abbreviates("no")) return false;
  return fail("{} is neither true nor false", quote(text));
}

void add_equivalent(MpirunOptions& options, const Equivalent& equivalent, const std::string& value,
                    const std::string& source) {
  const MpirunOption id = *equivalent.option;
  const auto table = mpirun_table.options();
  const Option& option = *std::ranges::find(table, id.name(), &Option::name);
  if (option.takes_value() && value.empty())
    return options.fail(fmt::format("{} must be followed by ={}", source, option.value));
  // The value of "topo=n1" names hosts, and that of "max-restarts=0" asks for nothing.
  const bool has_truth = option.value.empty() && id != MpirunOption("report-bindings");
  const Result<bool> is_true = has_truth ? parse_truth(value) : Result<bool>(value != "0");
  if (!is_true) return options.fail(fmt::format("{}: {}", source, is_true.error().message));
  if (*is_true == equivalent.is_opposite) return;
  if (option.support == Support::refused)
    return options.fail(fmt::format("{}: {}", source, option.text));
  options.erase_inherited({id});
  options.inherit(id, {value}, source);
}

void expand(MpirunOptions& options, MpirunOption list, std::span<const Equivalent> equivalents) {
  if (!options.has(list)) return;
  std::string names;
  for (const Equivalent& each : equivalents) names += fmt::format("{} ", each.directive);
  for (const auto& [name, value] : read_directives(options, list, names)) {
    const Equivalent& found = *std::ranges::find(equivalents, name, &Equivalent::directive);
    if (found.option)
      add_equivalent(options, found, value, fmt::format("{} {}", options.spelling(list), name));
  }
}

}  // namespace

Directives read_directives(MpirunOptions& options, MpirunOption option, std::string_view names) {
  Directives directives;
  for (const auto& occurrence : options.all(option)) {
    for (const std::string_view item : words(occurrence.values.front(), ",")) {
      for (const std::string_view part : split_qualifiers(trim(item), names)) {
        const std::size_t equals = part.find('=');
        if (const auto name = full_name_of(part.substr(0, equals), names)) {
          directives[*name] = equals == npos ? "" : part.substr(equals + 1);
        } else {
          options.fail(fmt::format("{}: {}", occurrence.source, name.error().message));
        }
      }
    }
  }
  return directives;
}

void expand_directives(MpirunOptions& options) {
  expand(options, "display", display_equivalents);
  expand(options, "runtime-options", runtime_equivalents);
}

}  // namespace ramify::cmd::mpirun
