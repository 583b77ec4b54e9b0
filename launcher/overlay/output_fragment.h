#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"

namespace ramify::overlay {

inline constexpr std::size_t max_line_size = std::size_t{1024} * 1024;

// Part of one rank's standard output or error, as it travels to the launcher.
struct OutputFragment {
  enum class Form : std::uint8_t {
    lines,     // Ends in a newline.
    prompt,    // The start of a line that the rank has paused in.
    last,      // The end of the stream, in mid-line.
    overlong,  // Part of a line that is past the limit.
    binary,    // Part of a stream that is not made of lines.
  };

  Rank rank;
  Form form;
  std::string_view text;

  // The text may be given in two parts, which saves joining them first.
  Bytes encode(std::string_view more_text = {}) const {
    std::string message;
    message.reserve(header_size + text.size() + more_text.size());
    append_integer(message, number(rank));
    append_integer(message, number(form));
    message.append(text).append(more_text);
    return Bytes(std::move(message));
  }

  static std::optional<OutputFragment> decode(std::string_view message) {
    if (message.size() < header_size) return std::nullopt;
    return OutputFragment{Rank{take_integer<std::uint32_t>(message)},
                          Form{take_integer<std::uint8_t>(message)}, message};
  }

  static constexpr std::size_t header_size = sizeof(Rank) + sizeof(Form);
};

}  // namespace ramify::overlay
