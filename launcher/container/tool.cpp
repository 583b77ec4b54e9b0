#include "launcher/container/tool.h"

#include <sys/wait.h>

#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"

namespace ramify::container {
namespace {

// Apptainer colours its messages even if they go to a file.
std::string without_colours(std::string_view text) {
  std::string plain(text);
  for (std::size_t start = 0; (start = plain.find("\x1b[", start)) != npos;) {
    const std::size_t end = plain.find('m', start);
    plain.erase(start, end == npos ? npos : end - start + 1);
  }
  return plain;
}

}  // namespace

Result<std::string> find_tool(std::string_view name, std::string_view package,
                              std::string_view search_path) {
  if (const auto found = find_in_path(name, search_path)) return absolute(*found).native();
  return fail("{} is not on PATH. Install {} there", name, package);
}

Result<ToolResult> run_tool(Words command, const std::vector<std::string>& environment,
                            std::span<const int> namespaces, std::optional<int> terminal) {
  const Fd null = open_null();
  const Fd output = make_memory_file();
  const Fd errors = make_memory_file();
  const auto pid =
      os::spawn({.command = command,
                 .environment = to_envp(environment).data(),
                 .standard_streams = {null.get(), terminal.value_or(output.get()), errors.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::none,
                 .parent_death_signal = SIGKILL,
                 .namespaces = namespaces});
  if (!pid) return fail("cannot run {}: {}", quote(command.front()), errno_text(pid.error().error));
  int status = 0;
  const bool is_known = waitpid(*pid, &status, 0) == *pid;
  return ToolResult{read_memory_file(output), last_lines(read_memory_file(errors)),
                    is_known ? std::optional(status) : std::nullopt};
}

std::string last_lines(std::string_view errors) {
  constexpr std::size_t max_lines = 3;
  constexpr std::size_t max_length = 600;
  const std::string plain = without_colours(errors);
  auto lines = words(plain, "\r\n");
  std::erase_if(lines, [](std::string_view line) { return line.starts_with("WARNING:"); });
  std::string text = join(std::span(lines).last(std::min(lines.size(), max_lines)), "; ");
  text.resize(std::min(text.size(), max_length));
  if (text.ends_with('.')) text.pop_back();
  return text.empty() ? "it gave no reason" : printable(text);
}

}  // namespace ramify::container
