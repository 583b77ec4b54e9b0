#include "launcher/spec/transport_options.h"

#include "base/choice.h"
#include "base/environment.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

// The settings must fit in a bootstrap request.
constexpr std::size_t max_fabric_settings_size = std::size_t{32} * 1024;

template <class Choice>
Status read_variable(Environment environment, std::string_view name,
                     const std::map<std::string, Choice>& names, Choice& choice) {
  const std::string_view text = trim(find_variable(environment, name).value_or(""));
  const Result<Choice> chosen = text.empty() ? choice : parse_choice(text, names);
  if (!chosen) return fail("{}: {}", name, chosen.error().message);
  choice = *chosen;
  return {};
}

}  // namespace

std::map<std::string, Transport> transport_names() {
  return {{"tcp", Transport::tcp}, {"pipe", Transport::pipe}, {"ofi", Transport::ofi}};
}

std::map<std::string, pmi::ModexPolicy> pmix_data_names() {
  using enum pmi::ModexPolicy;
  return {{"auto", by_size}, {"whole", whole}, {"stored", stored}};
}

Result<TransportOptions> transport_options_of(const JobSpec& spec, Environment environment) {
  TransportOptions chosen{spec.policy.transport.value_or(Transport::tcp)};
  Status read;
  if (!spec.policy.transport)
    read = read_variable(environment, "RAMIFY_TRANSPORT", transport_names(), chosen.transport);
  if (spec.tasks.options.has_pmix_data()) {
    chosen.pmix_data = static_cast<pmi::ModexPolicy>(spec.tasks.options.pmix_data());
  } else if (read) {
    read = read_variable(environment, "RAMIFY_PMIX_DATA", pmix_data_names(), chosen.pmix_data);
  }
  if (!read || chosen.transport != Transport::ofi) return read.map([&] { return chosen; });
  for (const std::string& entry : environment) {
    if (entry.starts_with("FI_") || variable_name(entry) == "RAMIFY_LIBFABRIC")
      chosen.fabric_settings.push_back(entry);
  }
  if (join(chosen.fabric_settings, "   ").size() <= max_fabric_settings_size) return chosen;
  return fail("the transport ofi: the FI_* variables hold more than 32 KiB. Unset some");
}

}  // namespace ramify::spec
