#include "pmi/world.h"

#include "base/host_list.h"

namespace ramify::pmi {

World World::decode(const proto::World& message) {
  std::vector<Layout::Round> rounds;
  for (const proto::World::Round& entry : message.layout()) {
    Layout::Round& round = rounds.emplace_back(Layout::Round{.repeats = entry.repeats()});
    for (const proto::World::Round::Run& run : entry.runs()) {
      round.runs.push_back({{run.first_host(), run.end_host()}, run.width()});
    }
  }
  return {.id = message.id(),
          .layout = Layout(std::move(rounds)),
          .program_ends = {message.program_ends().begin(), message.program_ends().end()},
          .universe_size = message.universe_size(),
          .name_space = message.name_space(),
          .host_names = expand_hosts(message.hosts()).value(),
          .first_rank = Rank{message.first_rank()},
          .first_host = HostId{message.first_host()}};
}

proto::World World::encode() const {
  proto::World message;
  message.set_id(id);
  for (const Layout::Round& round : layout.rounds()) {
    proto::World::Round& entry = *message.add_layout();
    entry.set_repeats(round.repeats);
    for (const auto& [hosts, width] : round.runs) {
      proto::World::Round::Run& run = *entry.add_runs();
      run.set_first_host(hosts.first);
      run.set_end_host(hosts.end);
      run.set_width(width);
    }
  }
  message.mutable_program_ends()->Add(program_ends.begin(), program_ends.end());
  message.set_universe_size(universe_size);
  message.set_name_space(name_space);
  message.set_hosts(fold_hosts(host_names));
  message.set_first_rank(number(first_rank));
  message.set_first_host(number(first_host));
  return message;
}

std::optional<std::string> process_mapping(const Layout& layout) {
  constexpr std::size_t max_size = 673;  // MPICH 4.0 frees memory twice above this.
  std::string mapping = "(vector";
  for (const Layout::Round& round : layout.rounds()) {
    // The format lets a short list stand for its repetitions, but Intel MPI does not support that.
    for (std::uint32_t pass = 0; pass < round.repeats; ++pass) {
      for (const Layout::Run& run : round.runs) {
        mapping += fmt::format(",({},{},{})", run.hosts.first, run.hosts.size(), run.width);
        if (mapping.size() + 1 > max_size) return std::nullopt;
      }
    }
  }
  return mapping + ')';
}

}  // namespace ramify::pmi
