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

// Makes an environment that was captured on another node fit this one, by taking the manager's
// variables from this process. With those of PBS, a rank can start tasks itself.
template <class Entries>
void apply_node_variables(Entries& environment) {
  std::vector<std::string> own = current_environment();
  std::erase_if(own, [](std::string_view entry) {
    const std::string_view name = variable_name(entry);
    return !is_gpu_list(name) && name != "PBS_NODENUM" && name != "PBS_VNODENUM" &&
           name != "PBS_TASKNUM";
  });
  environment.erase(std::remove_if(environment.begin(), environment.end(), is_gpu_list),
                    environment.end());
  set_variables(environment, own);
}

}  // namespace ramify::spec
