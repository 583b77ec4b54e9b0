#pragma once

#include "base/error.h"

namespace ramify::cmd::slurm {

// Puts Slurm's own phrase for this kind of error before the message, since tools match on it.
Error with_slurms_phrase(Error error);

}  // namespace ramify::cmd::slurm
