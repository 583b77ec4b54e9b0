#include "launcher/spec/hostfile.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/fd.h"
#include "base/host_list.h"
#include "base/ids.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

constexpr std::size_t max_hostfile_size = std::size_t{256} * 1024 * 1024;
constexpr std::size_t max_hostfile_line = std::size_t{16} * 1024 * 1024;

using Kind = HostTable::Mention::Kind;

Result<std::uint32_t> parse_slots(std::string_view text) {
  const auto slots = parse_number<std::uint32_t>(text);
  if (slots && *slots <= max_ranks_per_host) return *slots;
  return fail("{} is not a number of slots from 0 to {}", quote(text), max_ranks_per_host);
}

bool means_all_cores(std::string_view slots) { return slots == "*" || lowercase(slots) == "auto"; }

// Makes "slots = 4" and "n1 : 4" read like "slots=4" and "n1:4". Two colons belong to an address.
std::string remove_spaces_around_separators(std::string_view line) {
  std::string closed;
  for (const std::string_view word : words(line)) {
    const bool joins = closed.empty() || closed.ends_with('=') || word.starts_with('=') ||
                       (closed.ends_with(':') && !closed.ends_with("::")) ||
                       (word.starts_with(':') && !word.starts_with("::"));
    closed.append(joins ? "" : " ").append(word);
  }
  return closed;
}

// `is_in_block` says whether a comment that began with /* is still open.
std::string remove_comments(std::string_view line, bool& is_in_block) {
  std::string kept;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::string_view pair = line.substr(i, 2);
    if (pair == (is_in_block ? "*/" : "/*")) {
      is_in_block = !is_in_block;
      kept += ' ';
      ++i;
    } else if (!is_in_block) {
      if (line[i] == '#' || pair == "//") break;
      kept += line[i];
    }
  }
  return kept;
}

struct NameAndSlots {
  std::string name;
  std::optional<std::string_view> slots;
};

// An IPv6 address needs brackets before a count, unless the two together are no address.
NameAndSlots split_entry(std::string_view entry) {
  if (is_ipv6_address(entry)) return {std::string(entry)};
  const std::size_t colon = entry.rfind(':');
  const bool has_slots = colon != npos && entry.find(']', colon) == npos;
  NameAndSlots parts{std::string(entry.substr(0, has_slots ? colon : npos))};
  if (has_slots) parts.slots = entry.substr(colon + 1);

  std::string& name = parts.name;
  const std::size_t start = name.starts_with('[') ? 0 : name.find('@') + 1;
  if (name.ends_with(']') && name[start] == '[' && name.find(':') != npos)
    name.erase(start, 1).pop_back();
  return parts;
}

bool is_setting(std::string_view word) {
  return word.find('=') != npos || word.find_first_not_of("-0123456789") == npos;
}

// A rankfile serves as a hostfile: "rank 0=n1 slot=0" gives n1 one slot.
std::optional<std::string_view> host_of_rank(std::span<const std::string_view> line) {
  const bool is_rank = line.size() > 1 && lowercase(line[0]) == "rank" &&
                       parse_number<std::uint32_t>(split(line[1], '=').front());
  const std::size_t equals = is_rank ? line[1].find('=') : npos;
  return equals == npos ? std::nullopt : std::optional(line[1].substr(equals + 1));
}

}  // namespace

// What follows a host's name on a line of a hostfile.
struct HostTable::Settings {
  bool is_in_file = false;
  std::optional<std::string_view> slots;
  std::optional<std::string_view> max_slots;
  std::optional<std::string_view> user;
  std::optional<std::string_view> port;
  std::optional<std::string_view> interface_name;
  std::optional<std::string_view> binding;

  std::optional<std::string_view> stated_slots() const { return slots ? slots : max_slots; }

  // `line` holds the words, which commas or spaces separate.
  Status read(std::span<const std::string_view> all, std::string_view line) {
    bool is_in_binding = false;
    for (const std::string_view word : all) {
      // The value of binding=user:0,1 goes on after a comma.
      if (is_in_binding && line[word.data() - line.data() - 1] == ',') {
        binding = std::string_view(binding->begin(), word.end());
        continue;
      }
      if (!is_setting(word)) return fail("unexpected {}. Give each host its own line", quote(word));
      if (Status known = read(word); !known) return known;
      is_in_binding = lowercase(word).starts_with("binding=");
    }
    return {};
  }

