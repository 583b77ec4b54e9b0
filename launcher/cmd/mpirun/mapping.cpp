#include "launcher/cmd/mpirun/mapping.h"

#include <algorithm>
#include <array>
#include <vector>

#include "launcher/cmd/binding_options.h"
#include "launcher/cmd/mpirun/bind_to.h"

namespace ramify::cmd::mpirun {
namespace {

using cgroup::affinity::is_wider_than_core;

// An older option that means a value of a newer one. "{}" stands for its own value.
struct Synonym {
  MpirunOption older;
  MpirunOption newer;
  const char* value;
};
constexpr auto synonyms = std::to_array<Synonym>({{"bynode", "map-by", "node"},
                                                  {"byslot", "map-by", "slot"},
                                                  {"bysocket", "map-by", "socket"},
                                                  {"ppr", "map-by", "ppr:{}"},
                                                  {"npersocket", "map-by", "ppr:{}:socket"},
                                                  {"pernode", "npernode", "1"},
                                                  {"rr", "ppn", "1"},
                                                  {"binding", "bind-to", "{}"},
                                                  {"bind-to-core", "bind-to", "core"},
                                                  {"bind-to-socket", "bind-to", "socket"},
                                                  {"bind-to-none", "bind-to", "none"}});

// Splits a value of --map-by at colons, and at commas except within a list of cores or a path.
std::vector<std::string_view> policy_words(std::string_view text) {
  std::vector<std::string_view> all;
  for (const std::string_view piece : words(text, ":")) {
    const std::string lower = lowercase(piece);
    const bool is_whole = lower.starts_with("pe-l") || lower.starts_with("file=");
    for (const std::string_view word : words(piece, is_whole ? "" : ",")) all.push_back(word);
  }
  return all;
}

// The options modify each other, so this reads them in a fixed order and then joins what they say.
class MappingReader {
 public:
  explicit MappingReader(MpirunOptions& options) : options_(options) {}

  Mapping read() {
    mapping_ = {.has_rankfile = options_.has("rankfile"),
                .file = options_.text("rankfile"),
                .oversubscribes = options_.has("oversubscribe"),
                .forbids_oversubscribe = options_.has("nooversubscribe"),
                .avoids_this_host = options_.has("nolocal"),
                .counts_threads = options_.has("use-hwthread-cpus"),
                .cores_per_rank = options_.count("cpus-per-proc", max_cpus)};
    cores_ = options_.setting("cpu-set");
    if (const auto policy = setting_of("map-by")) options_.check(policy->id, read_policy(*policy));
    if (mapping_.has_rankfile && !mapping_.file)
      options_.refuse("map-by", "name the file, as in rankfile:file=ranks");
    read_binding();
    read_ranks_per_node();
    if (mapping_.file) mapping_.ranks_per_unit = 0;  // The file places every rank.
    if (options_.has("rank-by"))
      options_.check("rank-by", read_ranking(lowercase(*options_.text("rank-by"))));
    if (options_.has("default-slots"))
      options_.check("default-slots", read_default_slots(*options_.text("default-slots")));
    read_memory_policy();
    return mapping_;
  }

 private:
  using Setting = MpirunOptions::Setting;

  std::optional<Setting> setting_of(MpirunOption option) const {
    auto setting = options_.setting(option);
    for (const Synonym& each : synonyms) {
      if (each.newer != option || !options_.has(each.older)) continue;
      const Strings& values = options_.all(each.older).back().values;
      setting = {each.older, fmt::format(fmt::runtime(each.value), join(values, ""))};
    }
    return setting;
  }

  Status read_policy(const Setting& policy) {
    const std::vector<std::string_view> all = policy_words(policy.text);
    std::span rest(all);
    if (!rest.empty() && lowercase(rest.front()) == "ppr") {
      const auto count = rest.size() > 2 ? parse_count(rest[1], max_ranks_per_host)
                                         : fail("write it as ppr:COUNT:UNIT");
      if (!count) return fail(count.error());
      mapping_.ranks_per_unit = *count;
      rest = rest.subspan(2);
    }
    if (!rest.empty() && !policy.text.starts_with(':') && rest.front().find('=') == npos) {
      if (Status read = read_directive(lowercase(rest.front())); !read) return read;
      rest = rest.subspan(1);
    }
    for (const std::string_view word : rest) {
      if (Status read = read_qualifier(word); !read) return read;
    }
    if (mapping_.file && !mapping_.has_rankfile && !mapping_.is_sequential)
      return fail("FILE= belongs to seq or rankfile");
    return {};
  }

  Status read_directive(const std::string& word) {
    const auto other = word.size() > 1 ? complete_word(word, "seq rankfile") : std::nullopt;
    if (other) {
      (other == "seq" ? mapping_.is_sequential : mapping_.has_rankfile) = true;
      return {};
    }
    const auto unit = parse_unit(word);
    if (!unit) return fail(unit.error());
    mapping_.unit = *unit;
    if (!word.starts_with("sl")) mapped_unit_ = *unit;
    mapping_.spreads = mapping_.ranks_by_node =
        word.starts_with("nod") && mapping_.ranks_per_unit == 0;
    if (*unit == Binding::THREAD) mapping_.counts_threads = true;
    return {};
  }

