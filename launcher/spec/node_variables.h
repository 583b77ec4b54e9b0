#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"

// The environment variables that a resource manager sets differently on each node.

namespace ramify::spec {

// Whether an entry names some of one node's GPUs. LSF adds suffixes to CUDA_VISIBLE_DEVICES.
inline bool is_gpu_list(std::string_view entry) {
  const std::string_view name = variable_name(entry);
  return name.find("_VISIBLE_DEVICES") != std::string_view::npos || name == "ZE_AFFINITY_MASK" ||
         name == "GPU_DEVICE_ORDINAL" || name == "OFFLOAD_DEVICES" || name == "SGE_GPU" ||
         name.starts_with("SGE_HGR_");
}

// The manager's variables among those of this process. With PBS's, a rank can start tasks itself.
inline std::vector<std::string> local_node_variables() {
  std::vector<std::string> found = current_environment();
  std::erase_if(found, [](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    return !is_gpu_list(name) && name != "PBS_NODENUM" && name != "PBS_VNODENUM" &&
           name != "PBS_TASKNUM";
  });
  return found;
}

// Makes an environment that was captured on another node fit this one.
template <class Entries>
void apply_node_variables(Entries& environment) {
  environment.erase(std::remove_if(environment.begin(), environment.end(), is_gpu_list),
                    environment.end());
  set_variables(environment, local_node_variables());
}

// A remote shell gets this, since blaunch, and ssh with SendEnv, copy theirs to the other node.
inline std::vector<std::string> environment_without_gpu_lists() {
  std::vector<std::string> kept = current_environment();
  std::erase_if(kept, is_gpu_list);
  return kept;
}

}  // namespace ramify::spec
