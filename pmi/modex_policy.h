#pragma once

#include <cstdint>

namespace ramify::pmi {

// How the data of a PMIx fence reaches libpmix: whole, or stored by the agent and fetched rank by
// rank. See pmix::server::Modex.
enum class ModexPolicy : std::uint8_t { by_size, whole, stored };

}  // namespace ramify::pmi
