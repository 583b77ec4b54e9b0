// A filter that the build runs on each man page. It replaces the lines "; options COMMAND" and
// "; fields COMMAND" with the tables by which that command parses its options and formats.

#include <iostream>
#include <string>

#include "base/text.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/fields.h"

namespace {

std::string expand(const std::string& line) {
  using namespace ramify::cmd;
  const auto words = ramify::words(line);
  if (words.size() != 3 || words[0] != ";") return line + '\n';
  if (words[2] == "mpirun") return manual_of(mpirun::mpirun_table);
  const auto* command = slurm::find_command(words[2]);
  if (!command) return line + '\n';
  return words[1] == "fields" ? slurm::manual_of_fields(command->name) : manual_of(command->table);
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) std::cout << expand(line);
}
