#include "launcher/cmd/slurm/identity.h"

#include <grp.h>
#include <unistd.h>

#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::slurm {

const std::string& own_user_name() {
  static const std::string name = spec::current_user_name();
  return name;
}

const std::string& own_group_name() {
  static const std::string name = [] {
    const group* entry = getgrgid(getgid());
    return entry ? entry->gr_name : std::to_string(getgid());
  }();
  return name;
}

}  // namespace ramify::cmd::slurm
