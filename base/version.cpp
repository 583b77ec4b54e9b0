#include "base/version.h"

std::string_view ramify::version() { return RAMIFY_VERSION; }
