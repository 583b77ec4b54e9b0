#include "launcher/farm/task_command.h"

#include <fmt/format.h>

#include "base/text.h"

namespace ramify::farm {

// Linux refuses an argument of 128 KiB. So a longer command is passed in parts, which the shell
// joins.
std::vector<std::string> shell_command(const proto::FarmOrder::Start& order) {
  constexpr std::size_t max_part_size = std::size_t{120} * 1024;
  const std::string_view command = order.command();
  const auto shell = words(order.shell().empty() ? "/bin/sh" : std::string_view(order.shell()));
  std::vector<std::string> arguments(shell.begin(), shell.end());
  if (command.size() <= max_part_size) {
    arguments.insert(arguments.end(), {"-c", "--", order.command()});
    return arguments;
  }
  arguments.insert(arguments.end(), {"-c", "", "sh"});
  std::string parts;
  for (std::size_t index = 0; index * max_part_size < command.size(); ++index) {
    arguments.emplace_back(command.substr(index * max_part_size, max_part_size));
    parts += fmt::format("${{{}}}", index + 1);
  }
  arguments[shell.size() + 1] = fmt::format(R"(eval "set --; {}")", parts);
  return arguments;
}

std::vector<std::string> task_variables(const proto::FarmOrder::Start& order) {
  return {fmt::format("RAMIFY_TASK={}", order.line()),
          fmt::format("RAMIFY_ATTEMPT={}", order.attempt())};
}

}  // namespace ramify::farm
