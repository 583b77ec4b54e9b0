#pragma once

#include <map>

#include "cgroup/affinity/binding_map.h"
#include "test/support.h"

namespace ramify::cgroup::affinity {

inline Machine synthetic(const std::string& description) {
  return Machine::of(Topology::discover({.synthetic = description}).value());
}

inline Machine from_xml(const std::string& name) {
  const std::string path = RAMIFY_TEST_FOLDER "/cgroup/machines/" + name + ".xml";
  return Machine::of(Topology::discover({.with_gpus = true, .xml_file = path}).value());
}

// Numbered as Linux would: core n has the CPUs n and n + 8. Each L3 has two cores.
inline Machine two_sockets() {
  return synthetic("pack:2 [numa] l3:2 core:2 pu:2(indexes=2*8:1*2)");
}

// Socket 0 has the cores 0-1, 2-3, 4 and 5. Socket 1 has 6 and 7.
inline Machine uneven_cores() { return from_xml("uneven"); }

// Two sockets, each of two NUMA nodes with two CPUs and two of NVIDIA's GPUs. The nodes have the
// GPUs 2-3, 0-1, 6-7 and 4-5. There is a management display too.
inline Machine eight_gpus() { return from_xml("eight-gpus"); }

// A made-up host, which a test may change before it binds some ranks.
struct FakeHost {
  Machine machine;
  CpuSet allowed = cpus_of(machine.cores);
  CpuSet taken;
  std::map<std::string_view, std::string_view> variables;
  std::vector<Rank> ranks;

  BindingInput input(HostSlice slice) {
    ranks = RankSet({slice.before, slice.before + slice.own}).members();
    const auto lookup = [this](std::string_view name) {
      return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
    };
    GpuGroup all{lookup, {}, slice};
    for (std::size_t i = 0; i < slice.own; ++i) all.local_ranks.push_back(i);
    return {machine, allowed, taken, {all}, ranks, slice};
  }
};

}  // namespace ramify::cgroup::affinity
