#include "launcher/cmd/mpirun/named_hosts.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/file.h"
#include "base/size.h"
#include "launcher/cmd/mpirun/rankfile.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/spares.h"

namespace ramify::cmd::mpirun {
namespace {

// One use of an option that names hosts.
struct HostSource {
  std::string spelling;
  std::string value;
  bool is_file;

  bool operator==(const HostSource&) const = default;
};
using HostSources = std::vector<HostSource>;

HostSources sources_in(const MpirunOptions& options, MpirunOption file = "hostfile",
                       MpirunOption list = "host") {
  HostSources sources;
  for (const auto& each : options.all(file))
    sources.push_back({each.source, each.values.front(), true});
  for (const auto& each : options.all(list))
    sources.push_back({each.source, each.values.front(), false});
  return sources;
}

// Those before the first program. Failing that, those on a line of a file that has no program, or
// Hydra's global -f or -hosts wherever it stands.
HostSources shared_sources(const MpirunLine& line) {
  HostSources sources = sources_in(line.first);
  if (!sources.empty()) return sources;
  sources = sources_in(line.all);
  if (sources.size() == 1 &&
      (sources.front().spelling.ends_with("-f") || sources.front().spelling.ends_with("-hosts")))
    return sources;
  for (const Segment& segment : line.segments) {
    for (const HostSource& own : sources_in(segment.options)) std::erase(sources, own);
  }
  return sources;
}

// Leaves one mention of each host, with all of its slots.
Mentions merge_repeats(const Mentions& mentions) {
  Mentions merged;
  std::unordered_map<std::size_t, std::size_t> positions;
  for (const Mention& mention : mentions) {
    const auto [known, is_new] = positions.try_emplace(mention.host, merged.size());
    if (is_new) {
      merged.push_back(mention);
    } else {
      auto& slots = merged[known->second].slots;
      slots = std::min(slots.value_or(1) + mention.slots.value_or(1), max_ranks);
    }
  }
  return merged;
}

class HostReader {
 public:
  HostReader(const MpirunLine& line, const Mapping& mapping) : line_(line), mapping_(mapping) {
    hosts_.table.allow_other_source();
  }

  Result<NamedHosts> read(std::span<const spec::Node> job_nodes, const std::string& host_name) {
    const HostSources shared = shared_sources(line_);
    Status done = read_job(job_nodes, host_name)
                      .and_then([&] { return read_default_hostfile(shared); })
                      .and_then([&] { return read_shared(shared); });
    for (const Segment& segment : line_.segments) {
      const HostSources sources = sources_in(segment.options);
      // A later program that repeats the first one's -H counts as naming hosts of its own.
      const bool is_shared =
          sources == shared && (hosts_.own.empty() || sources_in(line_.first).empty());
      auto& own = hosts_.own.emplace_back();
      if (done && !sources.empty() && !is_shared && !mapping_.file)
        done = choose(sources, own.emplace());
    }
    if (!done) return fail(done.error());
    const auto has_own = [](const std::optional<Mentions>& own) { return own.has_value(); };
    if (shared.empty() && std::ranges::all_of(hosts_.own, has_own)) {
      hosts_.shared.clear();
      hosts_.is_this_machine = false;
    }
    if (mapping_.file) done = read_rank_lines();
    if (!done) return fail(done.error());
    return std::move(hosts_);
  }

 private:
  using Kind = Mention::Kind;

  Status read_job(std::span<const spec::Node> job_nodes, const std::string& host_name) {
    hosts_.is_this_machine = job_nodes.empty();
    const spec::Node here{spec::usable_host_name(host_name)};
    for (const spec::Node& node : job_nodes.empty() ? std::span(&here, 1) : job_nodes) {
      if (Status added = hosts_.table.add_list(node.name); !added) return added;
      // A host with no count gets one as it would in a hostfile.
      hosts_.pool.push_back({hosts_.table.mentions().back().host, node.slots, Kind::plain, true});
    }
    has_job_ = !job_nodes.empty();
    return {};
  }

  // As in Open MPI, a job or other hosts replace the file, unless a list refers to it.
  Status read_default_hostfile(const HostSources& others) {
    hosts_.shared = hosts_.pool;
    const std::string path = line_.all.text_or("default-hostfile", "none");
    const auto is_relative = [](const HostSource& source) {
      return !source.is_file && source.value.find_first_of("+^") != npos;
    };
    const bool is_replaced =
        has_job_ || (!others.empty() && std::ranges::none_of(sources_in(line_.all), is_relative));
    if (is_replaced || path == "none" || path.empty()) return {};
    Mentions listed;
    Status added = add({line_.all.spelling("default-hostfile"), path, true}, listed);
    if (!added || listed.empty()) return added;
    hosts_.shared = remove_excluded(listed);
    use_as_pool(hosts_.shared);
    hosts_.is_this_machine = false;
    return {};
  }

  Status read_shared(const HostSources& sources) {
    if (!sources.empty()) {
      hosts_.is_this_machine = false;
      if (Status chosen = choose(sources, hosts_.shared); !chosen) return chosen;
    }
    for (const HostSource& source : sources_in(line_.all, "add-hostfile", "add-host")) {
      hosts_.is_this_machine = false;
      if (Status added = add(source, hosts_.shared); !added) return added;
      hosts_.shared = remove_excluded(hosts_.shared);
    }
    return {};
  }

