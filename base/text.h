#pragma once

// Helpers to parse strings and to format them for messages.

#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ramify {

using Words = std::span<const std::string>;  // Part of a command line.

inline constexpr auto npos = std::string_view::npos;
inline constexpr std::string_view whitespace = " \t\r\n\f\v";
inline constexpr std::string_view digits = "0123456789";

// Returns nothing unless all of `text` is a decimal number that fits the type.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// split() keeps empty fields. words() drops them, and splits at any of `separators`.
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> words(std::string_view text,
                                    std::string_view separators = whitespace);

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

template <class Items>
std::string join(const Items& items, std::string_view separator) {
  return fmt::to_string(fmt::join(items, separator));
}

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex_digits);

// Accepts LF, CRLF and CR, and skips a byte order mark. Fails on binary data and UTF-16.
Result<std::vector<std::string_view>> split_lines(std::string_view file);

// The closest name, ignoring case, if `word` is close enough to be a typo for it.
std::optional<std::string_view> suggest_spelling(std::string_view word,
                                                 std::span<const std::string_view> names);

// Makes untrusted text fit for a message: quoted, truncated, and with control characters escaped.
std::string quote(std::string_view text);
// Replaces control characters with spaces, so that the text cannot control a terminal.
std::string printable(std::string_view text);
// Quotes the text as one word for a POSIX shell.
std::string shell_quote(std::string_view text);
// Gives "1 rank" or "2 ranks".
std::string count_of(std::size_t count, std::string_view noun);
// Gives "a, b and c". After ten names it ends in "and 5 more".
std::string list_of(std::vector<std::string> names);
// Gives "SIGSEGV", or "signal 40" for one without a name.
std::string signal_name(int signal);

}  // namespace ramify
