#pragma once

#include "base/error.h"

namespace ramify::client {

// A node daemon of release 0.1.0 takes steps only from that release's launcher. So this runs the
// same command line again with that executable, which some process on this host must still be
// running. It returns only if it fails.
Error rerun_with_first_release();

}  // namespace ramify::client
