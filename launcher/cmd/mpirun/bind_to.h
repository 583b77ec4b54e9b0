#pragma once

#include <optional>
#include <string_view>

#include "launcher/cmd/mpirun/mapping.h"

// The words with which the MPIs' launchers name CPUs: units, lists of cores, and binding policies.
namespace ramify::cmd::mpirun {

// Returns the one of `names`, which spaces separate, that `word` is or alone begins, in any case.
std::optional<std::string_view> complete_word(std::string_view word, std::string_view names);

// Such as "core", "package" or "L3". NONE stands for a whole node.
Result<Binding::Unit> parse_unit(std::string_view word);

// Open MPI's logical cores: "0-3,8", "1:0,2" for those of a socket, "1:*" or "S1" for all of them,
// and several such lists with ';' between them.
Result<Binding::CpuList> parse_slot_list(std::string_view text, bool counts_threads);

// Pins all of a host's ranks to the cores of a list, or if `is_ordered`, one rank to each.
Status bind_to_cores(std::string_view list, bool is_ordered, Mapping& mapping);

// Reads a value of Open MPI's --bind-to, Hydra's -bind-to, Cray's --cpu-bind or Intel's -binding.
Status read_bind_to(std::string_view text, Mapping& mapping);

}  // namespace ramify::cmd::mpirun
