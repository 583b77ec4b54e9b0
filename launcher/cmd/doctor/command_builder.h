#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

using Command = std::vector<std::string>;

// Spells trials as commands of 'ramify run'.
struct CommandBuilder {
  std::string executable;
  std::filesystem::path directory;               // The caller's.
  Command program;                               // For the MPI layer.
  bool program_is_hello = false;                 // It needs no directory, and may be carried.
  std::map<std::string, std::string> addresses;  // Of the hosts that ssh knows by another name.
  bool hosts_are_virtual = false;

  // `options` are further ones for 'ramify run'.
  Command command(const TestRun& test, const Command& options) const;
  // The file that is every rank's standard input.
  std::optional<std::string> input(const TestRun& test) const;
  // Both, for a shell.
  std::string line(const TestRun& test, const Command& options = {}) const;
};

}  // namespace ramify::cmd::doctor
