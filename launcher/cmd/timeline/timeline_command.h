#pragma once

// The command `ramify timeline`.

#include "base/text.h"

namespace ramify::cmd::timeline {

int timeline_command(Words arguments);

}  // namespace ramify::cmd::timeline
