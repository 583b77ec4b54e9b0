#pragma once

#include <string>
#include <string_view>

// Who owns the jobs that Slurm's commands show.
namespace ramify::cmd::slurm {

// A cluster has one user, who is also the caller.
const std::string& own_user_name();
const std::string& own_group_name();

}  // namespace ramify::cmd::slurm
