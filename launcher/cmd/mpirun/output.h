#pragma once

#include <cstdint>
#include <vector>

#include "launcher/cmd/mpirun/command_line.h"

// mpirun's options for the ranks' output: the labels of its lines, and the files that take it. It
// does no I/O.
namespace ramify::cmd::mpirun {

// Sets the style of the spec's output, and the files of its programs. A file that all ranks share
// is added to `files`.
void read_output(MpirunLine& line, const InvocationContext& caller, JobSpec& spec,
                 std::vector<SharedFile>& files);

// Open MPI pads the rank in a file's name to the width of the number of ranks.
void pad_file_names(JobSpec& spec, std::uint32_t ranks);

}  // namespace ramify::cmd::mpirun