  Status read(std::string_view word) {
    const std::size_t equals = word.find('=');
    std::string key = equals == npos ? "slots" : lowercase(word.substr(0, equals));
    std::ranges::replace(key, '-', '_');
    using Member = std::optional<std::string_view> Settings::*;
    constexpr auto keys = std::to_array<std::pair<std::string_view, Member>>({
        {"slots cpu count", &Settings::slots},
        {"max_slots slots_max max_cpu cpu_max max_count count_max", &Settings::max_slots},
        {"user username user_name", &Settings::user},
        {"port", &Settings::port},
        {"ifhn", &Settings::interface_name},
        {"binding", &Settings::binding},
        // Each host counts these for itself.
        {"boards sockets sockets_per_board cores cores_per_socket", nullptr},
    });
    for (const auto& [names, member] : keys) {
      if (std::ranges::count(words(names), key) == 0) continue;
      if (!member) return {};
      if (this->*member) return fail("{} is given twice", quote(key));
      this->*member = word.substr(equals + 1);
      return {};
    }
    return fail("unknown key {}. Write a host like 'n1 slots=4' or 'n1:4'",
                quote(word.substr(0, equals)));
  }
};

Status for_each_host_line(std::string_view text, std::string_view name,
                          const std::function<Status(std::string_view)>& take) {
  const auto lines = split_lines(text);
  if (!lines) return fail("{}: {}", name, lines.error().message);
  bool is_in_block = false;
  for (std::size_t number = 0; const std::string_view whole : *lines) {
    ++number;
    if (whole.size() > max_hostfile_line)
      return fail("{}:{}: a line has at most 16 MiB", name, number);
    const std::string line = remove_spaces_around_separators(remove_comments(whole, is_in_block));
    if (line.empty()) continue;
    if (const Status taken = take(line); !taken)
      return fail("{}:{}: {}", name, number, taken.error().message);
  }
  if (is_in_block) return fail("{}: a comment that begins with /* has no */", name);
  return {};
}

Status HostTable::add_list(std::string_view list) {
  const bool is_negated = list.starts_with("!^");
  auto entries = split_host_list(list.substr(is_negated ? 2 : 0));
  Settings settings;
  if (!entries.empty() && entries.back().starts_with("port=")) {
    settings.port = split(entries.back(), '=')[1];
    entries.pop_back();
  }
  if (entries.empty()) return fail("the list names no host");
  for (const std::string_view entry : entries) {
    if (Status added = add_entry(fmt::format("{}{}", is_negated ? "^" : "", entry), settings);
        !added)
      return added;
  }
  return {};
}

Status HostTable::add_file(const std::string& path) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  ReadResult block{.ended = !file, .error = file ? 0 : errno};
  while (!block.ended && text.size() <= max_hostfile_size && block.data.find('\0') == npos) {
    block = read_some(file.get());
    text += block.data;
  }
  if (block.error)
    return fail("cannot read the hostfile {}: {}", quote(path), errno_text(block.error));
  if (text.size() > max_hostfile_size) return fail("{}: a hostfile has at most 256 MiB", path);
  return add_file_text(text, path);
}

Status HostTable::add_file_text(std::string_view text, std::string_view name) {
  const std::size_t earlier = mentions_.size();
  Status added = for_each_host_line(text, name, std::bind_front(&HostTable::add_line, this));
  if (added && mentions_.size() == earlier && !has_other_source_)
    return fail("{}: the hostfile names no host", name);
  return added;
}

Status HostTable::add_line(std::string_view line) {
  const auto entries = split_host_list(line);
  if (entries.empty() || entries.front().find('=') != npos) {
    return fail("{} does not begin with a host's name", quote(line));
  }
  if (const auto host = host_of_rank(entries))
    return add_entry(*host, {.is_in_file = true, .slots = "1"});

  const auto first_setting = std::find_if(entries.begin() + 1, entries.end(), is_setting);
  if (first_setting != entries.end() && first_setting - entries.begin() > 1) {
    return fail("unexpected {}. Write a host like 'n1 slots=4' or 'n1:4'", quote(entries[1]));
  }
  Settings settings{.is_in_file = true};
  if (Status read = settings.read({first_setting, entries.end()}, line); !read) return read;
  if (settings.max_slots) {
    if (const auto most = parse_slots(*settings.max_slots); !most) return fail(most.error());
  }
  has_slots_key_ |= settings.slots || settings.max_slots;
  for (auto entry = entries.begin(); entry != first_setting; ++entry) {
    if (Status added = add_entry(*entry, settings); !added) return added;
  }
  return {};
}

