#include "launcher/container/runtime.h"

#include "base/environment.h"
#include "launcher/container/tool.h"

namespace ramify::container {

Result<Runtime> find_runtime(const std::vector<std::string>& environment) {
  const std::string_view choice = find_variable(environment, runtime_variable).value_or("");
  if (!choice.empty() && choice != "bubblewrap" && choice != "apptainer")
    return fail("{} is {}. Set it to bubblewrap or apptainer", runtime_variable, quote(choice));
  const std::string search_path =
      fmt::format("{}:{}", getenv_or("PATH", "/usr/bin:/bin"), search_path_of(environment));
  const auto bwrap = find_tool("bwrap", "bubblewrap", search_path);
  if (bwrap && choice != "apptainer") return Runtime{*bwrap, false, search_path};
  if (choice == "bubblewrap") return fail(bwrap.error());
  const auto apptainer = find_tool("apptainer", "Apptainer", search_path);
  if (apptainer) return Runtime{*apptainer, true, search_path};
  if (!choice.empty()) return fail(apptainer.error());
  return fail("neither bwrap nor apptainer is on PATH. Install bubblewrap there");
}

std::string explain_runtime_failure(const std::string& errors) {
  const auto mentions = [&](std::string_view word) { return errors.find(word) != npos; };
  if (mentions("namespace") || mentions("uid map")) {
    return errors +
           ". Ask the administrator to allow user namespaces, which user.max_user_namespaces or "
           "kernel.apparmor_restrict_unprivileged_userns may forbid";
  }
  if (mentions("bwrap:") && mentions("overlay"))
    return errors + ". A writable image needs bubblewrap 0.11 and Linux 5.11";
  if (mentions("execvp /bin/sh"))
    return errors + ". The image needs a /bin/sh that runs on this host's processor";
  return errors;
}

}  // namespace ramify::container
