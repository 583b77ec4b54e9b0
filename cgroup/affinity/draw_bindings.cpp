#include <bit>
#include <map>
#include <set>

#include "base/text.h"
#include "cgroup/affinity/binding_map.h"

namespace ramify::cgroup::affinity {
namespace {

constexpr std::size_t picture_width = 80;
constexpr std::size_t max_rank_list_width = 40;
constexpr std::size_t max_drawing_bytes = std::size_t{64} * 1024;

std::string draw_heading(const BindingInput& input) {
  const std::vector<Core>& cores = input.machine.cores;
  const CpuSet all = cpus_of(cores);
  std::set<std::uint32_t> sockets;
  for (const Core& core : cores) sockets.insert(core.socket);
  std::string text = fmt::format("{}, {}, {}, {}", count_of(sockets.size(), "socket"),
                                 count_of(input.machine.memory_near(all).size(), "NUMA node"),
                                 count_of(cores.size(), "core"), count_of(all.size(), "CPU"));
  if (!input.machine.gpus.empty()) text += ", " + count_of(input.machine.gpus.size(), "GPU");
  return text;
}

std::string draw_core(const BindingInput& input, const BindingMap& bindings, const Core& core) {
  RankSet ranks;
  for (std::size_t i = 0; i < bindings.ranks.size(); ++i) {
    if (bindings.ranks[i].cpus.intersects(core.cpus)) ranks.insert(input.ranks[i]);
  }
  if (!ranks.empty()) return ranks.size() <= 2 ? ranks.to_string() : "*";
  if (!core.cpus.intersects(input.allowed)) return "-";
  return core.cpus.intersects(input.taken) ? "x" : ".";
}

std::string draw_legend(const std::set<std::string>& cells) {
  std::string text;
  for (const auto& [cell, meaning] :
       {std::pair{"*", "several ranks"}, std::pair{".", "free"}, std::pair{"x", "held by others"},
        std::pair{"-", "not allowed"}}) {
    if (cells.contains(cell))
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", cell, meaning);
  }
  return text.empty() ? "" : fmt::format("\n  ({})", text);
}

std::string draw_sockets(const BindingInput& input, const BindingMap& bindings) {
  std::map<std::uint32_t, std::vector<std::string>> sockets;
  std::set<std::string> seen;
  std::size_t width = 0;
  for (const Core& core : input.machine.cores) {
    const std::string& cell = sockets[core.socket].emplace_back(draw_core(input, bindings, core));
    seen.insert(cell);
    width = std::max(width, cell.size() + 1);
  }
  // A row holds a power of two of cores, so that rows tend to end where caches do.
  const std::size_t per_row = std::bit_floor(picture_width / width);

  std::string text;
  for (const auto& [socket, cells] : sockets) {
    const std::string label = fmt::format("socket {}", socket);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (i % per_row == 0) text += fmt::format("\n  {:<9}", i == 0 ? label : "");
      text += fmt::format("{:>{}}", cells[i], width);
    }
  }
  return text + draw_legend(seen);
}

std::string describe_binding(const RankBinding& binding, const CpuSet& allowed) {
  std::string text = binding.cpus.empty()
                         ? "not pinned, within " + allowed.to_string()
                         : (binding.cpus.size() == 1 ? "CPU " : "CPUs ") + binding.cpus.to_string();
  const std::string nodes = binding.memory_nodes.to_string();
  if (binding.memory_policy == Binding::LOCAL) text += "; memory on " + nodes;
  if (binding.memory_policy == Binding::PREFERRED) text += "; memory first on " + nodes;
  if (binding.memory_policy == Binding::INTERLEAVED) text += "; memory across " + nodes;
  const std::string& gpus = binding.gpus.names;
  if (!gpus.empty()) text += (gpus.find(',') == npos ? "; GPU " : "; GPUs ") + gpus;
  return text;
}

// Ranks with equal bindings share a line.
std::string draw_ranks(const BindingInput& input, const BindingMap& bindings) {
  std::map<std::string, RankSet> ranks_by_description;
  std::vector<std::string> descriptions;
  for (std::size_t i = 0; i < bindings.ranks.size(); ++i) {
    const std::string description = describe_binding(bindings.ranks[i], input.allowed);
    if (!ranks_by_description.contains(description)) descriptions.push_back(description);
    ranks_by_description[description].insert(input.ranks[i]);
  }
  std::string text;
  for (const std::string& binding : descriptions) {
    const RankSet& ranks = ranks_by_description[binding];
    std::string list = ranks.to_string();
    if (list.size() > max_rank_list_width) {
      list.resize(list.rfind(',', max_rank_list_width));
      list += fmt::format(",... ({} in all)", ranks.size());
    }
    text += fmt::format("\n  rank{} {}: {}", ranks.size() == 1 ? "" : "s", list, binding);
  }
  return text;
}

}  // namespace

std::string draw_bindings(const BindingInput& input, const BindingMap& bindings) {
  std::string map = draw_heading(input);
  if (!bindings.pinned.empty()) map += draw_sockets(input, bindings);
  map += draw_ranks(input, bindings);
  if (map.size() > max_drawing_bytes)
    map.replace(map.rfind('\n', max_drawing_bytes), npos, "\n  ...");
  return map;
}

}  // namespace ramify::cgroup::affinity
