#include <fmt/format.h>

#include "base/text.h"
#include "sched/checker.h"
#include "sched/config.h"
#include "sched/constraint.h"
#include "test/fuzz/targets.h"
#include "test/sched/solve_idle.h"

namespace ramify::fuzz {
namespace {

// A node for each combination of the features a to d.
sched::Inventory every_combination() {
  std::vector<sched::Node> nodes(16);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    nodes[i].name = fmt::format("n{}", i);
    for (std::size_t bit = 0; bit < 4; ++bit) {
      if (i >> bit & 1U) nodes[i].features.emplace_back(1, "abcd"[bit]);
    }
  }
  return sched::Inventory(std::move(nodes));
}

void require_sound_answer(const sched::Inventory& inventory, const sched::Request& request) {
  const auto demand = sched::resolve_request(inventory, request);
  if (!demand) return;
  const auto placement = sched::solve_idle(inventory, *demand, inventory.all());
  require(placement.has_value(), "what is accepted can run");
  const auto idle = [&](sched::NodeId node) { return inventory[node].total; };
  require(sched::check_placement(inventory, request, *placement, idle).has_value(),
          "the checker agrees");
}

}  // namespace

CorpusAction constraints(std::string_view input) {
  const auto constraint = sched::parse_constraint(input);
  if (!constraint) return CorpusAction::keep;
  const auto conditions = sched::format_conditions(*constraint);
  const auto again = sched::parse_constraint(fmt::to_string(fmt::join(conditions, "&")));
  require(again && sched::format_conditions(*again) == conditions, "the conditions read back");

  static const sched::Inventory inventory = every_combination();
  sched::Request request;
  request.set_constraint(std::string(input));
  require_sound_answer(inventory, request);
  request.set_min_nodes(4);
  require_sound_answer(inventory, request);
  return CorpusAction::keep;
}

// Form feeds divide the input into files, which are named 0, 1 and so on. The last is gres.conf
// too.
CorpusAction configs(std::string_view input) {
  const std::vector<std::string_view> files = split(input, '\f');
  const auto read = [&](const std::filesystem::path& path) -> Result<std::string> {
    const std::size_t index = path == "gres.conf"
                                  ? files.size() - 1
                                  : parse_number<std::size_t>(path.native()).value_or(files.size());
    if (index >= files.size()) return fail("there is no such file");
    return std::string(files[index]);
  };
  const auto config = sched::read_config("0", read);
  if (!config) return CorpusAction::keep;

  const sched::Inventory& inventory = config->inventory;
  if (inventory.size() > 200)
    return CorpusAction::discard;  // Mutating these would take all the time.
  for (const sched::NodeId node : inventory.all()) {
    require(inventory.find(inventory[node].name) == node, "names are unique");
    require(inventory[node].total.cores > 0, "a node has a CPU");
    require(!inventory[node].address.starts_with('-'), "ssh cannot take an address for an option");
  }
  require_sound_answer(inventory, {});
  return CorpusAction::keep;
}

}  // namespace ramify::fuzz
