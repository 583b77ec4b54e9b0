#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/cmd/mpirun/mapping.h"

// The texts that name the host of each rank: Open MPI's rankfiles and sequence files, and Hydra's
// -rankmap. It does no I/O.
namespace ramify::cmd::mpirun {

struct RankLine {
  std::string host;  // As a host list would write it.
  std::optional<Binding::CpuList> cores;
};

// Both return the lines in the order of the ranks. `name` is the file's, for messages.
// A rankfile has lines of "rank 0=HOST slot=CORES", and a sequence file of "HOST [CORES]".
Result<std::vector<RankLine>> parse_rankfile(std::string_view text, std::string_view name,
                                             bool counts_threads);
Result<std::vector<RankLine>> parse_sequence_file(std::string_view text, std::string_view name,
                                                  bool counts_threads);

// "0,0,1,1" or "(0,2,2)", which means two hosts from the host 0, with two ranks each.
Result<std::vector<Layout::Block>> parse_rankmap(std::string_view text, std::size_t hosts);

}  // namespace ramify::cmd::mpirun
