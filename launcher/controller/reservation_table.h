#pragma once

#include "launcher/controller/records.h"

namespace ramify::controller {

// The advance reservations of a cluster. No two of them hold one node at the same time.
class ReservationTable {
 public:
  ReservationTable(const Inventory& inventory, const Records& saved);

  const std::vector<sched::Reservation>& all() const { return all_; }
  Status add(const proto::Reservation& wanted, Time now);
  Status remove(std::string_view name);

  // The next time at which a reservation begins or ends.
  Time next_boundary(Time now) const;
  // Whether the job may have the node from `start` until `end`.
  bool allows(const proto::Job& job, NodeId node, Time start, Time end) const;
  // The deadline of a running job that wants to run until `end`. Its own reservation cuts that
  // short, and it may not be extended into another.
  Result<Time> limit_deadline(const proto::Job& job, const sched::Placement& placement,
                              Time end) const;

  std::optional<std::vector<proto::Reservation>> unsaved() const;
  void mark_saved() { is_saved_ = true; }

 private:
  const Inventory& inventory_;
  std::vector<sched::Reservation> all_;
  bool is_saved_ = true;
};

}  // namespace ramify::controller
