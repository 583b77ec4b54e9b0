#include "launcher/spec/transport_options.h"

#include "base/choice.h"
#include "base/environment.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

// The settings must fit in a bootstrap request.
constexpr std::size_t max_fabric_settings_size = std::size_t{32} * 1024;

template <class Choice>
Result<Choice> choose_by_variable(std::string_view variable,
                                  const std::map<std::string, Choice>& names, Choice fallback,
                                  const InvocationContext& context) {
  const std::string_view text = trim(find_variable(context.environment, variable).value_or(""));
  if (text.empty()) return fallback;
  const auto choice = parse_choice(text, names);
  if (!choice) return fail("{}: {}", variable, choice.error().message);
  return *choice;
}

}  // namespace

std::map<std::string, Transport> transport_names() {
  return {{"tcp", Transport::tcp}, {"pipe", Transport::pipe}, {"ofi", Transport::ofi}};
}

std::map<std::string, pmi::ModexPolicy> pmix_data_names() {
  using enum pmi::ModexPolicy;
  return {{"auto", by_size}, {"whole", whole}, {"stored", stored}};
}

tree::net::FabricSettings fabric_settings_of(const InvocationContext& context) {
  tree::net::FabricSettings settings;
  std::ranges::copy_if(
      context.environment, std::back_inserter(settings), [](const std::string& entry) {
        return entry.starts_with("FI_") || variable_name(entry) == "RAMIFY_LIBFABRIC";
      });
  return settings;
}

Result<Transport> transport_of(const JobSpec& spec, const InvocationContext& context) {
  if (spec.policy.transport) return *spec.policy.transport;
  return choose_by_variable("RAMIFY_TRANSPORT", transport_names(), Transport::tcp, context);
}

Result<pmi::ModexPolicy> pmix_data_of(const JobSpec& spec, const InvocationContext& context) {
  const proto::RankOptions& options = spec.tasks.options;
  if (options.has_pmix_data()) return static_cast<pmi::ModexPolicy>(options.pmix_data());
  return choose_by_variable("RAMIFY_PMIX_DATA", pmix_data_names(), pmi::ModexPolicy::by_size,
                            context);
}

Status check_transport(const JobSpec& spec, const InvocationContext& context) {
  const Result<Transport> transport = transport_of(spec, context);
  if (!transport) return fail(transport.error());
  if (const auto policy = pmix_data_of(spec, context); !policy) return fail(policy.error());
  if (*transport != Transport::ofi) return {};
  const tree::net::FabricSettings settings = fabric_settings_of(context);
  const Status usable = join(settings, "   ").size() > max_fabric_settings_size
                            ? fail("the FI_* variables hold more than 32 KiB. Unset some")
                            : tree::net::check_fabric(settings);
  return usable ? usable : fail("the transport ofi: {}", usable.error().message);
}

}  // namespace ramify::spec
