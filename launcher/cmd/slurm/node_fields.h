#pragma once

#include <span>

#include "launcher/cmd/slurm/fields.h"
#include "launcher/cmd/slurm/node_group.h"

// The output fields of sinfo, with Slurm's letters, names, headings and empty values.
namespace ramify::cmd::slurm {

std::span<const Field<NodeGroup>> node_fields();

}  // namespace ramify::cmd::slurm
