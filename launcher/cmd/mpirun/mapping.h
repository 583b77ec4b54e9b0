#pragma once

#include <cstdint>
#include <optional>
#include <span>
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
  bool ranks_by_unit = false;  // Their numbers go round the units of all the hosts.
  bool is_sequential = false;  // Each entry of the list of hosts takes one rank.
  bool has_rankfile = false;
  std::optional<std::string> file;  // The rankfile, or the sequence.
  bool oversubscribes = false;
  bool forbids_oversubscribe = false;
  bool avoids_this_host = false;
  bool counts_threads = false;
  // A host with no count has this many slots, or else one for each such unit, or else for each
  // core.
  std::uint32_t default_slots = 0;
  std::optional<Binding::Unit> slot_unit;
  std::uint32_t ranks_per_unit = 0;
  Binding::Unit unit = Binding::NONE;  // NONE stands for a whole node.
  std::uint32_t cores_per_rank = 0;
  Binding binding;
};

// Records errors in `options`.
Mapping read_mapping(MpirunOptions& options);

// Whether one program's options say how to map, rank or bind.
bool has_placing_options(const MpirunOptions& own);

// Returns the line's options, with one program's own placing options wherever several programs have
// such options. A program that has none takes the first program's.
MpirunOptions placing_options_of(MpirunOptions all, std::span<const MpirunOptions* const> programs,
                                 std::size_t program);

}  // namespace ramify::cmd::mpirun
