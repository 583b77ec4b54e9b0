#pragma once

#include <string>
#include <string_view>

// Who owns the jobs that Slurm's commands show, and which Slurm those commands follow.
namespace ramify::cmd::slurm {

inline constexpr std::string_view imitated_release = "24.11.0";

// A cluster has one user, who is also the caller.
const std::string& own_user_name();
const std::string& own_group_name();

}  // namespace ramify::cmd::slurm
