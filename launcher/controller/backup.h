#pragma once

#include <filesystem>

#include "launcher/client/state_directory.h"

namespace ramify::controller {

// Copies the queue's database to `file`, beside a controller that may be writing to it. The copy is
// safe to restore whatever happens later: its pending batch jobs are held, and it knows no daemon.
Status back_up(const client::StateDirectory& directory, const std::filesystem::path& file);

}  // namespace ramify::controller
