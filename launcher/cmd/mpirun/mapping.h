#pragma once

#include <cstdint>
#include <string>

#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/spec/job_spec.h"

// mpirun's options for mapping, ranking and binding.
namespace ramify::cmd::mpirun {

using proto::Binding;

enum class Dialect { open_mpi, hydra };

// What a line says about placing and binding ranks, in either dialect.
struct Mapping {
  bool spreads = false;        // Ranks go round the hosts, instead of filling each.
  bool ranks_by_node = false;  // Their numbers go round the hosts.
  bool is_sequential = false;
  bool oversubscribes = false;
  bool forbids_oversubscribe = false;
  bool counts_threads = false;
  std::uint32_t ranks_per_unit = 0;
  Binding::Unit unit = Binding::NONE;  // NONE stands for a whole node.
  std::uint32_t cores_per_rank = 0;
  Binding binding;
};
Mapping read_mapping(MpirunOptions& options);

// Reads the host and the cores of each rank.
Status read_rankfile(const std::string& path, Strings& hosts, Binding& binding);

}  // namespace ramify::cmd::mpirun
