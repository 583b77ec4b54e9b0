#pragma once

#include <cstddef>
#include <string_view>

#include "pmi/store/table.h"

// Records, in which keys and values lie in chunks and in a client's batches. See table.h.
namespace ramify::pmi::store {

inline constexpr std::size_t max_key_size = STORE_MAX_KEY_SIZE;
inline constexpr std::size_t max_value_size = STORE_MAX_VALUE_SIZE;

inline std::string_view key_of(const StoreRecord& record) { return {record.key, record.key_size}; }
inline std::string_view value_of(const StoreRecord& record) {
  return {record.value, record.value_size};
}
inline std::size_t size_of(const StoreRecord& record) {
  return STORE_RECORD_HEADER_SIZE + record.key_size + record.value_size;
}

// Returns whether the records were well formed.
template <class OnRecord>
bool for_each_record(std::string_view records, OnRecord on_record) {
  for (std::size_t offset = 0; offset < records.size();) {
    const StoreRecord record = store_read_record({records.data(), records.size()}, offset);
    if (!record.key) return false;
    on_record(record);
    offset += size_of(record);
  }
  return true;
}

}  // namespace ramify::pmi::store
