#include "pmi/pmix/data_store.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace ramify::pmi::pmix {
namespace {

struct SharedStore {
  std::string_view name;
  Release first;
  Release end;
};

constexpr std::array shared_stores{
    SharedStore{"ds12", min_server_release, {5, 0, 0}},
    SharedStore{"ds21", min_server_release, {5, 0, 0}},
    SharedStore{"shmem", {5, 0, 0}, {5, 0, 2}},
    SharedStore{"shmem2", {5, 0, 2}, first_unknown_release},
};

// A setting that begins with ^ only excludes stores, which hash alone obeys.
std::vector<SharedStore> shared_stores_in(std::string_view setting) {
  std::vector<SharedStore> named;
  if (trim(setting).starts_with('^')) return named;
  for (const std::string_view name : split(setting, ',')) {
    const auto* const store = std::ranges::find(shared_stores, trim(name), &SharedStore::name);
    if (store != shared_stores.end()) named.push_back(*store);
  }
  return named;
}

}  // namespace

DataStore::DataStore(std::string_view setting, Release server) {
  for (const auto& [name, first, end] : shared_stores_in(setting)) {
    if (server < first || server >= end) continue;
    name_ = name;
    return;
  }
}

bool DataStore::may_be_shared(std::string_view setting) {
  return !shared_stores_in(setting).empty();
}

}  // namespace ramify::pmi::pmix
