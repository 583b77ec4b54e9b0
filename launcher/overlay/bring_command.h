#pragma once

#include "base/text.h"

namespace ramify::overlay {

// "ramify bring" writes this to its standard error for each block that it has sent.
inline constexpr char progress_mark = '\0';

// "ramify bring INSTALLED ROLE CACHE LIMIT PATH SHELL... HOST" takes the place of the remote shell
// for a host that lacks this Ramify. In one login it sends Ramify unless the host's cache has it,
// and starts "ramify ROLE". It then relays the standard streams, and exits as the shell does.
int run_bring(Words arguments);

}  // namespace ramify::overlay
