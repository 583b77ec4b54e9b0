#include "launcher/cmd/mpirun/mapping.h"

#include <map>

#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/binding_options.h"

namespace ramify::cmd::mpirun {
namespace {

using Setting = MpirunOptions::Setting;

const std::map<std::string_view, Binding::Unit> units_by_name{
    {"node", Binding::NONE},       {"board", Binding::NONE},    {"none", Binding::NONE},
    {"slot", Binding::CORE},       {"core", Binding::CORE},     {"l1cache", Binding::CORE},
    {"l2cache", Binding::CORE},    {"depth", Binding::THREAD},  {"thread", Binding::THREAD},
    {"hwthread", Binding::THREAD}, {"l3cache", Binding::L3},    {"numa", Binding::NUMA},
    {"socket", Binding::SOCKET},   {"package", Binding::SOCKET}};

Result<Binding::Unit> parse_unit(std::string_view word) {
  if (units_by_name.contains(word)) return units_by_name.at(word);
  return fail("{} is none of slot, hwthread, core, l3cache, numa, socket, package and node",
              quote(word));
}

// An older option that means one value of a newer one.
struct Synonym {
  MpirunOption older;
  MpirunOption newer;
  const char* value;
};
constexpr auto synonyms = std::to_array<Synonym>({{"bynode", "map-by", "node"},
                                                  {"byslot", "map-by", "slot"},
                                                  {"bysocket", "map-by", "socket"},
                                                  {"pernode", "npernode", "1"},
                                                  {"rr", "ppn", "1"},
                                                  {"bind-to-core", "bind-to", "core"},
                                                  {"bind-to-socket", "bind-to", "socket"},
                                                  {"bind-to-none", "bind-to", "none"}});

std::optional<Setting> setting_of(const MpirunOptions& options, MpirunOption option) {
  auto setting = options.setting(option);
  for (const Synonym& each : synonyms) {
    if (each.newer == option && options.has(each.older)) setting = {each.older, each.value};
  }
  return setting;
}

Status read_modifier(std::string_view word, Mapping& mapping) {
  if (word.starts_with("pe="))
    return parse_count(word.substr(3), max_cpus).map([&](std::uint32_t count) {
      mapping.cores_per_rank = count;
    });
  if (word == "span") {
    mapping.spreads = true;
  } else if (word == "oversubscribe" || word == "nooversubscribe") {
    mapping.oversubscribes = word == "oversubscribe";
    mapping.forbids_oversubscribe = word == "nooversubscribe";
  } else if (word == "hwtcpus" || word == "corecpus") {
    mapping.counts_threads = word == "hwtcpus";
  } else if (const auto count = parse_number<std::uint32_t>(word)) {
    mapping.cores_per_rank = *count;  // Hydra's core:4.
  } else {
    return fail("{} is none of PE=N, SPAN, OVERSUBSCRIBE and HWTCPUS", quote(word));
  }
  return {};
}

Status read_policy(std::string_view text, Mapping& mapping) {
  const std::string lower = lowercase(text);
  std::vector<std::string_view> all = words(lower, ":,");
  if (lower.starts_with(':') || all.empty()) all.insert(all.begin(), "slot");
  std::span rest(all);
  if (rest.front() == "ppr") {
    const auto count = rest.size() > 2 ? parse_count(rest[1], max_ranks_per_host)
                                       : fail("write it as ppr:COUNT:UNIT");
    if (!count) return fail(count.error());
    mapping.ranks_per_unit = *count;
    rest = rest.subspan(2);
  }
  mapping.is_sequential = rest.front() == "seq";
  const auto unit = parse_unit(mapping.is_sequential ? "slot" : rest.front());
  if (!unit) return fail(unit.error());
  mapping.unit = *unit;
  mapping.spreads = mapping.ranks_by_node = rest.front() == "node" && mapping.ranks_per_unit == 0;
  if (mapping.unit >= Binding::L3) {
    mapping.binding.set_unit(mapping.unit);
    mapping.binding.set_order(Binding::SPREAD);
  }
  for (const std::string_view word : rest.subspan(1)) {
    if (Status read = read_modifier(word, mapping); !read) return read;
  }
  return {};
}

Status read_bound_unit(std::string_view text, Mapping& mapping) {
  Binding& binding = mapping.binding;
  std::string lower = lowercase(text);
  for (const std::string_view verbose : {"verbose,", ",verbose"}) {
    if (const std::size_t at = lower.find(verbose); at != npos)
      binding.set_show(!lower.erase(at, verbose.size()).empty());
  }
  if (lower.starts_with("list:") || lower.starts_with("user:")) {
    // Cray's launcher separates the ranks by colons, and Hydra by commas.
    for (const std::string_view part :
         split(std::string_view(lower).substr(5), lower.starts_with("list") ? ':' : ',')) {
      std::string list(part);
      std::ranges::replace(list, '+', ',');
      const auto cpus = parse_cpu_list(list);
      if (!cpus) return fail(cpus.error());
      store_ranges(*cpus, *binding.add_lists()->mutable_bounds());
    }
    binding.set_lists_repeat(true);
    return {};
  }
  const auto parts = split(lower, ':');
  if (const auto count = parse_number<std::uint32_t>(parts.back())) mapping.cores_per_rank = *count;
  return parse_unit(parts.front()).map([&](Binding::Unit unit) { binding.set_unit(unit); });
}

// Reads "0-3", "1:0,2" for a socket's cores, or "1:*".
Status read_slot(std::string_view text, Binding::CpuList& list) {
  list.set_counts_cores(true);
  if (const std::size_t colon = text.find(':'); colon != npos) {
    const auto socket = parse_number<std::uint32_t>(text.substr(0, colon));
    if (!socket) return fail("{} is not a socket's number", quote(text.substr(0, colon)));
    list.set_socket(*socket);
    text.remove_prefix(colon + 1);
  }
  if (text == "*") return {};
  return parse_cpu_list(text).map(
      [&](const CpuSet& cores) { store_ranges(cores, *list.mutable_bounds()); });
}

void read_binding(MpirunOptions& options, Mapping& mapping) {
  Binding& binding = mapping.binding;
  if (mapping.cores_per_rank > 0)
    binding.set_unit(mapping.counts_threads ? Binding::THREAD : Binding::CORE);
  for (const auto& unit : {setting_of(options, "bind-to"), options.setting("cpu-bind")}) {
    if (unit) options.check(unit->id, read_bound_unit(unit->text, mapping));
  }
  binding.set_cpus_per_rank(options.has("depth") ? options.count("depth", max_cpus)
                                                 : mapping.cores_per_rank);
  binding.set_counts_cores(mapping.cores_per_rank > 0 && binding.unit() != Binding::THREAD);
  // The ranks of a socket get consecutive numbers.
  if (mapping.ranks_per_unit > 1 && binding.order() == Binding::SPREAD)
    binding.set_block_size(mapping.ranks_per_unit);
  if (options.has("report-bindings")) binding.set_show(true);

  const std::string policy = lowercase(options.text_or("mem-bind", "none"));
  if (policy == "local" || policy == "interleave") {
    binding.set_memory(policy == "local" ? Binding::LOCAL : Binding::INTERLEAVED);
  } else if (policy != "none" && policy != "firsttouch") {
    options.refuse("mem-bind", quote(policy) +
                                   " is none of none, local and interleave. For a "
                                   "list, put numactl before the program");
  }
}

}  // namespace

Mapping read_mapping(MpirunOptions& options) {
  Mapping mapping{.oversubscribes = options.has("oversubscribe"),
                  .forbids_oversubscribe = options.has("nooversubscribe"),
                  .counts_threads = options.has("use-hwthread-cpus"),
                  .cores_per_rank = options.count("cpus-per-proc", max_cpus)};
  auto policy = setting_of(options, "map-by");
  if (const std::uint32_t ranks = options.count("npersocket", max_ranks_per_host); ranks > 0)
    policy = {"npersocket", fmt::format("ppr:{}:socket", ranks)};
  if (policy) options.check(policy->id, read_policy(policy->text, mapping));
  for (const auto& per_node : {setting_of(options, "npernode"), setting_of(options, "ppn")}) {
    if (!per_node) continue;
    const bool is_all = per_node->text == "all" || per_node->text == "allcores";
    const auto each = per_node->text == "all" ? Binding::THREAD : Binding::CORE;
    mapping.ranks_per_unit = is_all ? 1 : options.count_in(per_node, max_ranks_per_host);
    mapping.unit = is_all ? each : Binding::NONE;
  }
  if (options.has("rank-by")) {
    const std::string unit = lowercase(split(*options.text("rank-by"), ':').front());
    if (unit != "fill" && unit != "span") options.parse(Setting{"rank-by", unit}, parse_unit);
    mapping.ranks_by_node = unit == "node";
  }
  read_binding(options, mapping);
  return mapping;
}

Status read_rankfile(const std::string& path, Strings& hosts, Binding& binding) {
  const auto lines = read_lines(path, 256 * mebibyte);
  if (!lines) return fail(lines.error());
  std::map<std::uint32_t, std::pair<std::string, Binding::CpuList>> entries;
  for (std::size_t number = 0; const std::string_view line : *lines) {
    ++number;
    const auto fields = words(line.substr(0, line.find('#')), " \t=");
    if (fields.empty()) continue;
    const bool is_well_formed = fields.size() == 5 && lowercase(fields[0]) == "rank" &&
                                lowercase(fields[3]).starts_with("slot");
    const auto rank = is_well_formed ? parse_number<std::uint32_t>(fields[1]) : std::nullopt;
    if (!rank) return fail("{}:{}: write a line as 'rank 0=HOST slot=0-3'", path, number);
    if (entries.contains(*rank))
      return fail("{}:{}: rank {} has a line already", path, number, *rank);
    entries[*rank].first = fields[2];
    if (const Status read = read_slot(fields[4], entries[*rank].second); !read)
      return fail("{}:{}: {}", path, number, read.error().message);
  }
  binding.set_lists_are_by_rank(true);
  for (auto& [rank, entry] : entries) {
    if (rank != hosts.size()) break;
    hosts.push_back(std::move(entry.first));
    *binding.add_lists() = std::move(entry.second);
  }
  if (hosts.size() < std::max<std::size_t>(entries.size(), 1))
    return fail("{} has no line for rank {}", path, hosts.size());
  return {};
}

}  // namespace ramify::cmd::mpirun
