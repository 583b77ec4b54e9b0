#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <csignal>
#include <cstdint>

namespace ramify {
namespace {

constexpr std::size_t max_compared_length = 64;

// Counts insertions, deletions, replacements and swaps of two neighbours.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> edits(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& least = edits[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      least = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                        edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

// Returns the first character of the text: a sequence of UTF-8, or else one byte.
std::string_view first_character(std::string_view text) {
  const auto length =
      static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(text[0])));
  const auto continues = [](unsigned char byte) { return (byte & 0xc0) == 0x80; };
  const bool is_sequence = length >= 2 && length <= std::min<std::size_t>(text.size(), 4) &&
                           std::ranges::all_of(text.substr(1, length - 1), continues);
  return text.substr(0, is_sequence ? length : 1);
}

// The C0 and C1 controls, and the characters that break a line or change its direction.
bool is_control(std::string_view character) {
  const std::uint32_t first = static_cast<unsigned char>(character.front());
  std::uint32_t code = character.size() == 1 ? first : first & (0x7fU >> character.size());
  for (const unsigned char byte : character.substr(1)) code = code << 6 | (byte & 0x3fU);
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
         code == 0x200f || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

std::string replace_controls(std::string_view text, const auto& replacement_of) {
  std::string safe;
  while (!text.empty()) {
    const std::string_view character = first_character(text);
    is_control(character) ? safe += replacement_of(character) : safe += character;
    text.remove_prefix(character.size());
  }
  return safe;
}

}  // namespace

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> fields;
  for (;;) {
    const std::size_t end = text.find(separator);
    fields.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> words(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> found;
  std::size_t start = text.find_first_not_of(separators);
  while (start != std::string_view::npos) {
    const std::size_t end = text.find_first_of(separators, start);
    found.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(separators, end);
  }
  return found;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(whitespace), text.size()));
  return text.substr(0, text.find_last_not_of(whitespace) + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

Result<std::vector<std::string_view>> split_lines(std::string_view file) {
  if (file.find('\0') != npos) return fail("this is UTF-16 or not text at all. Save it as UTF-8");
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (file.starts_with(byte_order_mark)) file.remove_prefix(byte_order_mark.size());
  std::vector<std::string_view> lines;
  while (!file.empty()) {
    file.remove_prefix(lines.emplace_back(file.substr(0, file.find_first_of("\r\n"))).size());
    file.remove_prefix(file.starts_with("\r\n") ? 2 : std::min<std::size_t>(file.size(), 1));
  }
  return lines;
}

std::optional<std::string_view> suggest_spelling(std::string_view word,
                                                 std::span<const std::string_view> names) {
  const std::string typed = lowercase(word.substr(0, max_compared_length));
  const std::size_t max_edits = std::min<std::size_t>(typed.size() / 2, typed.size() < 7 ? 1 : 2);
  const auto distance = [&](std::string_view name) {
    const std::string lower = lowercase(name.substr(0, max_compared_length));
    const std::size_t edits = edit_distance(typed, lower);
    // "cuda" may be meant for "cuda=12.4", but "profile" is not meant for "errfile".
    if (typed.size() >= 4 && lower.starts_with(typed)) return std::min(edits, max_edits);
    return edits > 1 && !lower.starts_with(typed.substr(0, 1)) ? edits + 1 : edits;
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end() || distance(*nearest) > max_edits) return std::nullopt;
  return *nearest;
}

std::string quote(std::string_view text) {
  constexpr std::size_t max_length = 240;
  const auto escape = [](std::string_view character) {
    std::string escaped;
    for (const unsigned char byte : character) escaped += fmt::format("\\x{:02x}", byte);
    return escaped;
  };
  return fmt::format("'{}{}'", replace_controls(text.substr(0, max_length), escape),
                     text.size() > max_length ? "..." : "");
}

std::string printable(std::string_view text) {
  return replace_controls(text, [](std::string_view) { return ' '; });
}

std::string shell_quote(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string count_of(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string list_of(std::vector<std::string> names) {
  constexpr std::size_t max_listed = 10;
  if (const std::size_t count = names.size(); count > max_listed) {
    names.resize(max_listed);
    names.push_back(fmt::format("{} more", count - max_listed));
  }
  if (names.size() < 2) return names.empty() ? "" : names.front();
  return fmt::format("{} and {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

std::string signal_name(int signal) {
  // The C library has this table only since glibc 2.32. The names are in the order of their
  // numbers.
  static_assert(SIGUSR1 == 10 && SIGSYS == 31, "this architecture numbers its signals differently");
  const auto names = words(
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
      "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS");
  if (signal < SIGHUP || signal > SIGSYS) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", names[signal - 1]);
}

std::optional<std::string> from_hex(std::string_view hex_digits) {
  std::string bytes;
  for (; hex_digits.size() >= 2; hex_digits.remove_prefix(2)) {
    unsigned char byte = 0;
    const char* const end = hex_digits.data() + 2;
    if (std::from_chars(hex_digits.data(), end, byte, 16).ptr != end) return std::nullopt;
    bytes += static_cast<char>(byte);
  }
  return hex_digits.empty() ? std::optional(bytes) : std::nullopt;
}

std::string to_hex(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

}  // namespace ramify
