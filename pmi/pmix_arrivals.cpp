#include "pmi/pmix_arrivals.h"

#include <algorithm>

namespace ramify::pmi {

PmixArrivals::Ticket PmixArrivals::arrive(Rank rank, Collective collective) {
  return arrivals_.emplace_back(Arrival{Ticket{next_ticket_++}, rank, std::move(collective)})
      .ticket;
}

void PmixArrivals::withdraw(Ticket ticket) {
  arrivals_.remove_if([&](const Arrival& arrival) { return arrival.ticket == ticket; });
}

void PmixArrivals::succeed(Ticket ticket) {
  const auto own = std::ranges::find(arrivals_, ticket, &Arrival::ticket);
  if (own == arrivals_.end()) return;
  complete([done = own->collective](const Collective& any) { return any == done; });
}

void PmixArrivals::complete(const std::function<bool(const Collective&)>& matches) {
  RankSet seen;
  for (auto arrival = arrivals_.begin(); arrival != arrivals_.end();) {
    if (seen.contains(arrival->rank) || !matches(arrival->collective)) {
      ++arrival;
    } else {
      seen.insert(arrival->rank);
      arrival = arrivals_.erase(arrival);
    }
  }
}

std::vector<PmixArrivals::Waiting> PmixArrivals::waiting() const {
  std::vector<Waiting> all;
  for (const auto& [ticket, rank, collective] : arrivals_) {
    auto same = std::ranges::find(all, collective, &Waiting::collective);
    if (same == all.end()) same = all.insert(same, {collective, {}});
    same->ranks.insert(rank);
  }
  return all;
}

}  // namespace ramify::pmi
