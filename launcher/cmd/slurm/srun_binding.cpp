// Reads srun's options for the layout of tasks, and for binding them to CPUs, memory and GPUs.

#include <map>

#include "launcher/cmd/slurm/srun.h"

namespace ramify::cmd::slurm {
namespace {

using proto::Binding;
using Lists = google::protobuf::RepeatedPtrField<Binding::CpuList>;

Result<CpuSet> parse_mask(std::string_view text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  const std::string_view figures = text.substr(text.starts_with("0x") ? 2 : 0);
  CpuSet cpus;
  const bool is_hex =
      figures.find_first_not_of(hex_digits) == npos && figures.size() * 4 <= max_cpus;
  for (std::uint32_t bit = 0; is_hex && bit < figures.size() * 4; ++bit) {
    if (hex_digits.find(figures[figures.size() - 1 - bit / 4]) >> (bit % 4) & 1U)
      cpus.insert(Cpu{bit});
  }
  if (cpus.empty()) return fail("{} is not a mask, such as 0xf0", quote(text));
  return cpus;
}

Result<CpuSet> parse_one(std::string_view text) {
  const auto index = parse_number<std::uint32_t>(text);
  if (!index || *index >= max_cpus)
    return fail("{} is not a number below {}", quote(text), max_cpus);
  return CpuSet({*index, *index + 1});
}

// Reads "0,4*2,8" after "map_...:", or masks after "mask_...:".
Status read_lists(std::string_view method, Lists& lists) {
  for (const std::string_view item : split(method.substr(method.find(':') + 1), ',')) {
    const std::size_t star = item.find('*');
    const auto set = (method.starts_with("mask") ? parse_mask : parse_one)(item.substr(0, star));
    const auto repeats = star == npos ? 1 : parse_count(item.substr(star + 1), max_ranks_per_host);
    if (!set || !repeats) return fail(set ? repeats.error() : set.error());
    for (std::uint32_t i = 0; i < *repeats; ++i) store_ranges(*set, *lists.Add()->mutable_bounds());
  }
  return {};
}

// Returns the method, without the words "verbose" and "quiet".
std::string method_of(const std::optional<JobSetting>& setting, Binding& binding) {
  const std::string text = setting ? lowercase(setting->text) : "";
  std::vector<std::string_view> items = words(text, ",");
  if (std::erase(items, "v") + std::erase(items, "verbose") > 0) binding.set_show(true);
  std::erase_if(items, [](std::string_view word) { return word == "q" || word == "quiet"; });
  return join(items, ",");
}

Result<TaskLayout> parse_layout(std::string_view text) {
  using Method = spec::Distribution::Method;
  static const std::map<std::string_view, Binding::Order> orders{{"*", Binding::BY_UNIT},
                                                                 {"block", Binding::PACKED},
                                                                 {"cyclic", Binding::SPREAD},
                                                                 {"fcyclic", Binding::SPREAD}};
  const std::string lower = lowercase(text);
  const auto levels = split(split(lower, ',').front(), ':');
  const auto planes_of = [](std::uint32_t size) { return TaskLayout{{Method::planes, size}}; };
  if (levels.front().starts_with("plane="))
    return parse_count(levels.front().substr(6), max_ranks).map(planes_of);
  spec::Distribution nodes;
  if (levels.front() == "cyclic") nodes.block_size = 1;
  if (levels.front() == "arbitrary" || levels.front() == "hostfile")
    nodes.method = Method::sequence;
  constexpr std::array methods{"*",      "",       "block",     "pack",
                               "nopack", "cyclic", "arbitrary", "hostfile"};
  if (std::ranges::count(methods, levels.front()) == 0 ||
      (levels.size() > 1 && !orders.contains(levels[1]))) {
    return fail(
        "{} is none of block, cyclic, plane=SIZE and arbitrary, with perhaps :block or :cyclic",
        quote(text));
  }
  return TaskLayout{nodes, orders.at(levels.size() > 1 ? levels[1] : "*")};
}

Binding read_cpu_binding(JobOptions& options, const Request& request, Binding::Order order) {
  static const std::map<std::string_view, Binding::Unit> units{
      {"threads", Binding::THREAD}, {"thread", Binding::THREAD}, {"rank", Binding::THREAD},
      {"cores", Binding::CORE},     {"core", Binding::CORE},     {"sockets", Binding::SOCKET},
      {"socket", Binding::SOCKET},  {"ldoms", Binding::NUMA},    {"ldom", Binding::NUMA},
      {"rank_ldom", Binding::NUMA}};
  static const std::map<std::string_view, Binding::Memory> policies{
      {"", Binding::INHERITED},  {"no", Binding::INHERITED},     {"none", Binding::INHERITED},
      {"local", Binding::LOCAL}, {"prefer", Binding::PREFERRED}, {"p", Binding::PREFERRED}};
  Binding binding;
  const std::string method = method_of(options.setting("cpu-bind"), binding);
  if (units.contains(method)) {
    binding.set_unit(units.at(method));
    binding.set_cpus_per_rank(request.cpus_per_rank());
    binding.set_counts_cores(request.threads_per_core() == 1 && binding.unit() != Binding::THREAD);
    binding.set_order(order);
  } else if (method.starts_with("map_cpu:") || method.starts_with("mask_cpu:")) {
    binding.set_lists_repeat(true);
    options.check("cpu-bind", read_lists(method, *binding.mutable_lists()));
  } else if (!method.empty() && method != "none" && method != "no") {
    options.refuse("cpu-bind", quote(method) +
                                   " is none of none, threads, cores, sockets, ldoms, rank, "
                                   "map_cpu:LIST and mask_cpu:LIST");
  }

  const std::string policy = method_of(options.setting("mem-bind"), binding);
  if (policies.contains(policy)) {
    binding.set_memory(policies.at(policy));
  } else {
    options.refuse("mem-bind", quote(policy) +
                                   " is none of none, local and prefer. For a list, "
                                   "put numactl before the program");
  }
  return binding;
}

GpuSharing read_gpu_binding(JobOptions& options, const JobSettings& settings,
                            const Request& request, Binding& binding) {
  std::string method = method_of(settings.gpu_bind, binding);
  if (method.empty() && options.text_or("accel-bind").find('g') != npos) method = "closest";
  if (method.empty() && options.has("ntasks-per-gpu"))
    method = "single:" + *options.text("ntasks-per-gpu");
  const std::size_t colon = method.find(':');
  const std::string_view kind = std::string_view(method).substr(0, colon);
  const std::uint32_t count =
      colon == npos ? 0 : parse_number<std::uint32_t>(method.substr(colon + 1)).value_or(0);
  const JobOption option = settings.gpu_bind ? settings.gpu_bind->id : JobOption("gpu-bind");

  if (method.empty() || kind == "closest") {
    binding.set_gpus_per_rank(request.gpus_per_rank());
    binding.set_uses_granted_gpus(true);
  } else if (kind == "per_task" && count > 0) {
    binding.set_gpus_per_rank(count);
  } else if (kind == "map_gpu" || kind == "mask_gpu" || kind == "map" || kind == "mask") {
    options.check(option, read_lists(method, *binding.mutable_gpu_lists()));
  } else if (kind != "none" && (kind != "single" || count == 0)) {
    options.refuse(option, quote(method) +
                               " is none of none, closest, single:N, per_task:N, "
                               "map_gpu:LIST and mask_gpu:LIST");
  }
  return {kind == "closest", kind == "single" ? count : 0};
}

}  // namespace

TaskLayout read_layout(Component& component, const Request& request) {
  TaskLayout layout =
      component.options.parse(component.settings.distribution, parse_layout, exit_status::bad_usage)
          .value_or(TaskLayout());
  if (layout.among_nodes.method != spec::Distribution::Method::sequence) return layout;
  for (std::string& host : required_hosts_of(request))
    layout.among_nodes.hosts.push_back({std::move(host)});
  return layout;
}

Binding read_binding(Component& component, const Request& request, Binding::Order order) {
  Binding binding = read_cpu_binding(component.options, request, order);
  component.gpu_sharing = read_gpu_binding(component.options, component.settings, request, binding);
  return binding;
}

void GpuSharing::apply(std::span<const spec::Node> nodes, Binding& binding) const {
  std::uint32_t tasks = 1;
  std::uint32_t gpus = 0;
  bool has_own_gpus = binding.gpus_per_rank() > 0;
  for (const spec::Node& node : nodes) {
    tasks = std::max(tasks, node.slots.value_or(1));
    gpus = std::max(gpus, node.gpus);
    has_own_gpus |= node.resources.gpus_per_rank() > 0;
  }
  if (gpus == 0 || (is_closest ? has_own_gpus : tasks_per_gpu == 0)) return;
  if (is_closest && tasks <= gpus) return binding.set_gpus_per_rank(gpus / tasks);
  const std::uint32_t sharers = is_closest ? divide_up(tasks, gpus) : tasks_per_gpu;
  for (std::uint32_t task = 0; task < tasks; ++task) {
    const std::uint32_t gpu = task / sharers % gpus;
    store_ranges(CpuSet({gpu, gpu + 1}), *binding.add_gpu_lists()->mutable_bounds());
  }
}

}  // namespace ramify::cmd::slurm
