#pragma once

#include <optional>
#include <string>

#include "base/text.h"

// Runs the programs on which containers rest, such as bwrap and skopeo. All of this blocks.
namespace ramify::container {

// `package` is named in the error.
Result<std::string> find_tool(std::string_view name, std::string_view package,
                              std::string_view search_path);

struct ToolResult {
  std::string output;
  std::string errors;              // Its last few lines, as one.
  std::optional<int> wait_status;  // Unset in an agent, if its event loop has reaped the tool.
};

// The first word of `command` is a path. With a `terminal`, its output goes there instead.
Result<ToolResult> run_tool(Words command, const std::vector<std::string>& environment,
                            std::span<const int> namespaces = {},
                            std::optional<int> terminal = std::nullopt);

// The end of a tool's messages, fit to be part of one of ours.
std::string last_lines(std::string_view errors);

}  // namespace ramify::container
