#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <numeric>

namespace ramify {
namespace {

constexpr std::size_t max_compared_length = 64;

// Levenshtein's distance. `typed` is in lower case already.
std::size_t edit_distance(std::string_view typed, std::string_view name) {
  std::vector<std::size_t> row(typed.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : lowercase(name.substr(0, max_compared_length))) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replacing = std::exchange(diagonal, row[i]) + (c == typed[i - 1] ? 0 : 1);
      row[i] = std::min({replacing, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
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

std::string_view closest_name(std::string_view word, std::span<const std::string_view> names) {
  const std::string typed = lowercase(word.substr(0, max_compared_length));
  return std::ranges::min(names, {}, [&](std::string_view name) {
    const std::size_t edits = edit_distance(typed, name);
    // "cuda" is more likely a prefix of "cuda=12.4" than a misspelling of "gpu".
    return lowercase(name).starts_with(typed) ? std::min<std::size_t>(edits, 2) : edits;
  });
}

std::optional<std::string_view> suggest_spelling(std::string_view word,
                                                 std::span<const std::string_view> names) {
  const std::string typed = lowercase(word.substr(0, max_compared_length));
  const std::string_view name = closest_name(word, names);
  if (edit_distance(typed, name) > (word.size() < 7 ? 1 : 2)) return std::nullopt;
  return name;
}

std::string quote(std::string_view text) {
  constexpr std::size_t max_length = 240;
  std::string quoted = "'";
  for (const unsigned char c : text.substr(0, max_length)) {
    if (std::iscntrl(c)) {
      quoted += fmt::format("\\x{:02x}", c);
    } else {
      quoted += static_cast<char>(c);
    }
  }
  return quoted + (text.size() > max_length ? "...'" : "'");
}

std::string printable(std::string_view text) {
  std::string safe(text);
  std::ranges::replace_if(safe, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return safe;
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

std::string to_hex(std::string_view bytes) {
  const std::span octets(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

}  // namespace ramify
