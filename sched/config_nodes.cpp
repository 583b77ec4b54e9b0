// Reads a node's hardware, from its NodeName line and from gres.conf.

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "base/host_list.h"
#include "base/text.h"
#include "sched/config_entry.h"

namespace ramify::sched {
namespace {

constexpr std::uint32_t max_node_cpus = 65'535;

void read_cpus(ConfigEntry& entry, const Selection& selection, Node& node) {
  const auto count = [&](std::string_view key) { return entry.number(key, 1, max_node_cpus); };
  auto cpus = count("CPUs");
  const auto cores_each = count("CoresPerSocket");
  node.boards = count("Boards").value_or(1);
  auto sockets = count("Sockets");
  if (const auto each = count("SocketsPerBoard")) sockets = node.boards * *each;
  const std::uint32_t threads = count("ThreadsPerCore").value_or(1);

  // As in Slurm, CPUs implies the sockets. A bare count is one socket, unless sockets are
  // allocated.
  const std::uint32_t socket_size = cores_each.value_or(1) * threads;
  if (cpus && !sockets && node.boards == 1 && *cpus % socket_size == 0 &&
      (cores_each || selection.unit == Selection::Unit::socket))
    sockets = *cpus / socket_size;

  const std::uint64_t cores = std::uint64_t{sockets.value_or(node.boards)} * cores_each.value_or(1);
  const std::uint64_t product = cores * threads;
  if (cpus && sockets && cores_each && cpus != sockets && cpus != cores && cpus != product) {
    entry.warn("CPUs",
               fmt::format("its sockets, cores and threads make {}, which is used", product));
    cpus.reset();
  }
  const bool omits_threads =
      cpus && ((cores_each && (cpus == cores || cpus == sockets)) || *cpus % threads != 0);
  node.threads = omits_threads ? 1 : threads;
  if (node.threads != threads) node.hardware_threads = threads;
  if (!cpus && product > max_node_cpus) {
    entry.error("NodeName", fmt::format("a node has at most {} CPUs", max_node_cpus));
    cpus = node.threads;
  }
  node.total.cores = static_cast<std::uint32_t>(cpus ? *cpus / node.threads : cores);
  node.sockets = std::min(sockets.value_or(node.boards), node.total.cores);
}

// Slurm takes the last core of each socket, from the last socket down, and then the one before it.
std::set<std::uint32_t> last_cores(const Node& node, std::uint32_t count) {
  const std::uint32_t size = node.total.cores / node.sockets;
  std::set<std::uint32_t> cores;
  for (std::uint32_t i = 0; i < std::min(count, size * node.sockets); ++i)
    cores.insert((node.sockets - i % node.sockets) * size - 1 - i / node.sockets);
  return cores;
}

// Returns the cores that hold the CPUs of a list such as "0,8-9".
std::set<std::uint32_t> listed_cores(ConfigEntry& entry, const Node& node) {
  const std::string list = entry.text("CpuSpecList");
  std::set<std::uint32_t> cores;
  for (const std::string_view range : words(list, ", []")) {
    const auto first = parse_number<std::uint32_t>(range.substr(0, range.find('-')));
    const auto last = parse_number<std::uint32_t>(range.substr(range.find('-') + 1));
    if (!first || last < first || last >= node.cpus()) {
      entry.error("CpuSpecList",
                  fmt::format("list CPUs from 0 to {}, as in 0,2-3", node.cpus() - 1));
      return {};
    }
    for (std::uint32_t cpu = *first; cpu <= *last; ++cpu) cores.insert(cpu / node.threads);
  }
  return cores;
}

void reserve_cores(ConfigEntry& entry, Node& node) {
  const std::uint32_t count = entry.number("CoreSpecCount", 0).value_or(0);
  std::set<std::uint32_t> cores = listed_cores(entry, node);
  const std::string_view key = cores.empty() ? "CoreSpecCount" : "CpuSpecList";
  if (count > 0 && !cores.empty()) entry.warn("CoreSpecCount", "CpuSpecList is used in its place");
  if (cores.empty()) cores = last_cores(node, count);
  if (cores.empty()) return;
  if (cores.size() == node.total.cores) return entry.error(key, "it leaves no core for jobs");

  const std::uint32_t size = node.total.cores / node.sockets;
  node.unreserved_cores.assign(node.sockets, size);
  node.unreserved_cores.back() += node.total.cores % node.sockets;
  for (const std::uint32_t core : cores) {
    node.reserved_cpus.insert({core * node.threads, (core + 1) * node.threads});
    --node.unreserved_cores[std::min(core / size, node.sockets - 1)];
  }
  node.reserved_cores = static_cast<std::uint32_t>(cores.size());
  node.total.cores -= node.reserved_cores;
}

void read_memory(ConfigEntry& entry, Node& node) {
  node.total.memory = entry.size("RealMemory").value_or(unlimited_memory);
  const auto reserved = entry.size("MemSpecLimit");
  if (!reserved) return;
  if (node.total.memory == unlimited_memory)
    return entry.warn("MemSpecLimit",
                      "it is not obeyed: without RealMemory, memory is not counted");
  if (*reserved >= node.total.memory)
    return entry.error("MemSpecLimit", "it must be under RealMemory");
  node.reserved_memory = *reserved;
  node.total.memory -= *reserved;
}

// `devices` are in their order, and add up to the node's GPUs. Returns false if their types cannot
// be told apart.
bool set_gpu_types(Node& node, const std::vector<Gpus>& devices) {
  node.gpu_types.clear();
  for (const Gpus& some : devices) {
    if (some.count == 0) continue;
    if (node.gpu_types.empty() || node.gpu_types.back().type != some.type)
      node.gpu_types.push_back({0, some.type});
    node.gpu_types.back().count += some.count;
  }
  const bool is_too_many = node.gpu_types.size() > 1 && node.total.gpus > max_mixed_gpus;
  if (is_too_many) node.gpu_types.clear();
  node.total.gpu_ids = node.gpu_types.size() > 1 ? node.gpus_of_type("") : 0;
  return !is_too_many;
}

// Reads a list such as "gpu:a100:4(S:0-1),mps:400".
void read_gres(ConfigEntry& entry, Node& node) {
  const std::string list = entry.text("Gres");
  std::vector<Gpus> devices;
  for (const std::string_view item : words(list, ",")) {
    const std::string_view bare = item.substr(0, item.find('('));
    if (!is_gpu_gres(bare)) {
      if (const auto other = parse_gres(bare)) {
        const std::set names{other->name, other->name.substr(0, other->name.find(':'))};
        for (const std::string& name : names) node.gres[name] += other->amount;
      }
      continue;
    }
    const auto gpus = parse_gpus(bare);
    if (!gpus) return entry.error("Gres", gpus.error().message);
    if (bare.find("no_consume") != npos)
      entry.warn("Gres", "no_consume is not obeyed: a GPU is given to one job at a time");
    node.total.gpus += devices.emplace_back(*gpus).count;
  }
  if (!set_gpu_types(node, devices)) {
    entry.warn("Gres", fmt::format("these GPUs are counted, but with several types and over {} "
                                   "GPUs in one node none can be asked for by type",
                                   max_mixed_gpus));
  }
}

// Some GPUs of gres.conf: one that has a file, or else a Count of them.
struct GresDevices {
  std::string file;
  Gpus gpus;
  Setting origin;
};

std::vector<GresDevices> devices_on_line(ConfigEntry& entry) {
  const Setting origin = entry.take("Name");
  const std::string type = lowercase(entry.text("Type"));
  const std::string file = entry.text("File", entry.text("Files"));
  const std::size_t open = file.find('[');
  // A line with MultipleFiles is one device, as is a line with nothing to count.
  if (file.empty())
    return {{"", {parse_number<std::uint16_t>(entry.text("Count")).value_or(1), type}, origin}};
  std::vector<GresDevices> devices;
  if (open == npos) {
    for (const std::string_view each : words(file, ","))
      devices.push_back({std::string(each), {1, type}, origin});
    return devices;
  }
  // Only the numbers are expanded, since a path is no host name.
  const std::string numbers = file.substr(open, file.find(']') + 1 - open);
  const auto names = expand_hosts(fmt::format("n{}", numbers)).value_or(std::vector<std::string>());
  for (const std::string& name : names)
    devices.push_back({file.substr(0, open) + name.substr(1), {1, type}, origin});
  return devices;
}

// Slurm numbers the devices in the order of their files, in which nvidia2 comes before nvidia10.
void apply_gres_conf(Node& node, std::vector<GresDevices> listed, Diagnostics& diagnostics) {
  if (std::ranges::all_of(listed, [](const GresDevices& each) { return each.gpus.type.empty(); }))
    return;
  std::ranges::stable_sort(
      listed, {}, [](const GresDevices& each) { return std::pair(each.file.size(), each.file); });
  std::vector<Gpus> devices;
  std::map<std::string, std::int64_t> surplus;
  for (const GresDevices& each : listed) {
    devices.push_back(each.gpus);
    surplus[each.gpus.type] += each.gpus.count;
  }
  std::int64_t total = 0;
  for (const auto& [type, count] : surplus) total += count;
  const bool has_types = std::ranges::all_of(node.gpu_types, [&](const Gpus& some) {
    return some.type.empty() || (surplus[some.type] -= some.count) >= 0;
  });
  if (total == node.total.gpus && has_types) {
    set_gpu_types(node, devices);
    return;
  }
  diagnostics.warn(listed.front().origin,
                   fmt::format("it is not obeyed: these GPUs differ from Gres={}, which is used",
                               printable(node.format_gpus())));
}

void warn_once_of_affinity(ConfigEntry& entry, Diagnostics& diagnostics) {
  for (const std::string_view key : {"Cores", "CPUs", "Links"}) {
    if (!entry.text(key).empty() && diagnostics.seen.insert("gres.conf").second)
      diagnostics.warn(entry.peek(key),
                       "it is not obeyed: a job gets the lowest free cores and GPUs");
  }
}

}  // namespace

Node read_node(ConfigEntry& entry, const Selection& selection) {
  Node node;
  read_cpus(entry, selection, node);
  reserve_cores(entry, node);
  read_gres(entry, node);
  read_memory(entry, node);
  node.weight = entry.number("Weight", 0).value_or(1);
  const std::string features = entry.text("Features");
  for (const std::string_view feature : words(features, ", \t"))
    node.features.emplace_back(feature);
  const std::string state = entry.choice("State", {"unknown", "idle", "cloud", "down", "drain",
                                                   "drained", "fail", "failing", "future"});
  const std::string reason = entry.text("Reason", fmt::format("its State is {}", state));
  if (state.starts_with('d') || state.starts_with('f')) node.out_of_service = reason;
  return node;
}

void read_gres_conf(const std::filesystem::path& path, const FileReader& read,
                    std::span<Node> nodes, Diagnostics& diagnostics) {
  if (std::ranges::all_of(nodes, [](const Node& node) { return node.total.gpus == 0; })) return;
  if (!read(path)) return;
  const auto lines = read_config_lines(path, read);
  if (!lines) return diagnostics.warnings.push_back(lines.error().message);

  std::unordered_map<std::string, std::vector<GresDevices>> by_node;  // "" stands for all nodes.
  for (const ConfigLine& line : *lines) {
    if (!line.error.empty()) diagnostics.warnings.push_back(line.error);
    Diagnostics unreported;
    ConfigEntry entry = ConfigEntry(unreported).with(line);
    if (lowercase(entry.text("Name")) != "gpu") continue;
    const std::vector<GresDevices> devices = devices_on_line(entry);
    const std::string hosts = lowercase(entry.text("NodeName"));
    const auto names = hosts.empty() ? std::vector{hosts} : expand_hosts(hosts);
    if (!names) diagnostics.warn(entry.peek("NodeName"), names.error().message);
    if (names && names->size() * devices.size() > max_hosts) {
      diagnostics.warn(entry.peek("Name"), fmt::format("a line lists at most {} GPUs", max_hosts));
      continue;
    }
    for (const std::string& name : names.value_or(std::vector<std::string>()))
      std::ranges::copy(devices, std::back_inserter(by_node[name]));
    warn_once_of_affinity(entry, diagnostics);
  }
  for (Node& node : nodes) {
    if (node.total.gpus == 0) continue;
    std::vector<GresDevices> listed = by_node[""];
    std::ranges::copy(by_node[lowercase(node.name)], std::back_inserter(listed));
    apply_gres_conf(node, std::move(listed), diagnostics);
  }
}

}  // namespace ramify::sched
