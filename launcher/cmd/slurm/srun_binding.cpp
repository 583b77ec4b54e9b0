#include "launcher/cmd/parser.h"
#include "launcher/cmd/slurm/srun_options.h"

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

// "0,4*2,8" after "map_...:", or masks after "mask_...:".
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

// Takes "verbose" and "quiet" from either end.
std::string method_of(const JobOptions& options, JobOption option, Binding& binding) {
  std::string method;
  for (const std::string& item : options.list(option)) {
    const std::string word = lowercase(item);
    if (word == "v" || word == "verbose") {
      binding.set_show(true);
    } else if (word != "q" && word != "quiet") {
      method += (method.empty() ? "" : ",") + word;
    }
  }
  return method;
}

}  // namespace

Binding read_cpu_binding(JobOptions& options, const sched::Request& request,
                         const Distribution& distribution) {
  static const std::map<std::string_view, Binding::Unit> units{
      {"threads", Binding::THREAD}, {"thread", Binding::THREAD}, {"rank", Binding::THREAD},
      {"cores", Binding::CORE},     {"core", Binding::CORE},     {"sockets", Binding::SOCKET},
      {"socket", Binding::SOCKET},  {"ldoms", Binding::NUMA},    {"ldom", Binding::NUMA},
      {"rank_ldom", Binding::NUMA}};
  static const std::map<std::string_view, Binding::Memory> policies{
      {"", Binding::INHERITED},  {"no", Binding::INHERITED},     {"none", Binding::INHERITED},
      {"local", Binding::LOCAL}, {"prefer", Binding::PREFERRED}, {"p", Binding::PREFERRED}};
  Binding binding;
  const std::string method = method_of(options, "cpu-bind", binding);
  if (units.contains(method)) {
    binding.set_unit(units.at(method));
    binding.set_cpus_per_rank(request.cpus_per_rank());
    binding.set_counts_cores(request.threads_per_core() == 1 && binding.unit() != Binding::THREAD);
    binding.set_order(distribution.within_node);
  } else if (method.starts_with("map_cpu:") || method.starts_with("mask_cpu:")) {
    binding.set_lists_repeat(true);
    if (const Status read = read_lists(method, *binding.mutable_lists()); !read)
      options.refuse("cpu-bind", read.error().message);
  } else if (!method.empty() && method != "none" && method != "no") {
    options.refuse("cpu-bind", quote(method) +
                                   " is none of none, threads, cores, sockets, ldoms, rank, "
                                   "map_cpu:LIST and mask_cpu:LIST");
  }

  if (const std::string policy = method_of(options, "mem-bind", binding);
      policies.contains(policy)) {
    binding.set_memory(policies.at(policy));
  } else {
    options.refuse(
        "mem-bind",
        quote(policy) +
            " is none of none, local and prefer. For a list, put numactl before the program");
  }
  return binding;
}

void read_gpu_binding(JobOptions& options, std::uint32_t tasks, std::uint32_t gpus,
                      Binding& binding) {
  std::string method = method_of(options, "gpu-bind", binding);
  if (method.empty() && options.text("accel-bind").value_or("").find('g') != npos)
    method = "closest";
  if (method.empty() && options.has("ntasks-per-gpu"))
    method = "single:" + *options.text("ntasks-per-gpu");
  const std::size_t colon = method.find(':');
  const std::string_view kind = std::string_view(method).substr(0, colon);
  const std::uint32_t count =
      colon == npos ? 0 : parse_number<std::uint32_t>(method.substr(colon + 1)).value_or(0);
  const auto share_among = [&](std::uint32_t sharers) {
    binding.clear_gpus_per_rank();
    for (std::uint32_t task = 0; task < tasks && gpus > 0; ++task) {
      const std::uint32_t gpu = task / sharers % gpus;
      store_ranges(CpuSet({gpu, gpu + 1}), *binding.add_gpu_lists()->mutable_bounds());
    }
  };

  if (kind == "none") {
    binding.clear_gpus_per_rank();
  } else if (kind == "closest") {
    if (binding.gpus_per_rank() == 0 && gpus > 0)
      tasks <= gpus ? binding.set_gpus_per_rank(gpus / tasks) : share_among(divide_up(tasks, gpus));
  } else if (kind == "single" && count > 0) {
    share_among(count);
  } else if (kind == "per_task" && count > 0) {
    binding.set_gpus_per_rank(count);
  } else if (kind == "map_gpu" || kind == "mask_gpu" || kind == "map" || kind == "mask") {
    binding.clear_gpus_per_rank();
    if (const Status read = read_lists(method, *binding.mutable_gpu_lists()); !read)
      options.refuse("gpu-bind", read.error().message);
  } else if (!method.empty()) {
    options.refuse(
        "gpu-bind",
        quote(method) +
            " is none of none, closest, single:N, per_task:N, map_gpu:LIST and mask_gpu:LIST");
  }
}

}  // namespace ramify::cmd::slurm
