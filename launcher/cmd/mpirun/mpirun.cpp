#include "launcher/client/slurm_variables.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/mpirun/topology_counts.h"
#include "launcher/cmd/parser.h"
#include "launcher/spec/hostfile.h"

namespace ramify::cmd::mpirun {
namespace {

using Mentions = std::vector<spec::HostTable::Mention>;

class Mpirun {
 public:
  Mpirun(Words arguments, spec::InvocationContext caller, Dialect default_dialect)
      : caller_(std::move(caller)),
        line_(read_mpirun_line(arguments, caller_)),
        default_dialect_(default_dialect) {}
  Result<int> run();

 private:
  Status find_venue();
  Result<Mentions> hosts_named_by(const MpirunOptions& options);
  Status read_hosts();
  std::optional<Dialect> implied_dialect() const;
  Status count_slots();
  std::vector<HostEntry> entries_of(const Mentions& mentions) const;
  Status map_ranks();
  Status follow_rankfile();
  void show_map() const;

  spec::InvocationContext caller_;
  MpirunLine line_;
  Dialect default_dialect_;
  Mapping mapping_;
  spec::StepSpec request_;
  resources::HeldAllocation venue_;
  spec::HostTable table_;
  Mentions shared_;
  std::vector<std::optional<Mentions>> own_;  // By segment.
  std::vector<TopologyCounts> topology_;      // By host, if it is needed.
  bool is_on_this_machine_ = false;
};

Result<int> Mpirun::run() {
  MpirunOptions& all = line_.all;
  if (all.has("help") || all.has("version")) return *all.exit_early();
  mapping_ = read_mapping(all);
  if (!all.error()) request_ = read_step(line_, caller_);
  for (std::size_t i = 0; i < request_.programs.size(); ++i) {
    MpirunOptions& own = line_.segments[i].options;
    if (own.has("np")) request_.programs[i].ranks = own.count("np");
    if (own.error()) all.fail(own.error()->message);
  }
  if (all.error()) return fail("{}", all.error()->message);

  request_.binding = mapping_.binding;
  const Status mapped = find_venue().and_then([&] {
    return all.has("rankfile") ? follow_rankfile()
                               : read_hosts().and_then([&] { return count_slots(); }).and_then([&] {
                                   return map_ranks();
                                 });
  });
  if (!mapped) return fail(mapped.error());
  request_.hosts = table_.hosts();
  request_.hosts_are_virtual = all.text("launcher") == "fork" && !is_on_this_machine_;
  std::uint64_t ranks = 0;
  for (const spec::ProgramRequest& program : request_.programs) ranks += *program.ranks;
  if (ranks > max_ranks) return fail("a step can have at most {} ranks", max_ranks);
  if (number(request_.input_rank) >= ranks)
    return fail("{}: there are only {}", all.spelling("stdin"), count_of(ranks, "rank"));
  show_map();
  if (!all.has("do-not-launch")) return resources::launch_in(venue_, request_, caller_);
  if (venue_.handle) venue_.handle->on_step_ended({});
  return 0;
}

// Like the real ones, it waits in no queue and for no other step.
Status Mpirun::find_venue() {
  const resources::AllocationRequest wish{
      .program = std::filesystem::path(line_.segments.front().command.front()).filename(),
      .overlaps = true};
  if (resources::choose_provider(wish, caller_) == resources::Provider::job) {
    auto found = resources::acquire(wish, caller_);
    if (!found) return fail("{}", found.error().message);
    venue_ = std::move(*found);
    const Counts slots = client::slots_of(*venue_.job);
    for (std::size_t i = 0; i < slots.size(); ++i) venue_.nodes[i].slots = slots[i];
    return {};
  }
  return spec::find_enclosing_job(caller_.environment)
      .map([&](const std::optional<spec::EnclosingJob>& around) {
        if (around) venue_ = {.nodes = around->hosts, .srun = around->srun};
      });
}

Result<Mentions> Mpirun::hosts_named_by(const MpirunOptions& options) {
  const auto added_by = [&](MpirunOption option, const auto& add) -> Result<Mentions> {
    const std::size_t before = table_.mentions().size();
    for (const auto& each : options.all(option)) {
      if (const Status added = add(each.values.front()); !added)
        return fail("{}: {}", options.spelling(option), added.error().message);
    }
    return Mentions(table_.mentions().begin() + static_cast<std::ptrdiff_t>(before),
                    table_.mentions().end());
  };
  auto in_file =
      added_by("hostfile", [&](const std::string& path) { return table_.add_file(path); });
  if (!in_file || !options.has("host")) return in_file;
  return added_by("host", [&](const std::string& list) { return table_.add_list(list); })
      .map([](Mentions listed) {
        for (spec::HostTable::Mention& mention : listed) mention.slots = mention.slots.value_or(1);
        return listed;
      });
}

Status Mpirun::read_hosts() {
  const auto names_hosts = [](const MpirunOptions& options) {
    return options.has("host") || options.has("hostfile");
  };
  auto shared = hosts_named_by(line_.first);
  if (!shared) return fail(shared.error());
  shared_ = std::move(*shared);
  for (std::size_t i = 0; i < line_.segments.size(); ++i) {
    std::optional<Mentions>& own = own_.emplace_back();
    if ((i == 0 && !line_.has_file) || !names_hosts(line_.segments[i].options)) continue;
    auto named = hosts_named_by(line_.segments[i].options);
    if (!named) return fail(named.error());
    own = std::move(*named);
  }
  if (!shared_.empty() || std::ranges::count(own_, false, &std::optional<Mentions>::has_value) == 0)
    return {};

  const std::size_t before = table_.mentions().size();
  is_on_this_machine_ = venue_.nodes.empty();
  if (is_on_this_machine_) std::ignore = table_.add_list(spec::usable_host_name(caller_.host_name));
  for (const spec::Node& host : venue_.nodes) {
    if (Status added = table_.add_list(fmt::format("{}:{}", host.name, *host.slots)); !added)
      return added;
  }
  shared_.assign(table_.mentions().begin() + static_cast<std::ptrdiff_t>(before),
                 table_.mentions().end());
  return {};
}

std::optional<Dialect> Mpirun::implied_dialect() const {
  const MpirunOptions& all = line_.all;
  const auto uses = [&](std::span<const Option> options) {
    return std::ranges::any_of(options,
                               [&](const Option& option) { return all.has(MpirunOption(option)); });
  };
  const auto is_spelled = [&](MpirunOption option, std::string_view name) {
    return all.has(option) && all.spelling(option).ends_with(name);
  };
  const bool maps_as_open_mpi =
      mapping_.policy.spreads || all.text("map-by").value_or("").starts_with("ppr");
  if (all.has("rank-by") || mapping_.forbids_oversubscribe) return Dialect::open_mpi;
  if (all.has("ppn") || mapping_.is_sequential) return Dialect::hydra;
  if (uses(open_mpi_options) || is_spelled("host", "-H") || table_.has_slots_key() ||
      maps_as_open_mpi)
    return Dialect::open_mpi;
  if (uses(hydra_options) || is_spelled("host", "-hosts") || is_spelled("hostfile", "-f") ||
      table_.has_colon_in_file())
    return Dialect::hydra;
  return std::nullopt;
}

Status Mpirun::count_slots() {
  const std::optional<Dialect> implied = implied_dialect();
  MapPolicy& policy = mapping_.policy;
  policy.dialect = implied.value_or(default_dialect_);
  if (!mapping_.forbids_oversubscribe) policy.oversubscribes |= is_on_this_machine_ || !implied;

  const bool lacks_slots =
      std::ranges::any_of(table_.hosts(), [](const spec::Node& host) { return !host.slots; }) &&
      (line_.all.has("hostfile") || is_on_this_machine_);
  const bool has_count = std::ranges::all_of(
      request_.programs,
      [](const spec::ProgramRequest& program) { return program.ranks.has_value(); });
  const bool takes_any_number = is_on_this_machine_ && has_count && !mapping_.forbids_oversubscribe;
  const bool counts_cores = policy.dialect == Dialect::open_mpi && mapping_.ranks_per_unit == 0 &&
                            lacks_slots && !takes_any_number;
  if (!counts_cores && (mapping_.ranks_per_unit == 0 || mapping_.unit == Mapping::Unit::node))
    return {};
  return count_topology(venue_, table_.hosts(), caller_)
      .map([&](std::vector<TopologyCounts> topology) { topology_ = std::move(topology); });
}

std::vector<HostEntry> Mpirun::entries_of(const Mentions& mentions) const {
  const bool is_hydra = mapping_.policy.dialect == Dialect::hydra;
  std::vector<HostEntry> entries;
  std::vector<bool> seen(table_.hosts().size());
  for (const auto& [host, slots] : mentions) {
    HostEntry entry{static_cast<std::uint32_t>(host),
                    mapping_.is_sequential ? 1 : slots.value_or(1)};
    if (mapping_.ranks_per_unit > 0) {
      // A host that is listed once for each of its cores still takes only so many.
      entry.slots = seen[host] ? 0
                               : mapping_.ranks_per_unit *
                                     (topology_.empty() ? 1 : topology_[host].of(mapping_.unit));
    } else if (!is_hydra && !table_.hosts()[host].slots && !topology_.empty()) {
      entry.slots = std::max(topology_[host].of(mapping_.counts_threads ? Mapping::Unit::thread
                                                                        : Mapping::Unit::core) /
                                 std::max(mapping_.cores_per_rank, 1U),
                             1U);
    }
    seen[host] = true;
    entries.push_back(entry);
  }
  return entries;
}

Status Mpirun::map_ranks() {
  // A line that either launcher could have run gets Hydra's map where Open MPI would refuse it.
  std::uint64_t asked = 0;
  for (const spec::ProgramRequest& program : request_.programs) asked += program.ranks.value_or(0);
  Counts slots(table_.hosts().size());
  for (const HostEntry& entry : entries_of(shared_)) slots[entry.host] += entry.slots;
  if (!implied_dialect() && asked > total_of(slots)) mapping_.policy.dialect = Dialect::hydra;

  request_.oversubscribe =
      mapping_.policy.oversubscribes || mapping_.policy.dialect == Dialect::hydra;
  request_.universe = table_.hosts();
  if (!is_on_this_machine_ || !topology_.empty()) {
    for (std::size_t host = 0; host < slots.size(); ++host)
      request_.universe[host].slots = slots[host];
  }

  RankMap map(mapping_.policy);
  for (std::size_t i = 0; i < request_.programs.size(); ++i) {
    const auto ranks = map.add(entries_of(own_[i].value_or(shared_)), request_.programs[i].ranks,
                               own_[i].has_value());
    if (!ranks) return fail(ranks.error());
    request_.programs[i].ranks = *ranks;
  }
  request_.blocks = map.visits();
  return {};
}

Status Mpirun::follow_rankfile() {
  std::vector<std::string> hosts;
  if (Status read = read_rankfile(*line_.all.text("rankfile"), hosts, request_.binding); !read)
    return read;
  std::size_t ranks = 0;
  for (spec::ProgramRequest& program : request_.programs) {
    if (!program.ranks)
      program.ranks = static_cast<std::uint32_t>(
          std::max<std::size_t>(hosts.size() - std::min(hosts.size(), ranks), 1));
    ranks += *program.ranks;
  }
  if (ranks > hosts.size())
    return fail("{} has no line for rank {}", *line_.all.text("rankfile"), hosts.size());
  for (const std::string& name : std::span(hosts).first(ranks)) {
    // "+n2" is the third host of the job.
    const auto place =
        name.starts_with("+n") ? parse_number<std::size_t>(name.substr(2)) : std::nullopt;
    if (Status added = table_.add_list(
            place < venue_.nodes.size() && place ? venue_.nodes[*place].name : name);
        !added)
      return added;
    request_.blocks.push_back({static_cast<std::uint32_t>(table_.mentions().back().host), 1});
  }
  return {};
}

void Mpirun::show_map() const {
  const MpirunOptions& all = line_.all;
  for (const HostEntry& entry :
       all.has("display-allocation") ? entries_of(shared_) : std::vector<HostEntry>()) {
    print(fmt::format("{}: {}\n", table_.hosts()[entry.host].name, count_of(entry.slots, "slot")));
  }
  if (!all.has("display-map") && !all.has("print-rank-map") && !all.has("do-not-launch")) return;
  if (const auto placement = spec::place_ranks(request_))
    print(spec::describe(*placement, request_));
}

}  // namespace

int mpirun(Words arguments, const spec::InvocationContext& caller) {
  return status_or_report(Mpirun(arguments, caller, Dialect::open_mpi).run());
}
int mpiexec(Words arguments, const spec::InvocationContext& caller) {
  return status_or_report(Mpirun(arguments, caller, Dialect::hydra).run());
}

}  // namespace ramify::cmd::mpirun
