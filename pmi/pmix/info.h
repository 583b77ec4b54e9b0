#pragma once

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "pmi/messages.pb.h"
#include "pmi/pmix/library.h"

// C++ helpers for libpmix's data types.

namespace ramify::pmi::pmix {

inline pmix_proc_t pmix_process(const std::string& name_space, Rank rank) {
  pmix_proc_t process{.rank = number(rank)};
  name_space.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

inline pmix_proc_t pmix_process(const proto::ProcessName& process) {
  return pmix_process(process.name_space(), Rank{process.rank()});
}

inline std::span<char* const> until_null(char* const* strings) {
  std::size_t count = 0;
  while (strings && strings[count]) ++count;
  return {strings, count};
}

// A buffer for PMIx_Data_unpack, which points into `bytes`.
inline pmix_data_buffer_t buffer_over(std::string& bytes) {
  return {bytes.data(), bytes.data() + bytes.size(), bytes.data(), bytes.size(), bytes.size()};
}

// An owned array of pmix_info_t, whose PMIx types follow from the C++ ones.
class InfoArray {
 public:
  InfoArray() = default;
  InfoArray(const InfoArray&) = delete;
  InfoArray& operator=(const InfoArray&) = delete;
  ~InfoArray() {
    for (pmix_info_t& info : entries_) libpmix().value_destruct(&info.value);
  }

  void add(const char* key, bool value) { add(key, PMIX_BOOL, &value); }
  void add(const char* key, std::uint16_t value) { add(key, PMIX_UINT16, &value); }
  void add(const char* key, std::uint32_t value) { add(key, PMIX_UINT32, &value); }
  void add(const char* key, Rank value) { add(key, PMIX_PROC_RANK, &value); }
  void add(const char* key, const std::string& value) { add(key, PMIX_STRING, value.c_str()); }
  void add(const char* key, std::size_t value) { add(key, PMIX_SIZE, &value); }
  void add(const char* key, const pmix_proc_t& value) { add(key, PMIX_PROC, &value); }
  void add(const char* key, const Bytes& value) {
    const pmix_byte_object_t object{const_cast<char*>(value.view().data()), value.size()};
    add(key, PMIX_BYTE_OBJECT, &object);
  }
  void add(const char* key, const char* value) = delete;  // It would be taken for a bool.

  // Copies `*value`, except that with PMIX_POINTER it stores the address itself.
  void add(const char* key, pmix_data_type_t type, const void* value) {
    libpmix().info_load(&entries_.emplace_back(), key, value, type);
  }
  template <class Element>
  void add(const char* key, pmix_data_type_t type, std::span<Element> elements) {
    const pmix_data_array_t array{type, elements.size(), elements.data()};
    add(key, PMIX_DATA_ARRAY, &array);
  }
  void add(const char* key, InfoArray& nested) { add(key, PMIX_INFO, std::span(nested.entries_)); }
  // Adds each entry that pack() has encoded as a PMIX_INFO.
  void add_packed(std::string bytes) {
    pmix_data_buffer_t buffer = buffer_over(bytes);
    while (buffer.unpack_ptr < buffer.pack_ptr) {
      pmix_info_t entry{};
      std::int32_t count = 1;
      if (libpmix().data_unpack(nullptr, &buffer, &entry, &count, PMIX_INFO) != PMIX_SUCCESS) break;
      entries_.push_back(entry);
    }
  }

  pmix_info_t* data() { return entries_.data(); }
  std::size_t size() const { return entries_.size(); }

 private:
  std::vector<pmix_info_t> entries_;
};

// Answers a request of libpmix's, which deletes `results` when it has finished with them.
inline void reply_with_info(pmix_status_t status, InfoArray* results, pmix_info_cbfunc_t done,
                            void* context) {
  const auto release = [](void* held) { delete static_cast<InfoArray*>(held); };
  done(status, results->data(), results->size(), context, release, results);
}

// Appends one value to `out` with PMIx_Data_pack.
template <class Value>
pmix_status_t pack(std::string& out, Value value, pmix_data_type_t type) {
  pmix_data_buffer_t buffer{};
  const pmix_status_t status = libpmix().data_pack(nullptr, &buffer, &value, 1, type);
  out.append(buffer.base_ptr, buffer.base_ptr + buffer.bytes_used);
  std::free(buffer.base_ptr);
  return status;
}

}  // namespace ramify::pmi::pmix
