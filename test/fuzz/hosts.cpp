#include "base/duration.h"
#include "base/host_list.h"
#include "base/ids.h"
#include "launcher/spec/hostfile.h"
#include "test/fuzz/targets.h"

namespace ramify::fuzz {
namespace {

// A few bytes may rightly name a million hosts. Mutating such inputs would take all the time.
CorpusAction keep_if_small(std::size_t hosts) {
  return hosts <= 200 ? CorpusAction::keep : CorpusAction::discard;
}

void check_table(const spec::HostTable& table) {
  require(!table.hosts().empty(), "what is accepted names a host");
  for (const spec::Node& host : table.hosts()) {
    const auto& name = host.name;
    const auto& slots = host.slots;
    require(!name.empty() && name.size() <= max_host_name_length, "a name is within the limits");
    require(!name.starts_with('-'), "ssh cannot take a name for an option");
    require(expand_hosts(name) == std::vector{name}, "agents can read the name back");
    require(slots.value_or(0) <= max_ranks, "slots are within the limits");
  }
}

}  // namespace

CorpusAction host_lists(std::string_view input) {
  if (const auto duration = parse_duration(input)) {
    require(parse_duration(format_duration(*duration)) == *duration, "a duration reads back");
  }
  const auto hosts = expand_hosts(input);
  if (!hosts) return CorpusAction::keep;
  require(expand_hosts(fold_hosts(*hosts)) == *hosts, "folding loses nothing");
  return keep_if_small(hosts->size());
}

CorpusAction hostfiles(std::string_view input) {
  spec::HostTable file;
  if (file.add_file_text(input, "hosts")) check_table(file);
  spec::HostTable list;
  if (list.add_list(input)) check_table(list);
  return keep_if_small(file.hosts().size() + list.hosts().size());
}

}  // namespace ramify::fuzz
