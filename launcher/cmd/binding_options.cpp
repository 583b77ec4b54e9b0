#include "launcher/cmd/binding_options.h"

#include "launcher/cmd/job_options.h"

namespace ramify::cmd {
namespace {

using cgroup::affinity::Binding;

Status read_cpu_lists(Binding& binding, std::string_view text) {
  binding.clear_lists();
  for (const std::string_view list : split(text, ':')) {
    const Result<CpuSet> cpus = parse_cpu_list(list);
    if (!cpus) return fail(cpus.error());
    store_ranges(*cpus, *binding.add_lists()->mutable_bounds());
  }
  return {};
}

}  // namespace

void declare_binding_options(Parser& parser, Binding& binding) {
  parser.group("Binding");
  parser.option("--bind", "UNIT",
                read_field(binding, &Binding::set_unit,
                           one_of<Binding::Unit>({{"none", Binding::NONE},
                                                  {"thread", Binding::THREAD},
                                                  {"core", Binding::CORE},
                                                  {"l3", Binding::L3},
                                                  {"numa", Binding::NUMA},
                                                  {"socket", Binding::SOCKET}})),
                "none (default), thread, core, l3, numa or socket");
  parser.option("--bind-order", "packed|spread",
                read_field(binding, &Binding::set_order,
                           one_of<Binding::Order>(
                               {{"packed", Binding::PACKED}, {"spread", Binding::SPREAD}})),
                "Fill one socket first, or deal across them");
  parser.option(
      "--bind-cpus", "LISTS",
      [&](const std::string& text) { return read_cpu_lists(binding, text); },
      "One for each rank of a host, such as 0-3:4-7");
  parser.option("--mem-bind", "POLICY",
                read_field(binding, &Binding::set_memory,
                           one_of<Binding::Memory>({{"none", Binding::INHERITED},
                                                    {"local", Binding::LOCAL},
                                                    {"preferred", Binding::PREFERRED},
                                                    {"interleave", Binding::INTERLEAVED}})),
                "none (default), local, preferred or interleave");
  parser.flag("--show-binding", [&] { binding.set_show(true); }, "Draw where the ranks run");
}

Status complete_binding(Binding& binding, const proto::ResourceRequest& request) {
  binding.set_cpus_per_rank(request.cpus_per_rank());
  binding.set_uses_granted_gpus(true);
  const bool has_unit = binding.unit() != Binding::UNSPECIFIED || binding.cpus_per_rank() > 0;
  const bool has_order = binding.order() != Binding::BY_UNIT;
  if (!binding.lists().empty() && (has_unit || has_order)) {
    return fail("--bind-cpus names the CPUs itself. Leave out --bind, --bind-order and -c");
  }
  if (has_order && !has_unit) return fail("--bind-order has nothing to order. Add --bind or -c");
  return {};
}

Result<CpuSet> parse_cpu_list(std::string_view text) {
  CpuSet cpus;
  for (const std::string_view range : split(text, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_number<std::uint32_t>(range.substr(0, dash));
    const auto last = dash == npos ? first : parse_number<std::uint32_t>(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= max_cpus) {
      return fail("{} is not a list of CPUs below {}, such as 0-3,8", quote(text), max_cpus);
    }
    cpus.insert({*first, *last + 1});
  }
  return cpus;
}

}  // namespace ramify::cmd
