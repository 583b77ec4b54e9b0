#include "launcher/container/namespaces.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/environment.h"
#include "base/file.h"
#include "base/os/spawn.h"
#include "launcher/container/tool.h"

namespace ramify::container {
namespace {

// It runs once the container is complete, prints its process id, and waits for its input to end.
// The exec makes the variables readable in /proc.
constexpr const char* first_process = R"(
for script in /.singularity.d/env/*.sh; do [ ! -f "$script" ] || . "$script"; done >&2 </dev/null
exec /bin/sh -c 'echo $$; read line')";

std::optional<pid_t> read_pid(const Fd& output) {
  std::string line;
  for (char c = 0; read(output.get(), &c, 1) == 1 && c != '\n';) line += c;
  return parse_number<pid_t>(line);
}

std::vector<std::string> variables_of(pid_t pid) {
  constexpr auto shells_own = std::to_array<std::string_view>({"PWD", "OLDPWD", "SHLVL", "_"});
  const std::string text = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  std::vector<std::string> variables;
  for (const std::string_view entry : split(text, '\0')) {
    if (!entry.empty() && std::ranges::count(shells_own, variable_name(entry)) == 0)
      variables.emplace_back(entry);
  }
  return variables;
}

// Only a process in the user namespace that owns the mount namespace may join that.
Result<Namespaces> open_namespaces(pid_t pid) {
  Fd mounts(open(fmt::format("/proc/{}/ns/mnt", pid).c_str(), O_RDONLY | O_CLOEXEC));
  Fd users(mounts ? ioctl(mounts.get(), NS_GET_USERNS) : -1);
  if (!users) return fail("cannot open its namespaces: {}", errno_text());
  if (is_at_path(mounts.get(), "/proc/self/ns/mnt"))
    return fail("bwrap has made no namespace. Check that it is bubblewrap's");
  Namespaces namespaces{.variables = variables_of(pid)};
  if (!is_at_path(users.get(), "/proc/self/ns/user")) namespaces.files.push_back(std::move(users));
  namespaces.files.push_back(std::move(mounts));
  return namespaces;
}

}  // namespace

std::vector<int> Namespaces::descriptors() const {
  std::vector<int> numbers(files.size());
  std::ranges::transform(files, numbers.begin(), &Fd::get);
  return numbers;
}

Result<Namespaces> make_namespaces(Words mounts, bool remaps_root, std::string_view search_path) {
  const auto bwrap = find_tool("bwrap", "bubblewrap", search_path);
  if (!bwrap) return fail(bwrap.error());
  std::vector<std::string> command{*bwrap, "--die-with-parent", "--chdir", "/"};
  // In a user namespace, root would lose its access to other users' files.
  if (geteuid() != 0) command.emplace_back("--unshare-user");
  if (geteuid() != 0 && remaps_root) command.insert(command.end(), {"--uid", "0", "--gid", "0"});
  command.insert(command.end(), mounts.begin(), mounts.end());
  command.insert(command.end(), {"/bin/sh", "-c", first_process});

  Pipe input = make_pipe();
  Pipe output = make_pipe();
  const Fd errors = make_memory_file();
  const std::array<const char*, 2> environment{default_path, nullptr};
  const auto runtime =
      os::spawn({.command = command,
                 .environment = environment.data(),
                 .standard_streams = {input.reader.get(), output.writer.get(), errors.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::group,
                 .parent_death_signal = SIGKILL});
  if (!runtime) return fail("cannot run {}: {}", quote(*bwrap), errno_text(runtime.error().error));
  output.writer = Fd();
  const std::optional<pid_t> inside = read_pid(output.reader);
  auto namespaces = inside ? open_namespaces(*inside) : Result<Namespaces>();
  input = {};
  waitpid(*runtime, nullptr, 0);
  if (!inside) return fail("{}", explain_bwrap_failure(last_lines(read_memory_file(errors))));
  return namespaces;
}

Status check_containers_work(std::string_view search_path) {
  const auto namespaces = make_namespaces(std::to_array<std::string>({"--ro-bind", "/", "/"}),
                                          /*remaps_root=*/false, search_path);
  if (!namespaces) return fail(namespaces.error());
  const Fd null = open_null();
  const std::array<const char*, 2> environment{default_path, nullptr};
  const auto pid = os::spawn({.command = std::to_array<std::string>({"/bin/sh", "-c", ":"}),
                              .environment = environment.data(),
                              .standard_streams = {null.get(), null.get(), null.get()},
                              .attributes = {},
                              .isolation = os::SpawnRequest::Isolation::none,
                              .parent_death_signal = SIGKILL,
                              .namespaces = namespaces->descriptors()});
  if (!pid) return fail("a process cannot join one: {}", errno_text(pid.error().error));
  waitpid(*pid, nullptr, 0);
  return {};
}

std::string explain_bwrap_failure(const std::string& errors) {
  const auto mentions = [&](std::string_view word) { return errors.find(word) != npos; };
  if (mentions("namespace") || mentions("uid map")) {
    return errors +
           ". Ask the administrator to allow user namespaces, which user.max_user_namespaces or "
           "kernel.apparmor_restrict_unprivileged_userns may forbid";
  }
  if (mentions("overlay"))
    return errors + ". A writable image needs bubblewrap 0.11 and Linux 5.11";
  if (mentions("execvp /bin/sh"))
    return errors + ". The image needs a /bin/sh that runs on this host's processor";
  return errors;
}

}  // namespace ramify::container