Status HostTable::add_entry(std::string_view entry, const Settings& settings) {
  const bool is_excluded = entry.starts_with('^');
  // The number in "+e:2" counts hosts, and not slots.
  const auto [name, after_colon] = lowercase(entry).starts_with("+e")
                                       ? NameAndSlots{std::string(entry)}
                                       : split_entry(entry.substr(is_excluded ? 1 : 0));
  if (name.empty()) return fail("bad host {}: it has no name", quote(entry));
  if (after_colon && settings.slots) return fail("the slots are given twice");
  has_colon_in_file_ |= after_colon && settings.is_in_file && !name.starts_with('+');

  Mention mention{.is_in_file = settings.is_in_file};
  const auto slots = after_colon ? after_colon : settings.stated_slots();
  if (slots && means_all_cores(*slots)) {
    mention.kind = Kind::all_cores;
  } else if (slots) {
    const auto count = parse_slots(*slots);
    const std::string subject = after_colon ? fmt::format("bad host {}: ", quote(entry)) : "";
    if (!count) return fail("{}{}", subject, count.error().message);
    mention.slots = *count;
  }
  if (entry.starts_with('+')) return add_relative(name, mention);
  if (is_excluded) mention = {.slots = 0, .kind = Kind::excluded};

  auto names = expand_hosts(settings.user ? fmt::format("{}@{}", *settings.user, name) : name);
  if (!names) return fail(names.error());
  // Repeats count, or a short list could name the same million hosts over and over.
  if (names->size() > 1) named_by_ranges_ += names->size();
  if (named_by_ranges_ > max_hosts) return fail("the ranges name over {} hosts", max_hosts);
  for (std::string& each : *names) {
    add_mention(std::move(each), mention);
    if (Status applied = apply(settings, mentions_.back().host); !applied) return applied;
  }
  if (hosts_.size() > max_hosts) return fail("a step can have at most {} hosts", max_hosts);
  return {};
}

Status HostTable::add_relative(std::string_view name, Mention mention) {
  const std::string lower = lowercase(name);
  const auto number_after = [&](std::string_view prefix) {
    return lower.starts_with(prefix) ? parse_number<std::uint32_t>(name.substr(prefix.size()))
                                     : std::nullopt;
  };
  if (const auto position = number_after("+n")) {
    mention.kind = Kind::numbered;
    mention.host = *position;
  } else if (lower == "+e" || number_after("+e:") > 0U) {
    mention.kind = Kind::empty;
    mention.host = number_after("+e:").value_or(0);
  } else {
    return fail("bad host {}: write a relative one as +n2, +e or +e:2", quote(name));
  }
  if (!has_other_source_) return fail("only mpirun takes a relative host, such as {}", quote(name));
  mentions_.push_back(mention);
  return {};
}

// "n1" and "ada@n1" are one host, which keeps the login. "ada@n1" and "bob@n1" are two.
void HostTable::add_mention(std::string name, Mention mention) {
  const std::string lower = lowercase(name);
  const std::size_t at = lower.find('@');
  auto found = by_lowercase_name_.try_emplace(lower.substr(at + 1), hosts_.size());
  if (!found.second && at != npos) {
    std::string& known = hosts_[found.first->second].name;
    if (known.find('@') == npos) known = name;
    if (lowercase(known) != lower) found = by_lowercase_name_.try_emplace(lower, hosts_.size());
  }
  mention.host = found.first->second;
  mentions_.push_back(mention);
  if (found.second) {
    hosts_.push_back({std::move(name), mention.slots});
  } else {
    std::optional<std::uint32_t>& total = hosts_[mention.host].slots;
    total = std::min(total.value_or(1) + mention.slots.value_or(1), max_ranks);
  }
  if (mention.kind == Kind::excluded) excluded_.insert(mention.host);
  if (excluded_.contains(mention.host)) hosts_[mention.host].slots = 0;
}

Status HostTable::apply(const Settings& settings, std::size_t host) {
  Node& node = hosts_[host];
  if (settings.port) {
    const auto port = parse_number<std::uint16_t>(*settings.port);
    if (port.value_or(0) == 0)
      return fail("{} is not a port from 1 to 65535", quote(*settings.port));
    if (node.ssh_port != 0 && node.ssh_port != *port) {
      return fail("{} has the port {} already. To use both, give each a name in ~/.ssh/config",
                  node.name, node.ssh_port);
    }
    node.ssh_port = *port;
  }
  if (settings.interface_name)
    node.variables = {fmt::format("MPICH_INTERFACE_HOSTNAME={}", *settings.interface_name)};
  if (settings.binding) bindings_[host] = *settings.binding;
  return {};
}

}  // namespace ramify::spec
