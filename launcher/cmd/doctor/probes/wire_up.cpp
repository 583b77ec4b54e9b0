#include <cstdlib>
#include <functional>

#include "base/environment.h"
#include "launcher/cmd/doctor/probes/pmi_client.h"
#include "launcher/cmd/doctor/probes/probes.h"
#include "pmi/pmix/info.h"

namespace ramify::cmd::doctor::probes {
namespace {

using pmi::pmix::libpmix;

constexpr const char* test_key = "ramify.probe";

std::string test_value_of(std::uint32_t rank) { return fmt::format("value-of-{}", rank); }

// The next rank is usually on this host, and the rank half the step away on another.
Status check_values(std::uint32_t rank, std::uint32_t size,
                    const std::function<Result<std::string>(std::uint32_t)>& fetch) {
  for (const std::uint32_t peer : {(rank + 1) % size, (rank + size / 2) % size}) {
    const auto text = fetch(peer);
    if (!text) return fail(text.error());
    if (*text != test_value_of(peer))
      return fail("rank {} put {}, and {} came back", peer, quote(test_value_of(peer)),
                  quote(*text));
  }
  return {};
}

Status succeeded(std::string_view call, pmix_status_t status) {
  if (status == PMIX_SUCCESS) return {};
  return fail("{} failed: {}", call, libpmix().error_string(status));
}

template <class Read>
auto get_from_pmix(pmix_proc_t process, pmix_rank_t rank, const char* key, Read read) {
  process.rank = rank;
  pmix_value_t* value = nullptr;
  return succeeded("PMIx_Get", libpmix().get(&process, key, nullptr, 0, &value)).map([&] {
    auto content = read(*value);
    libpmix().value_destruct(value);
    std::free(value);
    return content;
  });
}

Status fence_with_pmix() {
  pmi::pmix::InfoArray options;
  options.add(PMIX_COLLECT_DATA, true);
  return succeeded("PMIx_Fence", libpmix().fence(nullptr, 0, options.data(), options.size()));
}

Status publish_with_pmix(std::string text) {
  pmix_value_t value{.type = PMIX_STRING, .data = {.string = text.data()}};
  return succeeded("PMIx_Put", libpmix().put(PMIX_GLOBAL, test_key, &value))
      .and_then([] { return succeeded("PMIx_Commit", libpmix().commit()); })
      .and_then(fence_with_pmix);
}

}  // namespace

Status probe_pmi(Words) {
  return PmiClient::init().and_then([](const PmiClient& pmi) {
    const auto fetch = [&](std::uint32_t peer) { return pmi.value_of(peer); };
    return pmi.publish(test_value_of(pmi.rank()))
        .and_then([&] { return check_values(pmi.rank(), pmi.size(), fetch); })
        .and_then([&] { return pmi.finalize(); });
  });
}

Status load_chosen_libpmix() {
  return pmi::pmix::load_libpmix(getenv_or(pmi::pmix::libpmix_variable));
}

Status probe_pmix(Words) {
  pmix_proc_t self{};
  const auto fetch = [&](std::uint32_t peer) {
    return get_from_pmix(self, peer, test_key, [](const pmix_value_t& value) {
      return std::string(value.type == PMIX_STRING ? value.data.string : "");
    });
  };
  return load_chosen_libpmix()
      .and_then([&] { return succeeded("PMIx_Init", libpmix().init(&self, nullptr, 0)); })
      .and_then([&] { return publish_with_pmix(test_value_of(self.rank)); })
      .and_then([&] {
        return get_from_pmix(self, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE,
                             [](const pmix_value_t& value) { return value.data.uint32; });
      })
      .and_then([&](std::uint32_t size) { return check_values(self.rank, size, fetch); })
      .and_then(fence_with_pmix)
      .and_then([] { return succeeded("PMIx_Finalize", libpmix().finalize(nullptr, 0)); });
}

}  // namespace ramify::cmd::doctor::probes
