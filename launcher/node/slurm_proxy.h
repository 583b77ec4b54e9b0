#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tree/net/crypto.h"

// The Slurm proxy takes a node daemon's place for one step in a job of a site's own Slurm.
namespace ramify::node {

// A proxy prints this as it exits. One whose node is lost never does.
inline constexpr std::string_view proxy_exit_line = "ramify-slurm-proxy exits";

// What every task of the step reads from standard input.
struct ProxyInput {
  tree::net::Secret secret;
  std::vector<std::string> exported_digests;  // Of the variables that srun has exported.

  std::string write() const;
  // Returns nothing if the input ends first.
  static std::optional<ProxyInput> read(int fd);
};

// The line with which a proxy registers, on standard output.
struct ProxyInfo {
  std::string node;
  std::string address;
  std::uint32_t port = 0;
  std::uint32_t node_index = 0;  // Among the step's nodes.
  std::uint32_t nodes = 0;
  std::uint32_t tasks = 0;
  std::uint32_t cpus = 0;
  std::uint32_t step = 0;
  std::uint32_t gpus = 0;

  std::string write() const;
  static std::optional<ProxyInfo> read(std::string_view line);
};

// "ramify slurm-proxy", which Slurm runs as each task of a step. One task on each node collects
// Slurm's changes to the environment of all the tasks there, and starts an agent for each launch
// request. Every task ends when its standard input does.
int run_slurm_proxy();

}  // namespace ramify::node
