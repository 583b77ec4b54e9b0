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

// The first process runs once the container is complete, prints its id, and waits for its input to
// end. The exec makes its variables readable in /proc.
constexpr const char* hold_script = "exec /bin/sh -c 'echo $$; read line'";
constexpr const char* sif_variables_script = R"(
for script in /.singularity.d/env/*.sh; do [ ! -f "$script" ] || . "$script"; done >&2 </dev/null
)";
constexpr const char* default_path =
    "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// In a user namespace, root would lose its access to other users' files.
Result<Strings> runtime_command(const Runtime& runtime, const Path& root, std::vector<Mount> mounts,
                                const proto::Container& options) {
  const bool is_root = geteuid() == 0;
  const bool remaps = options.remaps_root() && !is_root;
  Strings command{runtime.path};
  const auto add = [&](const Strings& more) {
    command.insert(command.end(), more.begin(), more.end());
  };
  if (!runtime.is_apptainer) {
    add({"--die-with-parent", "--chdir", "/"});
    if (!is_root) add({"--unshare-user"});
    if (remaps) add({"--uid", "0", "--gid", "0"});
    add(bwrap_mounts(root, std::move(mounts), options.is_writable()));
    add({"/bin/sh", "-c", std::string(sif_variables_script) + hold_script});
    return command;
  }
  if (remaps || options.is_writable())
    return fail("a writable image, or appearing to be root, needs bubblewrap. Install it there");
  const auto binds = apptainer_mounts(root, std::move(mounts));
  if (!binds) return fail(binds.error());
  // An overlay may be served by a process, which would end with the first one.
  add({"--silent", "exec", "--underlay", "--cleanenv", "--no-home", "--no-mount", "cwd,tmp",
       "--pwd", "/"});
  if (!is_root) add({"--userns"});
  add(*binds);
  add({root, "/bin/sh", "-c", hold_script});
  return command;
}

std::optional<pid_t> read_pid(const Fd& output) {
  std::string line;
  for (char c = 0; read(output.get(), &c, 1) == 1 && c != '\n';) line += c;
  return parse_number<pid_t>(line);
}

std::vector<std::string> variables_of(pid_t pid) {
  // The shell or the runtime has set these.
  constexpr std::array foreign{"PWD=", "OLDPWD=", "SHLVL=",          "_=",         "HOME=",
                               "PS1=", "TERM=",   "PROMPT_COMMAND=", "APPTAINER_", "SINGULARITY_"};
  const std::string text = read_file(fmt::format("/proc/{}/environ", pid)).value_or("");
  std::vector<std::string> variables;
  for (const std::string_view entry : split(text, '\0')) {
    const auto begins = [&](const char* start) { return entry.starts_with(start); };
    if (!entry.empty() && entry != "LANG=C" && std::ranges::none_of(foreign, begins))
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
    return fail("the runtime has made no namespace. Check how it is installed");
  Namespaces namespaces{.variables = variables_of(pid)};
  if (!is_at_path(users.get(), "/proc/self/ns/user")) namespaces.files.push_back(std::move(users));
  namespaces.files.push_back(std::move(mounts));
  return namespaces;
}

// A runtime that only calls chroot leaves the host's files at the root of its namespace.
Result<Namespaces> check_join(Namespaces namespaces, pid_t inside) {
  const auto result = run_tool(
      Strings{"/bin/sh", "-c", fmt::format("[ / -ef /proc/{}/root ] && echo same", inside)}, {},
      namespaces.descriptors());
  if (!result) return fail("a process cannot join it: {}", result.error().message);
  if (result->output != "same\n")
    return fail("a process that joins it does not see the image. Install bubblewrap there");
  return namespaces;
}

Result<Namespaces> run_runtime(const Runtime& runtime, Words command, bool checks_join) {
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  const Fd errors = make_memory_file();
  const Strings environment{runtime.is_apptainer ? "PATH=" + runtime.search_path : default_path};
  const auto pid =
      os::spawn({.command = command,
                 .environment = to_envp(environment).data(),
                 .standard_streams = {input.reader.get(), output.writer.get(), errors.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::group,
                 .parent_death_signal = SIGKILL});
  if (!pid) return fail("cannot run {}: {}", quote(runtime.path), errno_text(pid.error().error));
  output.writer = Fd();
  const std::optional<pid_t> inside = read_pid(output.reader);
  auto namespaces = inside ? open_namespaces(*inside) : Result<Namespaces>();
  if (inside && namespaces && checks_join) namespaces = check_join(std::move(*namespaces), *inside);
  // If it saw the first process end, Apptainer would undo its mounts.
  if (inside && runtime.is_apptainer) {
    kill(*pid, SIGKILL);
    waitpid(*pid, nullptr, 0);
    return namespaces;
  }
  input = {};
  waitpid(*pid, nullptr, 0);
  if (!inside) return fail("{}", explain_runtime_failure(last_lines(read_memory_file(errors))));
  return namespaces;
}

}  // namespace

std::vector<int> Namespaces::descriptors() const {
  std::vector<int> numbers(files.size());
  std::ranges::transform(files, numbers.begin(), &Fd::get);
  return numbers;
}

Result<Namespaces> make_namespaces(const Runtime& runtime, const Path& root,
                                   std::vector<Mount> mounts, const proto::Container& options) {
  return runtime_command(runtime, root, std::move(mounts), options).and_then([&](Words command) {
    return run_runtime(runtime, command, /*checks_join=*/runtime.is_apptainer);
  });
}

Status check_containers_work(const Strings& environment, const Path& scratch) {
  const auto runtime = find_runtime(environment);
  if (!runtime) return fail(runtime.error());
  std::error_code error;
  create_directory(scratch, error);
  std::vector<Mount> mounts{{"/proc", "/proc"}, {"/dev", "/dev"}};
  for (const char* folder : {"/bin", "/lib", "/lib64", "/usr"}) {
    if (exists(Path(folder), error)) mounts.push_back({folder, folder, true});
  }
  return runtime_command(*runtime, scratch, std::move(mounts), {})
      .and_then([&](Words command) { return run_runtime(*runtime, command, /*checks_join=*/true); })
      .map([](const Namespaces&) {});
}

}  // namespace ramify::container
