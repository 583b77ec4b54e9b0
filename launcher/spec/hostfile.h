#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "launcher/spec/allocation.h"

namespace ramify::spec {

// Collects hosts from lists and files. Each mention of a host adds to its slots.
class HostTable {
 public:
  // "n[01-04],big:8".
  Status add_list(std::string_view list);
  // The text may be in the format of Open MPI, Hydra or PBS. `name` is the file's, for messages.
  Status add_file_text(std::string_view text, std::string_view name);
  Status add_file(const std::string& path);

  const std::vector<Node>& hosts() const { return hosts_; }

  struct Mention {
    std::size_t host;
    std::optional<std::uint32_t> slots;
  };
  // The entries in the order in which they were written.
  const std::vector<Mention>& mentions() const { return mentions_; }
  // Whether a file has written slots as "slots=4", or as "n1:4".
  bool has_slots_key() const { return has_slots_key_; }
  bool has_colon_in_file() const { return has_colon_in_file_; }

 private:
  Status add_line(std::string_view line);
  Status add_entry(std::string_view entry, std::optional<std::uint32_t> slots);

  std::vector<Node> hosts_;
  std::unordered_map<std::string, std::size_t> by_lowercase_name_;
  std::size_t named_by_ranges_ = 0;
  std::vector<Mention> mentions_;
  bool has_slots_key_ = false;
  bool has_colon_in_file_ = false;
};

}  // namespace ramify::spec
