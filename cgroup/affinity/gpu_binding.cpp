#include "cgroup/affinity/gpu_binding.h"

#include <array>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"

namespace ramify::cgroup::affinity {
namespace {

constexpr std::string_view cuda_list = "CUDA_VISIBLE_DEVICES";
constexpr std::string_view rocr_list = "ROCR_VISIBLE_DEVICES";
constexpr std::string_view hip_list = "HIP_VISIBLE_DEVICES";
constexpr std::string_view level_zero_list = "ZE_AFFINITY_MASK";
// On AMD's GPUs these number the entries of ROCr's list, not the machine's devices.
constexpr std::array<std::string_view, 3> lists_above_rocr{hip_list, cuda_list,
                                                           "GPU_DEVICE_ORDINAL"};

struct Device {
  std::string name;
  CpuSet near;  // Empty if unknown.
  std::string uuid;
};

// The GPUs that the caller may use.
struct VisibleGpus {
  Vendor vendor;
  std::vector<Device> devices;
  std::string limit;  // The caller's NAME=VALUE that chose them, if any did.
};

std::string_view list_variable(Vendor vendor) {
  return std::array{cuda_list, rocr_list, level_zero_list}.at(static_cast<std::size_t>(vendor));
}

// Prefers a vendor for which the caller has set a list, unless the machine shows only others' GPUs.
// Otherwise Intel comes last, since its GPU may be only the one built into the processor.
Vendor choose_vendor(std::span<const Gpu> gpus, const VariableLookup& lookup) {
  constexpr std::array hints{std::pair{hip_list, Vendor::amd}, std::pair{cuda_list, Vendor::nvidia},
                             std::pair{rocr_list, Vendor::amd},
                             std::pair{level_zero_list, Vendor::intel}};
  for (const auto& [variable, vendor] : hints) {
    const bool is_possible = gpus.empty() || std::ranges::count(gpus, vendor, &Gpu::vendor) > 0;
    if (is_possible && !lookup(variable).value_or("").empty()) return vendor;
  }
  return gpus.empty() ? Vendor::nvidia : std::ranges::min(gpus, {}, &Gpu::vendor).vendor;
}

// A list may shorten a UUID, and a MIG device's name may hold its card's.
CpuSet cpus_near_uuid(std::string_view entry, std::span<const Device> known) {
  if (entry.starts_with("MIG-")) entry = split(entry.substr(entry.find('-') + 1), '/').front();
  const auto card = std::ranges::find_if(known, [&](const Device& any) {
    return entry.starts_with("GPU-") && any.uuid.starts_with(entry);
  });
  return card == known.end() ? CpuSet() : card->near;
}

// CUDA's indexes cannot be mixed with MIG devices, so whole cards are named by their UUIDs too.
std::vector<Device> with_mig_devices(std::span<const Gpu> gpus) {
  std::vector<Device> devices;
  for (const Gpu& gpu : gpus) {
    if (gpu.vendor != Vendor::nvidia) continue;
    if (gpu.mig_devices.empty() && !gpu.uuid.empty()) devices.push_back({gpu.uuid, gpu.near});
    for (const std::string& name : gpu.mig_devices) devices.push_back({name, gpu.near});
  }
  return devices;
}

// As in the runtimes, a list ends at its first entry that names no device, such as -1.
std::vector<Device> read_device_list(std::string_view list, std::span<const Device> known,
                                     bool may_know_too_few) {
  std::vector<Device> devices;
  for (const std::string_view entry : words(list, ", ")) {
    // Level Zero writes a card's second tile as 0.1.
    const std::string_view card = entry.substr(0, entry.find('.'));
    const auto index = parse_number<std::size_t>(card);
    Device device{std::string(entry), cpus_near_uuid(entry, known)};
    if (index && *index < known.size()) {
      device = known[*index];
      device.name += entry.substr(card.size());
    } else if (index ? !may_know_too_few
                     : !entry.starts_with("GPU-") && !entry.starts_with("MIG-")) {
      break;
    }
    if (std::ranges::count(devices, device.name, &Device::name) == 0) devices.push_back(device);
  }
  return devices;
}

VisibleGpus find_visible_gpus(const Machine& machine, const VariableLookup& lookup) {
  VisibleGpus visible{choose_vendor(machine.gpus, lookup)};
  for (const Gpu& gpu : machine.gpus) {
    if (gpu.vendor != visible.vendor) continue;
    visible.devices.push_back({std::to_string(visible.devices.size()), gpu.near, gpu.uuid});
  }
  const auto narrow = [&](std::string_view variable, bool may_know_too_few) {
    visible.devices = read_device_list(*lookup(variable), visible.devices, may_know_too_few);
    visible.limit = fmt::format("{}={}", variable, quote(*lookup(variable)));
  };

  // AMD's partitions and Intel's tiles have numbers, but no PCI address, of their own.
  const auto list = lookup(list_variable(visible.vendor));
  if (list) {
    narrow(list_variable(visible.vendor), machine.gpus.empty() || visible.vendor != Vendor::nvidia);
  } else if (visible.vendor == Vendor::nvidia &&
             std::ranges::any_of(machine.gpus,
                                 [](const Gpu& gpu) { return !gpu.mig_devices.empty(); })) {
    visible.devices = with_mig_devices(machine.gpus);
  }
  if (visible.vendor != Vendor::amd) return visible;

  // A batch system may put the same list into every variable. It must then be applied only once.
  const auto* above = std::ranges::find_if(
      lists_above_rocr, [&](std::string_view variable) { return lookup(variable).has_value(); });
  if (above != lists_above_rocr.end() && lookup(*above) != list) narrow(*above, !list);
  return visible;
}

Error too_few_gpus(const VisibleGpus& visible, std::uint32_t ranks, std::uint32_t count,
                   std::size_t taken) {
  const std::string need =
      fmt::format("it takes {} to give {} {} each", count_of(std::size_t{ranks} * count, "GPU"),
                  count_of(ranks, "rank"), count);
  if (taken > 0) {
    return {
        fmt::format("{}, but other programs' ranks leave {}. Give each program its own list in {}",
                    need, visible.devices.size(), list_variable(visible.vendor))};
  }
  if (!visible.limit.empty()) {
    return {fmt::format("{}, but {} leaves {}. List more, or ask for fewer ranks or GPUs", need,
                        visible.limit, visible.devices.size())};
  }
  if (visible.devices.empty()) {
    return {fmt::format("{}, but none was found. If it has some, list them in {} or the like", need,
                        cuda_list)};
  }
  return {fmt::format("{}, but it has {}. Use more hosts, or ask for fewer ranks or GPUs", need,
                      visible.devices.size())};
}

// Every rank takes the GPUs local to its CPUs before any takes others of its socket, or of the
// machine. So a rank with no GPU nearby cannot take one that is near another rank.
std::vector<std::vector<std::string>> assign_devices(const Machine& machine,
                                                     std::vector<Device> devices,
                                                     std::span<const CpuSet> cpus,
                                                     std::uint32_t count) {
  std::vector<std::vector<std::string>> assigned(cpus.size());
  const auto assign = [&](auto is_near) {
    for (std::size_t i = 0; i < cpus.size(); ++i) {
      for (auto device = devices.begin(); device != devices.end() && assigned[i].size() < count;) {
        if (is_near(cpus[i], device->near)) {
          assigned[i].push_back(device->name);
          device = devices.erase(device);
        } else {
          ++device;
        }
      }
    }
  };
  assign([](const CpuSet& own, const CpuSet& near) { return own.intersects(near); });
  assign([&](const CpuSet& own, const CpuSet& near) {
    return machine.whole_sockets(own).intersects(near);
  });
  assign([](const CpuSet&, const CpuSet&) { return true; });
  return assigned;
}

// The variables that make the runtime read a rank's list as it is meant.
std::vector<std::string> numbering_variables(const VisibleGpus& visible,
                                             const VariableLookup& lookup, std::size_t count) {
  std::vector<std::string> variables;
  if (visible.vendor == Vendor::amd) {
    std::vector<std::uint32_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    for (const std::string_view name : lists_above_rocr) {
      variables.push_back(fmt::format("{}={}", name, fmt::join(all, ",")));
    }
    return variables;
  }
  // Under another order, the caller's numbers could mean GPUs that it was not given.
  if (!visible.limit.empty()) return {};
  if (visible.vendor == Vendor::nvidia) return {"CUDA_DEVICE_ORDER=PCI_BUS_ID"};
  variables.emplace_back("ZE_ENABLE_PCI_ID_DEVICE_ORDER=1");
  if (!lookup("ZE_FLAT_DEVICE_HIERARCHY")) {
    variables.emplace_back("ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE");  // Cards, not tiles.
  }
  return variables;
}

GpuBinding bind_to(const std::vector<std::string>& names, const VisibleGpus& visible,
                   const VariableLookup& lookup) {
  GpuBinding binding{join(names, ","), numbering_variables(visible, lookup, names.size())};
  binding.variables.push_back(fmt::format("{}={}", list_variable(visible.vendor), binding.names));
  return binding;
}

}  // namespace

bool see_the_same_gpus(const VariableLookup& some, const VariableLookup& others) {
  const auto agree = [&](std::string_view name) { return some(name) == others(name); };
  return agree(rocr_list) && agree(level_zero_list) && std::ranges::all_of(lists_above_rocr, agree);
}

Result<std::vector<GpuBinding>> assign_gpus(const Machine& machine,
                                            std::span<const GpuGroup> groups,
                                            std::span<const CpuSet> cpus, std::uint32_t count) {
  // The groups that see the fewest GPUs choose first.
  std::multimap<std::size_t, std::pair<const GpuGroup*, VisibleGpus>> by_choice;
  for (const GpuGroup& group : groups) {
    const VisibleGpus visible = find_visible_gpus(machine, group.lookup);
    by_choice.emplace(visible.devices.size(), std::pair(&group, visible));
  }

  std::vector<GpuBinding> bindings(cpus.size());
  std::set<std::pair<Vendor, std::string>> taken;
  for (auto& [choice, entry] : by_choice) {
    const GpuGroup& group = *entry.first;
    VisibleGpus& visible = entry.second;
    const std::size_t lost = std::erase_if(visible.devices, [&](const Device& device) {
      return taken.contains({visible.vendor, device.name});
    });
    if (visible.devices.size() / count < group.slice.total) {
      return fail(too_few_gpus(visible, group.slice.total, count, lost));
    }
    std::vector<CpuSet> rank_cpus;
    rank_cpus.reserve(group.local_ranks.size());
    for (const std::size_t rank : group.local_ranks) rank_cpus.push_back(cpus[rank]);
    const auto assigned =
        assign_devices(machine, group.slice.of(visible.devices), rank_cpus, count);
    for (std::size_t i = 0; i < assigned.size(); ++i) {
      for (const std::string& name : assigned[i]) taken.emplace(visible.vendor, name);
      bindings[group.local_ranks[i]] = bind_to(assigned[i], visible, group.lookup);
    }
  }
  return bindings;
}

GpuBinding select_gpus(const Machine& machine, const VariableLookup& lookup,
                       const google::protobuf::RepeatedField<std::uint32_t>& ranges) {
  enum class Index : std::uint32_t {};
  const auto indexes = load_ranges<Index>(ranges);
  const VisibleGpus visible = find_visible_gpus(machine, lookup);
  std::vector<std::string> names;
  for (const Index index : indexes.members()) {
    const std::uint32_t i = number(index);
    names.push_back(i < visible.devices.size() ? visible.devices[i].name : std::to_string(i));
  }
  return {indexes.to_string(), bind_to(names, visible, lookup).variables};
}

std::uint32_t count_gpus(const Machine& machine, const VariableLookup& lookup) {
  return static_cast<std::uint32_t>(find_visible_gpus(machine, lookup).devices.size());
}

GpuBinding join_gpus(const Machine& machine, const VariableLookup& lookup,
                     std::span<const GpuBinding> ranks) {
  std::vector<std::string> names;
  for (const GpuBinding& rank : ranks) {
    for (const std::string_view name : words(rank.names, ",")) names.emplace_back(name);
  }
  return bind_to(names, find_visible_gpus(machine, lookup), lookup);
}

}  // namespace ramify::cgroup::affinity
