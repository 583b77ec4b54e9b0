#include "launcher/spec/brought_ramify.h"

#include "base/os/executable.h"
#include "launcher/spec/installation.h"

namespace ramify::spec {
namespace {

template <class Entries>
void add_own_commands(Entries& variables) {
  for (std::string& entry : variables) {
    if (entry.starts_with("PATH="))
      entry = "PATH=" + with_installed_commands(entry.substr(entry.find('=') + 1));
  }
}

}  // namespace

std::optional<std::filesystem::path> entry_of(const std::filesystem::path& executable) {
  std::filesystem::path folder = executable.parent_path().parent_path().parent_path();
  if (executable != folder / "data/bin/ramify" || folder.parent_path().filename() != "entries" ||
      !folder.filename().native().starts_with(brought_key_prefix))
    return std::nullopt;
  return folder;
}

// The answer is kept, since a damaged entry is renamed while its processes run on.
bool is_brought() {
  static const bool answer = entry_of(os::own_executable()).has_value();
  return answer;
}

proto::LaunchPlan with_own_paths(proto::LaunchPlan plan) {
  const std::string launchers = plan.tree().executable();
  if (!is_brought() && !entry_of(launchers)) return plan;
  const std::string own = os::own_executable();
  plan.mutable_tree()->set_executable(own);
  if (is_brought()) add_own_commands(*plan.mutable_environment());
  for (proto::LaunchPlan::Program& program : *plan.mutable_programs()) {
    if (is_brought()) add_own_commands(*program.mutable_variables());
    for (std::string& word : *program.mutable_command()) {
      if (word == launchers) word = own;
    }
  }
  return plan;
}

}  // namespace ramify::spec
