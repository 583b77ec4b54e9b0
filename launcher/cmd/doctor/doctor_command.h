#pragma once

// The command `ramify doctor`.

#include "base/text.h"

namespace ramify::cmd::doctor {

int doctor_command(Words arguments);

}  // namespace ramify::cmd::doctor
