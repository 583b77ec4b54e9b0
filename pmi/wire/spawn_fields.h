#pragma once

#include <span>

#include "pmi/wire/request.h"

namespace ramify::pmi::wire {

// How a dialect names the fields of a spawn. Those in lists are followed by a number.
struct SpawnFieldNames {
  std::string_view program, ranks, argument;
  std::string_view inherited_key, inherited_value;
  std::string_view info_key, info_value;
};

// Adds the one program that `fields` describe, and what they give the new world to inherit.
Status read_spawn(std::span<const Field> fields, const SpawnFieldNames& names,
                  proto::LauncherRequest::Spawn& spawn);

}  // namespace ramify::pmi::wire
