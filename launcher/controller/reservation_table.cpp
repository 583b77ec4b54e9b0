#include "launcher/controller/reservation_table.h"

#include <algorithm>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::controller {

ReservationTable::ReservationTable(const Inventory& inventory, const Records& saved)
    : inventory_(inventory) {
  if (!saved.reservations) return;
  for (const proto::Reservation& record : *saved.reservations) {
    NodeSet nodes = inventory.none();
    for (const auto& name : expand_hosts(record.hosts()).value_or(std::vector<std::string>())) {
      if (const auto node = inventory.find(name)) nodes.insert(*node);
    }
    all_.push_back({record.name(), nodes, load_time(record.start()), load_time(record.end())});
  }
}

Status ReservationTable::add(const proto::Reservation& wanted, Time now) {
  constexpr std::size_t max_reservations = 1000;
  const auto nodes = inventory_.named_or_all(wanted.hosts());
  if (!nodes) return fail(nodes.error());
  const Time start = load_time(wanted.start());
  const Time end = load_time(wanted.end());
  if (end <= std::max(now, start)) return fail("the reservation would be over before it began");
  if (all_.size() == max_reservations)
    return fail("a cluster has at most {} reservations", max_reservations);
  for (const sched::Reservation& other : all_) {
    if (other.name == wanted.name())
      return fail("there is a reservation {} already. Delete it first", quote(other.name));
    const NodeSet both = other.nodes & *nodes;
    if (!both.empty() && other.start < end && start < other.end)
      return fail("reservation {} has {} at that time", other.name, inventory_.fold(both));
  }
  all_.push_back({wanted.name(), *nodes, start, end});
  is_saved_ = false;
  return {};
}

Status ReservationTable::remove(std::string_view name) {
  if (std::erase_if(all_, [&](const sched::Reservation& each) { return each.name == name; }) == 0)
    return fail("there is no reservation {}. 'ramify reserve' lists them", quote(name));
  is_saved_ = false;
  return {};
}

Time ReservationTable::next_boundary(Time now) const {
  Time next = never;
  for (const sched::Reservation& each : all_)
    next = std::min(next, each.start > now ? each.start : each.end);
  return next;
}

bool ReservationTable::allows(const proto::Job& job, NodeId node, Time start, Time end) const {
  return std::ranges::all_of(all_, [&](const sched::Reservation& each) {
    const bool has_node = each.nodes.contains(node);
    if (each.name == job.request().reservation()) return has_node && each.start <= start;
    return !has_node || end <= each.start || each.end <= start;
  });
}

Result<Time> ReservationTable::limit_deadline(const proto::Job& job,
                                              const sched::Placement& placement, Time end) const {
  for (const sched::Reservation& each : all_) {
    const auto has_node = [&](const auto& held) { return each.nodes.contains(held.node); };
    if (each.name == job.request().reservation()) {
      end = std::min(end, each.end);
    } else if (end > std::max(each.start, load_time(job.deadline())) &&
               std::ranges::any_of(placement, has_node)) {
      return fail("job {} would run into reservation {}, which begins at {}", label_of(job),
                  each.name, client::format_time(each.start));
    }
  }
  return end;
}

std::optional<std::vector<proto::Reservation>> ReservationTable::unsaved() const {
  if (is_saved_) return std::nullopt;
  std::vector<proto::Reservation> records;
  for (const sched::Reservation& each : all_) {
    proto::Reservation& record = records.emplace_back();
    record.set_name(each.name);
    record.set_hosts(inventory_.fold(each.nodes));
    record.set_start(store_time(each.start));
    record.set_end(store_time(each.end));
  }
  return records;
}

}  // namespace ramify::controller
