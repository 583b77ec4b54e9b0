#pragma once

#include <optional>

#include "base/text.h"
#include "launcher/cache/cache.h"

// The cache entry from which a Ramify runs that was brought to its host.
namespace ramify::cache {

// "ramify from-cache DIRECTORY LIMIT KEY [ROLE]". Without a role, it tells by its status whether
// that entry is whole. With one, it becomes "ramify ROLE" of that entry, which stays in use. A copy
// that has just arrived first makes itself the entry.
int run_from_cache(Words arguments);

// Keeps this process's entry in use, if it has one. A daemon needs this, as it inherits no lock.
std::optional<Entry> hold_own_entry();

}  // namespace ramify::cache
