#include "launcher/spec/transport_options.h"

#include <fmt/format.h>

#include "base/choice.h"
#include "base/environment.h"

namespace ramify::spec {
namespace {

constexpr std::size_t max_fabric_settings_size =
    std::size_t{32} * 1024;  // They go in an invitation.

template <class Choice>
Status choose_by_variable(std::optional<Choice>& choice, std::string_view variable,
                          const std::map<std::string, Choice>& names,
                          const InvocationContext& caller) {
  const std::string_view text = trim(find_variable(caller.environment, variable).value_or(""));
  if (choice || text.empty()) return {};
  return parse_choice(text, names)
      .map([&](Choice chosen) { choice = chosen; })
      .map_error([&](const Error& error) {
        return Error{fmt::format("{}: {}", variable, error.message)};
      });
}

Status check_fabric_of(const InvocationContext& caller) {
  const tree::net::FabricSettings settings = fabric_settings_of(caller);
  if (fmt::formatted_size("{}", fmt::join(settings, "   ")) > max_fabric_settings_size)
    return fail("the FI_* variables hold more than 32 KiB. Unset some");
  return tree::net::check_fabric(settings);
}

}  // namespace

const std::map<std::string, StepSpec::Transport>& transport_names() {
  using enum StepSpec::Transport;
  static const std::map<std::string, StepSpec::Transport> names{
      {"tcp", tcp}, {"pipe", pipe}, {"ofi", ofi}};
  return names;
}

const std::map<std::string, pmi::ModexPolicy>& pmix_data_names() {
  using enum pmi::ModexPolicy;
  static const std::map<std::string, pmi::ModexPolicy> names{
      {"auto", by_size}, {"whole", whole}, {"stored", stored}};
  return names;
}

tree::net::FabricSettings fabric_settings_of(const InvocationContext& caller) {
  tree::net::FabricSettings settings;
  std::ranges::copy_if(
      caller.environment, std::back_inserter(settings), [](const std::string& entry) {
        return entry.starts_with("FI_") || variable_name(entry) == "RAMIFY_LIBFABRIC";
      });
  return settings;
}

Status resolve_transport(StepSpec& request, const InvocationContext& caller) {
  return choose_by_variable(request.transport, "RAMIFY_TRANSPORT", transport_names(), caller)
      .and_then([&] {
        return choose_by_variable(request.pmix_data, "RAMIFY_PMIX_DATA", pmix_data_names(), caller);
      })
      .and_then([&]() -> Status {
        if (request.transport != StepSpec::Transport::ofi) return {};
        const Status usable = check_fabric_of(caller);
        return usable ? usable : fail("the transport ofi: {}", usable.error().message);
      });
}

}  // namespace ramify::spec