  Status read_qualifier(std::string_view word) {
    if (const auto count = parse_count(word, max_cpus)) {
      mapped_units_ = *count;
      return {};
    }
    const std::size_t equals = word.find('=');
    const std::string_view value = word.substr(equals + 1);
    const auto name = complete_word(word.substr(0, equals),
                                    equals != npos ? "pe pe-list file"
                                                   : "span oversubscribe nooversubscribe nolocal "
                                                     "hwtcpus corecpus ordered inherit noinherit");
    if (!name) {
      return fail(
          "{} is none of PE=N, PE-LIST=CORES, FILE=PATH, SPAN, OVERSUBSCRIBE, NOOVERSUBSCRIBE, "
          "NOLOCAL, HWTCPUS, CORECPUS and ORDERED",
          quote(word));
    }
    if (name == "pe") {
      return parse_count(value, max_cpus).map([&](std::uint32_t count) {
        mapping_.cores_per_rank = count;
      });
    }
    if (name == "pe-list") cores_ = {"map-by", std::string(value)};
    if (name == "file") mapping_.file = value;
    if (name == "span") mapping_.spreads = true;
    if (name == "nolocal") mapping_.avoids_this_host = true;
    if (name == "ordered") is_ordered_ = true;
    if (name->ends_with("cpus")) mapping_.counts_threads = name == "hwtcpus";
    if (name->ends_with("oversubscribe")) {
      mapping_.oversubscribes = name == "oversubscribe";
      mapping_.forbids_oversubscribe = !mapping_.oversubscribes;
    }
    return {};
  }

  void read_binding() {
    Binding& binding = mapping_.binding;
    const auto cpu = mapping_.counts_threads ? Binding::THREAD : Binding::CORE;
    if (is_wider_than_core(mapped_unit_)) binding.set_unit(mapped_unit_);
    if (mapping_.cores_per_rank > 0 || (mapped_units_ > 0 && !is_wider_than_core(mapped_unit_)))
      binding.set_unit(cpu);
    const auto bind_to = setting_of("bind-to");
    for (const auto& policy : {bind_to, options_.setting("cpu-bind")}) {
      if (policy) options_.check(policy->id, read_bind_to(policy->text, mapping_));
    }
    if (bind_to && binding.unit() == Binding::THREAD) mapping_.counts_threads = true;
    if (mapped_units_ > 0) apply_mapped_units(bind_to.has_value());
    if (options_.has("depth") || mapping_.cores_per_rank > 0) {
      binding.set_cpus_per_rank(options_.has("depth") ? options_.count("depth", max_cpus)
                                                      : mapping_.cores_per_rank);
    }
    binding.set_counts_cores(mapping_.cores_per_rank > 0 && binding.unit() != Binding::THREAD);
    apply_mapped_unit();
    if (cores_) read_cores(bind_to && lowercase(bind_to->text).find("ordered") != npos);
    if (options_.has("report-bindings")) binding.set_show(true);
  }

  // Hydra's "-map-by core:4" puts ranks four cores apart. Alone, it also pins each to all four.
  void apply_mapped_units(bool has_bind_to) {
    Binding& binding = mapping_.binding;
    if (binding.unit() != mapped_unit_) return;
    if (is_wider_than_core(mapped_unit_)) {
      if (!has_bind_to) binding.set_units_per_rank(mapped_units_);
    } else if (has_bind_to) {
      binding.set_stride(mapped_units_ / std::max(mapping_.cores_per_rank, 1U));
    } else {
      mapping_.cores_per_rank = mapped_units_;
    }
  }

  // Ranks go round the units that they are mapped by, whatever they are then pinned to.
  void apply_mapped_unit() {
    Binding& binding = mapping_.binding;
    const bool is_pinned_widely = is_wider_than_core(binding.unit());
    if (is_wider_than_core(mapped_unit_)) {
      binding.set_order(Binding::SPREAD);
      if (!is_pinned_widely || binding.unit() == mapped_unit_) binding.set_domain(mapped_unit_);
      // The ranks of a unit get consecutive numbers.
      if (mapping_.ranks_per_unit > 1) binding.set_block_size(mapping_.ranks_per_unit);
    } else if (mapped_unit_ != Binding::NONE && is_pinned_widely) {
      binding.set_order(Binding::PACKED);
    } else if (mapped_unit_ == Binding::CORE && binding.unit() == Binding::THREAD &&
               binding.cpus_per_rank() == 0) {
      binding.set_order(Binding::SPREAD);
      binding.set_domain(Binding::CORE);
      binding.set_block_size(mapping_.ranks_per_unit);
    }
  }

