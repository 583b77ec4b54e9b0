#pragma once

// Host lists and hostfiles, in the spellings of Open MPI, Hydra, Intel MPI and PBS.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "launcher/spec/allocation.h"

namespace ramify::spec {

// Gives `take` each line of a hostfile or a rankfile that holds more than comments, with no spaces
// around '=' and ':'. An error gains the file's name and the line's number.
Status for_each_host_line(std::string_view text, std::string_view name,
                          const std::function<Status(std::string_view)>& take);

// Collects hosts from lists and files. Each mention of a host adds to its slots.
class HostTable {
 public:
  // For a caller that knows other hosts, such as a job's. An entry may then refer to those, and a
  // file may be empty.
  void allow_other_source() { has_other_source_ = true; }

  // "n[01-04],big:8,[fd00::3]:2". A last entry "port=2345" holds for all of them.
  Status add_list(std::string_view list);
  // `name` is the file's, for messages.
  Status add_file_text(std::string_view text, std::string_view name);
  Status add_file(const std::string& path);

  // An excluded host has 0 slots.
  const std::vector<Node>& hosts() const { return hosts_; }
  // The text of each binding= in a file, by host.
  const std::map<std::size_t, std::string>& bindings() const { return bindings_; }

  struct Mention {
    enum class Kind : std::uint8_t {
      plain,
      all_cores,  // "n1:*".
      excluded,   // "^n1".
      numbered,   // "+n2". `host` is a position among the other source's hosts.
      empty,      // "+e:2". `host` is how many of those without ranks it wants, or 0 for all.
    };

    std::size_t host = 0;
    std::optional<std::uint32_t> slots;
    Kind kind = Kind::plain;
    bool is_in_file = false;
  };
  // The entries in the order in which they were written.
  const std::vector<Mention>& mentions() const { return mentions_; }
  // Whether a file has written slots as "slots=4", or as "n1:4".
  bool has_slots_key() const { return has_slots_key_; }
  bool has_colon_in_file() const { return has_colon_in_file_; }

 private:
  struct Settings;

  Status add_line(std::string_view line);
  Status add_entry(std::string_view entry, const Settings& settings);
  Status add_relative(std::string_view name, Mention mention);
  void add_mention(std::string name, Mention mention);
  Status apply(const Settings& settings, std::size_t host);

  std::vector<Node> hosts_;
  std::unordered_map<std::string, std::size_t> by_lowercase_name_;
  std::set<std::size_t> excluded_;
  std::map<std::size_t, std::string> bindings_;
  std::size_t named_by_ranges_ = 0;
  std::vector<Mention> mentions_;
  bool has_other_source_ = false;
  bool has_slots_key_ = false;
  bool has_colon_in_file_ = false;
};

}  // namespace ramify::spec
