#pragma once

#include <array>
#include <string_view>

#include "pmi/wire/server.h"

namespace ramify::pmi::wire {

using ReplyBuffer = std::array<char, store::max_value_size + 64>;

// At scale nearly every request is a PMI-1 get, as MPICH spells it, of a key that is there. If
// `input` is exactly one such request this returns its reply, and otherwise nothing. It allocates
// nothing, and any thread may call it.
std::string_view answer_plain_get(const Server& server, std::string_view input,
                                  ReplyBuffer& buffer);

}  // namespace ramify::pmi::wire