  void read_cores(bool is_ordered_by_binding) {
    // Beside "--bind-to cpu-list:ordered", Open MPI 4 takes the cores by their numbers.
    if (const auto sorted = parse_cpu_list(cores_->text); sorted && is_ordered_by_binding)
      cores_->text = sorted->to_string();
    options_.check(cores_->id,
                   bind_to_cores(cores_->text, is_ordered_ || is_ordered_by_binding, mapping_));
  }

  void read_ranks_per_node() {
    for (const auto& per_node : {setting_of("npernode"), setting_of("ppn")}) {
      if (!per_node) continue;
      const bool is_all = per_node->text == "all" || per_node->text == "allcores";
      const auto each = per_node->text == "all" ? Binding::THREAD : Binding::CORE;
      mapping_.ranks_per_unit = is_all ? 1 : options_.count_in(per_node, max_ranks_per_host);
      mapping_.unit = is_all ? each : Binding::NONE;
    }
  }

  // Open MPI 4 writes "socket:span", and Open MPI 5 only "span".
  Status read_ranking(std::string_view text) {
    std::optional<std::string_view> method;
    Binding::Unit unit = mapped_unit_;
    for (const std::string_view word : words(text, ":,")) {
      if (const auto named = word.size() > 1 ? complete_word(word, "span fill") : std::nullopt) {
        method = named;
        continue;
      }
      const auto named = parse_unit(word);
      if (!named) return fail(named.error());
      unit = *named;
    }
    mapping_.ranks_by_node = unit == Binding::NONE && method != "fill";
    mapping_.ranks_by_unit = method == "span" && is_wider_than_core(unit) && unit == mapping_.unit;
    if (!is_wider_than_core(mapped_unit_) || mapping_.ranks_by_node) return {};
    if (method != "fill" && is_wider_than_core(unit)) {
      mapping_.binding.clear_block_size();
    } else {
      mapping_.binding.set_numbers_in_order(true);
    }
    return {};
  }

  Status read_default_slots(std::string_view text) {
    mapping_.default_slots = parse_count(text, max_ranks_per_host).value_or(0);
    if (mapping_.default_slots > 0) return {};
    if (text.ends_with('s')) text.remove_suffix(1);
    return parse_unit(text).map([&](Binding::Unit unit) { mapping_.slot_unit = unit; });
  }

  void read_memory_policy() {
    const std::string policy = lowercase(options_.text_or("mem-bind", "none"));
    if (policy == "local" || policy == "interleave") {
      mapping_.binding.set_memory(policy == "local" ? Binding::LOCAL : Binding::INTERLEAVED);
    } else if (policy != "none" && policy != "firsttouch") {
      options_.refuse("mem-bind", quote(policy) +
                                      " is none of none, local and interleave. For a "
                                      "list, put numactl before the program");
    }
  }

  MpirunOptions& options_;
  Mapping mapping_;
  Binding::Unit mapped_unit_ = Binding::NONE;  // That of --map-by, unless it maps by slot or node.
  std::uint32_t mapped_units_ = 0;             // The number in Hydra's core:4.
  std::optional<Setting> cores_;               // Of --cpu-set or PE-LIST.
  bool is_ordered_ = false;
};

using OptionGroup = std::vector<MpirunOption>;

// The options of a group replace each other.
std::vector<OptionGroup> placing_groups() {
  return {{"map-by", "bynode", "byslot", "bysocket", "ppr", "npersocket", "npernode", "pernode",
           "ppn", "rr"},
          {"bind-to", "binding", "bind-to-core", "bind-to-socket", "bind-to-none", "cpu-bind"},
          {"rank-by"},
          {"cpus-per-proc"},
          {"cpu-set"},
          {"depth"},
          {"rankfile"}};
}

bool uses_group(const MpirunOptions& options, const OptionGroup& group) {
  return std::ranges::any_of(group, [&](MpirunOption id) { return options.is_explicit(id); });
}

}  // namespace

Mapping read_mapping(MpirunOptions& options) { return MappingReader(options).read(); }

bool has_placing_options(const MpirunOptions& own) {
  return std::ranges::any_of(placing_groups(),
                             [&](const OptionGroup& group) { return uses_group(own, group); });
}

MpirunOptions placing_options_of(MpirunOptions all, std::span<const MpirunOptions* const> programs,
                                 std::size_t program) {
  for (const OptionGroup& group : placing_groups()) {
    const auto uses_it = [&](const MpirunOptions* options) { return uses_group(*options, group); };
    if (std::ranges::count_if(programs, uses_it) < 2) continue;
    const MpirunOptions* own = uses_it(programs[program]) ? programs[program] : programs.front();
    for (const MpirunOption id : group) {
      if (all.is_explicit(id)) all.erase({id});
      all.adopt(id, *own);
    }
  }
  return all;
}

}  // namespace ramify::cmd::mpirun
