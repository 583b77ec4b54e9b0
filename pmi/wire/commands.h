#pragma once

// The commands that PMI-1 and PMI-2 have in common. A command either sends its reply, now or later,
// or returns an error, with which its caller refuses the request.

#include <span>
#include <string_view>

#include "pmi/wire/request.h"

namespace ramify::pmi::wire {

using CommandHandler = Status (*)(Client&, const Request&, const Reply&);

Status put(Client& client, const Request& request, const Reply& reply);
Status fence(Client& client, const Request& request, const Reply& reply);
Status finalize(Client& client, const Request& request, const Reply& reply);
Status publish(Client& client, const Request& request, const Reply& reply);
Status unpublish(Client& client, const Request& request, const Reply& reply);
Status lookup(Client& client, const Request& request, const Reply& reply);

// A protocol's names for the fields of a spawn. The name of a list's field is followed by an index.
struct SpawnFieldNames {
  std::string_view program, ranks, argument;
  std::string_view inherited_key, inherited_value;
  std::string_view info_key, info_value;
};

// Adds to `spawn` the one program that `fields` describe, and the keys that the new world inherits.
Status read_spawn(std::span<const Field> fields, const SpawnFieldNames& names,
                  proto::LauncherRequest::Spawn& spawn);

}  // namespace ramify::pmi::wire
