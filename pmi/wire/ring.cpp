#include "pmi/wire/ring.h"

#include <utility>

namespace ramify::pmi::wire {
namespace {

std::string from_left_key(Rank receiver) { return fmt::format("<{}", number(receiver)); }
std::string from_right_key(Rank receiver) { return fmt::format(">{}", number(receiver)); }

}  // namespace

Ring::Ring(const LocalWorld& world, Collective& collective)
    : world_(world), edges_(collective, world.fence_key_for("ring"), world.in_step(world.host)) {}

Status Ring::enter(Rank rank, Values offered, Done done) {
  if (!members_.try_emplace(rank, Member{std::move(offered), std::move(done)}).second)
    return fail("this rank is in the ring already");
  if (members_.size() == world_.local_ranks.size()) exchange_edges();
  return {};
}

PendingCollective Ring::pending() const {
  PendingCollective pending{edges_.fence_key()};
  for (const auto& [rank, member] : members_) pending.entered.insert(world_.in_step(rank));
  return pending;
}

void Ring::exchange_edges() {
  for (const auto& [rank, member] : members_) {
    const Rank left = left_of(rank);
    const Rank right = right_of(rank);
    if (!members_.contains(left)) edges_.put(from_right_key(left), member.offered.left);
    if (!members_.contains(right)) edges_.put(from_left_key(right), member.offered.right);
  }
  edges_.fence([this](const Status& exchanged) { answer(exchanged); });
}

void Ring::answer(const Status& exchanged) {
  const auto members = std::exchange(members_, {});
  const auto value_from = [&](Rank neighbour, std::string Values::* side, const std::string& key) {
    const auto local = members.find(neighbour);
    return local != members.end() ? local->second.offered.*side
                                  : std::string(edges_.get(key).value_or(""));
  };
  for (const auto& [rank, member] : members) {
    Values values{value_from(left_of(rank), &Values::right, from_left_key(rank)),
                  value_from(right_of(rank), &Values::left, from_right_key(rank))};
    member.done(exchanged.map([&] { return std::move(values); }));
  }
}

}  // namespace ramify::pmi::wire
