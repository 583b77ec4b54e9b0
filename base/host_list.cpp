#include "base/host_list.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <optional>

#include "base/ids.h"
#include "base/text.h"

namespace ramify {
namespace {

constexpr std::size_t max_digits = 18;

// Numbers from `first` to `last`, padded with zeros to `width`.
struct Span {
  std::uint64_t first;
  std::uint64_t last;
  std::size_t width;

  std::string text_of(std::uint64_t value) const { return fmt::format("{:0{}}", value, width); }
};

std::optional<std::uint64_t> parse_index(std::string_view text) {
  return text.size() <= max_digits ? parse_number<std::uint64_t>(text) : std::nullopt;
}

tl::unexpected<Error> too_many_hosts() { return fail("it names over {} hosts", max_hosts); }

// The contents of one pair of brackets.
struct Numbers {
  std::vector<Span> spans;
  std::size_t count = 0;
  std::size_t max_length = 0;
};

Result<Numbers> parse_numbers(std::string_view ranges) {
  Numbers numbers;
  for (const std::string_view range : split(ranges, ',')) {
    const std::size_t dash = range.find('-');
    const std::string_view low = trim(range.substr(0, dash));
    const auto first = parse_index(low);
    const auto last = dash == npos ? first : parse_index(trim(range.substr(dash + 1)));
    if (!first || !last) return fail("{} is not a number or a range like 1-4", quote(range));
    if (*first > *last) return fail("the range {} runs backwards", quote(range));
    if (*last - *first >= max_hosts - numbers.count) return too_many_hosts();

    const Span& span = numbers.spans.emplace_back(Span{*first, *last, low.size()});
    numbers.count += span.last - span.first + 1;
    numbers.max_length = std::max(numbers.max_length, span.text_of(span.last).size());
  }
  return numbers;
}

Status check_literal(std::string_view text) {
  for (const unsigned char c : text) {
    if (c == ']') return fail("a ']' has no '['");
    if (c > 127) return fail("a host name can hold only ASCII characters");
    if (!std::isalnum(c) && std::string_view("-_.@").find(static_cast<char>(c)) == npos) {
      return fail("a host name cannot hold {}", quote(std::string(1, static_cast<char>(c))));
    }
  }
  return {};
}

// One entry of a list, in which literal text and brackets alternate.
struct Pattern {
  std::vector<std::string> literals{""};
  std::vector<Numbers> brackets;
  std::size_t count = 1;

  void expand(std::vector<std::string>& names, std::string name = {}, std::size_t part = 0) const {
    name += literals[part];
    if (part == brackets.size()) {
      names.push_back(std::move(name));
      return;
    }
    for (const Span& span : brackets[part].spans) {
      for (std::uint64_t value = span.first; value <= span.last; ++value) {
        expand(names, name + span.text_of(value), part + 1);
      }
    }
  }
};

Result<Pattern> parse_pattern(std::string_view text) {
  if (text.starts_with('-')) return fail("a host name cannot begin with '-'");
  if (is_ipv6_address(text)) return Pattern{.literals = {std::string(text)}};
  Pattern pattern;
  std::size_t max_length = 0;
  while (!text.empty()) {
    const std::string_view literal = text.substr(0, text.find('['));
    if (const auto valid = check_literal(literal); !valid) return fail(valid.error());
    text.remove_prefix(literal.size());
    pattern.literals.back() += literal;
    max_length += literal.size();
    if (text.empty()) break;

    const std::size_t close = text.find(']');
    if (close == npos) return fail("a '[' has no ']'");
    auto numbers = parse_numbers(text.substr(1, close - 1));
    if (!numbers) return fail(numbers.error());
    text.remove_prefix(close + 1);
    if (numbers->count > max_hosts / pattern.count) return too_many_hosts();
    pattern.count *= numbers->count;
    max_length += numbers->max_length;

    if (numbers->count == 1) {  // Format a single number once, not for every name.
      const Span& only = numbers->spans.front();
      pattern.literals.back() += only.text_of(only.first);
    } else {
      pattern.brackets.push_back(std::move(*numbers));
      pattern.literals.emplace_back();
    }
  }
  if (max_length > max_host_name_length) {
    return fail("a host name has at most {} characters", max_host_name_length);
  }
  return pattern;
}

// Neighbouring names that differ only in a final number.
struct NameGroup {
  std::string_view prefix;
  std::vector<Span> spans;

  void add(std::uint64_t value, std::string_view suffix) {
    if (!spans.empty() && spans.back().last + 1 == value && spans.back().text_of(value) == suffix) {
      spans.back().last = value;
    } else {
      spans.push_back({value, value, suffix.size()});
    }
  }

  std::string fold() const {
    std::string ranges;
    for (const Span& span : spans) {
      ranges += (ranges.empty() ? "" : ",") + span.text_of(span.first);
      if (span.last != span.first) ranges += '-' + span.text_of(span.last);
    }
    const bool one_name = ranges.find_first_not_of(digits) == npos;
    return one_name ? fmt::format("{}{}", prefix, ranges) : fmt::format("{}[{}]", prefix, ranges);
  }
};

}  // namespace

bool is_ipv6_address(std::string_view name) {
  if (name.find(':') == npos || name.size() > max_host_name_length) return false;
  const std::string_view user = name.substr(0, name.find('@') + 1);
  name.remove_prefix(user.size());
  const std::string address(name.substr(0, name.find('%')));
  const std::string_view zone = name.substr(std::min(address.size() + 1, name.size()));
  in6_addr parsed{};
  return address.find('\0') == npos && inet_pton(AF_INET6, address.c_str(), &parsed) == 1 &&
         check_literal(user) && check_literal(zone);
}

std::vector<std::string_view> split_host_list(std::string_view list) {
  std::vector<std::string_view> entries;
  bool in_brackets = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    if (i < list.size()) {
      if (list[i] == '[' || list[i] == ']') in_brackets = list[i] == '[';
      if (in_brackets || (list[i] != ',' && whitespace.find(list[i]) == npos)) continue;
    }
    if (i > start) entries.push_back(list.substr(start, i - start));
    start = i + 1;
  }
  return entries;
}

Result<std::vector<std::string>> expand_hosts(std::string_view list) {
  std::vector<Pattern> patterns;
  std::size_t count = 0;
  for (const std::string_view entry : split_host_list(list)) {
    auto pattern = parse_pattern(entry);
    if (pattern && count + pattern->count > max_hosts) pattern = too_many_hosts();
    if (!pattern) return fail("bad host {}: {}", quote(entry), pattern.error().message);
    count += pattern->count;
    patterns.push_back(std::move(*pattern));
  }

  std::vector<std::string> hosts;
  hosts.reserve(count);
  for (const Pattern& pattern : patterns) pattern.expand(hosts);
  return hosts;
}

std::string fold_hosts(std::span<const std::string> hosts) {
  std::vector<NameGroup> groups;
  for (const std::string_view host : hosts) {
    const std::string_view prefix = host.substr(0, host.find_last_not_of(digits) + 1);
    const std::string_view suffix = host.substr(prefix.size());
    const auto value = parse_index(suffix);
    if (!value || is_ipv6_address(host)) {
      groups.push_back({host, {}});
      continue;
    }
    if (groups.empty() || groups.back().prefix != prefix || groups.back().spans.empty()) {
      groups.push_back({prefix, {}});
    }
    groups.back().add(*value, suffix);
  }

  std::string list;
  for (const NameGroup& group : groups) list += (list.empty() ? "" : ",") + group.fold();
  return list;
}

}  // namespace ramify
