#include "launcher/cmd/mpirun/commands.h"

#include <algorithm>
#include <array>

#include "base/version.h"

namespace ramify::cmd::mpirun {
namespace {

constexpr std::string_view open_mpi_release = "(Open MPI) 5.0.0";

constexpr auto launcher_commands = std::to_array<Command>({
    {"mpirun", Dialect::open_mpi, false, open_mpi_release},
    {"mpiexec", Dialect::hydra, false},
    {"mpiexec.hydra", Dialect::hydra, false},
    {"mpirun.openmpi", Dialect::open_mpi, true, open_mpi_release},
    {"mpiexec.openmpi", Dialect::open_mpi, true, open_mpi_release},
    {"oshrun", Dialect::open_mpi, true, open_mpi_release},
    {"shmemrun", Dialect::open_mpi, true, open_mpi_release},
    {"orterun", Dialect::open_mpi, true, "(OpenRTE) 4.1.0"},
    {"prterun", Dialect::open_mpi, true, "(PRRTE) 3.0.0"},
    {"mpirun.mpich", Dialect::hydra, true},
    {"mpiexec.mpich", Dialect::hydra, true},
});

}  // namespace

const Command* find_command(std::string_view name) {
  const auto* found = std::ranges::find(launcher_commands, name, &Command::name);
  return found == launcher_commands.end() ? nullptr : found;
}

std::string version_of(const Command& command) {
  if (command.dialect == Dialect::hydra) return hydra_build_details();
  return fmt::format("{} {} (Ramify {})\n", command.name, command.release, version());
}

std::string hydra_build_details() {
  return fmt::format(
      "HYDRA build details: (Ramify {}, in place of MPICH's launcher)\n"
      "    Version:                                 5.0.0\n"
      "    Process Manager:                         pmi\n",
      version());
}

}  // namespace ramify::cmd::mpirun
