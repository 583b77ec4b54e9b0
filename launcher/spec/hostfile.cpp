#include "launcher/spec/hostfile.h"

#include <fcntl.h>

#include <algorithm>

#include "base/fd.h"
#include "base/host_list.h"
#include "base/ids.h"
#include "base/text.h"

namespace ramify::spec {
namespace {

constexpr std::size_t max_hostfile_size = std::size_t{256} * 1024 * 1024;
constexpr std::size_t max_hostfile_line = std::size_t{16} * 1024 * 1024;

Result<std::uint32_t> parse_slots(std::string_view text) {
  const auto slots = parse_number<std::uint32_t>(text);
  if (slots && *slots >= 1 && *slots <= max_ranks_per_host) return *slots;
  return fail("{} is not a number of slots from 1 to {}", quote(text), max_ranks_per_host);
}

// Makes "slots = 4" and "n1 : 4" read like "slots=4" and "n1:4".
std::string remove_spaces_around_separators(std::string_view line) {
  std::string closed;
  for (const std::string_view word : words(line)) {
    const bool joins = closed.empty() || closed.ends_with('=') || closed.ends_with(':') ||
                       word.starts_with('=') || word.starts_with(':');
    closed.append(joins ? "" : " ").append(word);
  }
  return closed;
}

// The settings that follow a host's name on a line of a hostfile.
struct HostSettings {
  std::optional<std::uint32_t> slots;
  std::optional<std::uint32_t> max_slots;
  std::string user;

  Status read(std::string_view word) {
    const std::size_t equals = word.find('=');
    std::string key = equals == npos ? "slots" : lowercase(word.substr(0, equals));
    std::ranges::replace(key, '-', '_');
    const std::string_view value = word.substr(equals + 1);

    if (key == "slots" || key == "cpu" || key == "count") return read_count(value, slots);
    if (key == "max_slots" || key == "slots_max") return read_count(value, max_slots);
    if (key == "user" || key == "username") {
      user = std::string(value) + '@';
    } else if (key != "ifhn" && key != "binding") {
      return fail("unknown key {}. Write a host like 'n1 slots=4' or 'n1:4'",
                  quote(word.substr(0, equals)));
    }
    return {};
  }

  static Status read_count(std::string_view text, std::optional<std::uint32_t>& count) {
    if (count) return fail("the slots are given twice");
    return parse_slots(text).map([&](std::uint32_t value) { count = value; });
  }
};

bool is_setting(std::string_view word) {
  return word.find('=') != npos || word.find_first_not_of("-0123456789") == npos;
}

}  // namespace

Status HostTable::add_list(std::string_view list) {
  const auto entries = split_host_list(list);
  if (entries.empty()) return fail("the list names no host");
  for (const std::string_view entry : entries) {
    if (Status added = add_entry(entry, std::nullopt); !added) return added;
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
  const auto lines = split_lines(text);
  if (!lines) return fail("{}: {}", name, lines.error().message);
  bool names_a_host = false;
  for (std::size_t number = 1; number <= lines->size(); ++number) {
    const std::string_view whole = (*lines)[number - 1];
    const std::string_view line = trim(whole.substr(0, whole.find('#')));
    if (line.empty()) continue;
    names_a_host = true;
    if (const Status added = add_line(line); !added) {
      return fail("{}:{}: {}", name, number, added.error().message);
    }
  }
  if (!names_a_host) return fail("{}: the hostfile names no host", name);
  return {};
}

Status HostTable::add_line(std::string_view line) {
  if (line.size() > max_hostfile_line) return fail("a line has at most 16 MiB");
  const std::string closed = remove_spaces_around_separators(line);
  const auto entries = split_host_list(closed);
  if (entries.empty() || entries.front().find('=') != npos) {
    return fail("{} does not begin with a host's name", quote(line));
  }

  const auto first_setting = std::find_if(entries.begin() + 1, entries.end(), is_setting);
  if (first_setting != entries.end() && first_setting - entries.begin() > 1) {
    return fail("unexpected {}. Write a host like 'n1 slots=4' or 'n1:4'", quote(entries[1]));
  }
  HostSettings settings;
  for (auto word = first_setting; word != entries.end(); ++word) {
    const bool continues_list = word != first_setting && digits.find(word->front()) != npos &&
                                closed[word->data() - closed.data() - 1] == ',';
    if (continues_list) continue;  // As in Hydra's binding=user:0,1.
    if (!is_setting(*word)) return fail("unexpected {}. Give each host its own line", quote(*word));
    if (Status read = settings.read(*word); !read) return read;
  }
  for (auto entry = entries.begin(); entry != first_setting; ++entry) {
    if (settings.slots && entry->find(':') != npos) return fail("the slots are given twice");
    has_slots_key_ |= settings.slots || settings.max_slots;
    has_colon_in_file_ |= entry->find(':') != npos;
    const auto slots = settings.slots ? settings.slots : settings.max_slots;
    if (Status added = add_entry(settings.user + std::string(*entry), slots); !added) return added;
  }
  return {};
}

Status HostTable::add_entry(std::string_view entry, std::optional<std::uint32_t> slots) {
  const std::size_t colon = entry.find(':', entry.rfind(']') + 1);
  if (colon != npos) {
    const auto stated = parse_slots(entry.substr(colon + 1));
    if (!stated) return fail("bad host {}: {}", quote(entry), stated.error().message);
    if (colon == 0) return fail("bad host {}: it has no name", quote(entry));
    slots = *stated;
  }
  auto names = expand_hosts(entry.substr(0, colon));
  if (!names) return fail(names.error());
  // Repeats count, or a short list could name the same million hosts over and over.
  if (names->size() > 1) named_by_ranges_ += names->size();
  if (named_by_ranges_ > max_hosts) return fail("the ranges name over {} hosts", max_hosts);

  for (std::string& name : *names) {
    const auto [known, is_new] = by_lowercase_name_.try_emplace(lowercase(name), hosts_.size());
    mentions_.push_back({known->second, slots});
    if (is_new) {
      hosts_.push_back({std::move(name), slots});
    } else {
      std::optional<std::uint32_t>& total = hosts_[known->second].slots;
      total = std::min(total.value_or(1) + slots.value_or(1), max_ranks);
    }
  }
  if (hosts_.size() > max_hosts) return fail("a step can have at most {} hosts", max_hosts);
  return {};
}

}  // namespace ramify::spec
