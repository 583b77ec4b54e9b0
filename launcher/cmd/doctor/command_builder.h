#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/doctor/test_run.h"

namespace ramify::cmd::doctor {

using Command = std::vector<std::string>;

// Builds the 'ramify run' command line of a test run.
struct CommandBuilder {
  std::string executable;
  std::filesystem::path directory;               // The caller's.
  Command program;                               // For the MPI layer.
  bool program_is_hello = false;                 // It needs no directory, and may go by stdin.
  std::map<std::string, std::string> addresses;  // Where ssh needs another name than the node's.
  bool hosts_are_virtual = false;
  std::map<std::string, std::uint16_t> ssh_ports;

  // `options` are added to those of 'ramify run'.
  Command command(const TestRun& test, const Command& options) const;
  // The file that is every rank's standard input.
  std::optional<std::string> input(const TestRun& test) const;
  // The command and its input, quoted for a shell.
  std::string line(const TestRun& test, const Command& options = {}) const;
};

}  // namespace ramify::cmd::doctor
