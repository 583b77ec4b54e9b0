#include "launcher/cmd/mpirun/remote_shell_options.h"

#include <array>
#include <vector>

#include "base/environment.h"
#include "base/file.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::mpirun {
namespace {

// Open MPI takes a list such as "ssh -q : rsh", and uses the first that is installed. A colon
// inside an argument, as in "-J gateway:22", separates nothing.
std::string first_installed_shell(const std::string& list, Words environment) {
  const std::vector<std::string_view> parts = words(list);
  const Strings all(parts.begin(), parts.end());
  Strings shells;
  if (all.size() == 1) {
    for (const std::string_view each : words(all.front(), ":")) shells.emplace_back(each);
  } else {
    for (const Words each : between_colons(all)) {
      if (!each.empty()) shells.push_back(join(each, " "));
    }
  }
  for (const std::string& shell : shells) {
    if (find_in_path(words(shell).front(), search_path_of(environment))) return shell;
  }
  return shells.empty() ? "" : shells.front();
}

// Under Hydra's launcher "slurm", the program and its arguments are srun's. Neither suits ssh.
bool is_meant_for_srun(const MpirunOptions& options, MpirunOption option, Words environment) {
  if (options.is_explicit("launcher")) return options.text("launcher") == "slurm";
  const std::string source = options.spelling(option);
  if (source.starts_with("I_MPI_"))
    return spec::value_in(environment, "I_MPI_HYDRA_BOOTSTRAP") == "slurm";
  return source.starts_with("HYDRA_") && options.text("launcher") == "slurm";
}

}  // namespace

Status choose_remote_shell(const MpirunOptions& options, Strings& environment) {
  const auto use = [&](std::string_view shell) {
    set_variables(environment, std::array{fmt::format("RAMIFY_SSH={}", shell)});
  };
  const auto for_ssh = [&](MpirunOption option) {
    return is_meant_for_srun(options, option, environment) ? std::string()
                                                           : options.text_or(option);
  };
  if (const std::string list = for_ssh("launcher-exec"); !list.empty())
    use(first_installed_shell(list, environment));
  const bool wants_ssh = options.text("launcher") == "ssh" || options.text("launcher") == "rsh";
  if (wants_ssh && trim(find_variable(environment, "RAMIFY_SSH").value_or("")).empty()) use("ssh");

  const std::string arguments =
      fmt::format("{}{}", options.has("enable-x") ? "-X " : "", for_ssh("bootstrap-exec-args"));
  return spec::add_ssh_arguments(environment, arguments).map_error([&](const Error& error) {
    return Error{fmt::format("{}: {}", options.spelling("bootstrap-exec-args"), error.message)};
  });
}

}  // namespace ramify::cmd::mpirun
