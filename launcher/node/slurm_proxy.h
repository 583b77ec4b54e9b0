#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tree/net/crypto.h"

namespace ramify::node {

// What every task of the step reads from standard input.
struct ProxyInput {
  tree::net::Secret secret;
  std::vector<std::string> exported_digests;  // Of the variables that srun has passed on.

  std::string write() const;
  // Nothing if the input ends first.
  static std::optional<ProxyInput> read(int fd);
};

// The line with which a porter introduces itself, on standard output.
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

// "ramify porter", which Slurm runs as each task of a step. One on each node collects what Slurm
// has done to the environment of each, and starts an agent for each knock. All end with their
// input.
int run_slurm_proxy();

}  // namespace ramify::node