  // Beside a hostfile, -H names the hosts, and the file is what its relative hosts refer to.
  Status choose(const HostSources& sources, Mentions& chosen) {
    Mentions in_files;
    Mentions listed;
    for (const HostSource& source : sources) {
      if (!source.is_file && listed.empty() && !in_files.empty()) {
        const Mentions usable = remove_excluded(in_files);
        hosts_.spare.insert(hosts_.spare.end(), usable.begin(), usable.end());
        use_as_pool(usable);
      }
      Mentions& mentions = source.is_file ? in_files : listed;
      const std::size_t earlier = mentions.size();
      if (Status added = add(source, mentions); !added) return added;
      if (mentions.size() == earlier) return fail("{}: the hostfile names no host", source.value);
    }
    chosen = remove_excluded(listed.empty() ? in_files : listed);
    // With no job and no file, this machine is not among the hosts that a later +e may take.
    if (&chosen == &hosts_.shared && (listed.empty() || !has_named_pool_)) use_as_pool(chosen);
    return {};
  }

  void use_as_pool(const Mentions& mentions) {
    if (has_job_ || std::ranges::count(mentions, Kind::empty, &Mention::kind) > 0) return;
    hosts_.pool = merge_repeats(mentions);
    has_named_pool_ = true;
  }

  Status add(const HostSource& source, Mentions& mentions) {
    spec::HostTable& table = hosts_.table;
    const std::size_t earlier = table.mentions().size();
    const Status added =
        source.is_file ? table.add_file(source.value) : table.add_list(source.value);
    if (!added) return fail("{}: {}", source.spelling, added.error().message);
    for (const Mention& mention : std::span(table.mentions()).subspan(earlier)) {
      if (mention.kind != Kind::numbered) {
        mentions.push_back(mention);
      } else if (const Status found = add_numbered(mention, mentions); !found) {
        return fail("{}: {}", source.spelling, found.error().message);
      }
    }
    return {};
  }

  // Without a count of its own, the host has the slots that it has in the pool.
  Status add_numbered(const Mention& numbered, Mentions& mentions) {
    if (numbered.host >= hosts_.pool.size()) {
      return fail("+n{} counts from 0 the hosts of the job or the hostfile, which has {}",
                  numbered.host, count_of(hosts_.pool.size(), "host"));
    }
    Mention& mention = mentions.emplace_back(hosts_.pool[numbered.host]);
    if (numbered.slots) mention = {mention.host, numbered.slots};
    return {};
  }

  // Entries that only exclude hosts leave the rest of the pool.
  Mentions remove_excluded(Mentions mentions) const {
    Strings names;
    for (const Mention& mention : mentions) {
      if (mention.kind == Kind::excluded) names.push_back(hosts_.table.hosts()[mention.host].name);
    }
    if (names.empty()) return mentions;
    if (names.size() == mentions.size()) mentions = hosts_.pool;
    const spec::HostIndex excluded(names);
    std::erase_if(mentions, [&](const Mention& mention) {
      return mention.kind != Kind::empty && excluded.find(hosts_.table.hosts()[mention.host].name);
    });
    return mentions;
  }

  Status read_rank_lines() {
    const std::string& path = *mapping_.file;
    const auto text = read_file(path, 256 * mebibyte);
    if (!text) return fail("cannot read {}: {}", quote(path), text.error().message);
    const auto parse = mapping_.has_rankfile ? parse_rankfile : parse_sequence_file;
    auto lines = parse(*text, path, mapping_.counts_threads);
    if (!lines) return fail(lines.error());
    if (!hosts_.is_this_machine) use_as_pool(hosts_.shared);
    hosts_.is_this_machine = false;
    hosts_.shared.clear();
    for (RankLine& line : *lines) {
      if (Status added = add({path, line.host, false}, hosts_.shared); !added) return added;
      hosts_.cores_of_ranks.push_back(std::move(line.cores));
    }
    return {};
  }

  const MpirunLine& line_;
  const Mapping& mapping_;
  NamedHosts hosts_;
  bool has_job_ = false;
  bool has_named_pool_ = false;
};

}  // namespace

Result<NamedHosts> read_hosts(const MpirunLine& line, const Mapping& mapping,
                              std::span<const spec::Node> job_nodes, const std::string& host_name) {
  return HostReader(line, mapping).read(job_nodes, host_name);
}

Result<std::vector<spec::Node>> take_spares(NamedHosts& hosts, const Mapping& mapping,
                                            std::uint32_t count, const std::string& host_name) {
  if (count == 0) return {};
  if (mapping.file) {
    return fail(
        "--spares: every host of {} has ranks, so none can be kept idle. Name the hosts "
        "with -H or -hostfile instead",
        quote(*mapping.file));
  }
  std::vector<Mentions*> lists{&hosts.shared};
  for (std::optional<Mentions>& own : hosts.own) {
    if (own) lists.push_back(&*own);
  }
  Mentions usable;
  for (const Mentions* list : lists) usable.insert(usable.end(), list->begin(), list->end());
  const auto is_empty = [](const Mention& any) { return any.kind == Mention::Kind::empty; };
  if (std::erase_if(usable, is_empty) > 0)
    usable.insert(usable.end(), hosts.pool.begin(), hosts.pool.end());
  const std::vector<spec::Node>& nodes = hosts.table.hosts();
  std::erase_if(usable, [&](const Mention& any) {
    return any.slots == 0U ||
           (mapping.avoids_this_host && spec::names_this_machine(nodes[any.host].name, host_name));
  });
  usable = merge_repeats(usable);
  if (const Status fits = spec::check_room_for_spares(1, count, usable.size()); !fits)
    return fail(fits.error());

  std::vector<spec::Node> spares;
  std::set<std::size_t> taken;
  for (const Mention& last : std::span(usable).last(count)) {
    spares.push_back(nodes[last.host]);
    taken.insert(last.host);
  }
  lists.insert(lists.end(), {&hosts.pool, &hosts.spare});
  for (Mentions* list : lists)
    std::erase_if(*list,
                  [&](const Mention& any) { return !is_empty(any) && taken.contains(any.host); });
  return spares;
}

}  // namespace ramify::cmd::mpirun
