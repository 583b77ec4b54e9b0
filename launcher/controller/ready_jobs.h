#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "launcher/controller/job.h"

namespace ramify::controller {

// A place in the queue: the negated PriorityTier and priority, and then the id.
struct QueueOrder {
  std::int64_t rank = 0;
  JobId id{};

  auto operator<=>(const QueueOrder&) const = default;
};
QueueOrder order_of(const proto::Job& job, const Inventory& inventory);

// The pending jobs that wait for nothing but nodes. They are grouped so that a scheduling pass,
// once it has seen that one of them must wait, can leave out those that must wait as well.
class ReadyJobs {
 public:
  // Records with one request. If they have a throttle, they are of one array too.
  using Identical = std::map<QueueOrder, const Job*>;
  // Records whose requests differ in nothing but their memory and their time limits.
  struct Similar {
    std::map<std::pair<const ResolvedRequest*, std::uint32_t>, Identical> by_request;
    std::map<QueueOrder, const Identical*> by_first_job;
    std::multiset<std::pair<std::uint64_t, const ResolvedRequest*>> by_memory;
    std::multiset<std::pair<Duration, const ResolvedRequest*>> by_limit;

    const ResolvedRequest& smallest() const { return *by_memory.begin()->second; }
    const ResolvedRequest& shortest() const { return *by_limit.begin()->second; }
  };

  explicit ReadyJobs(const Inventory& inventory) : inventory_(inventory) {}

  // Neither the job's record nor its resolved request may change between these two.
  void insert(const Job& job);
  void erase(const Job& job);

  const std::map<std::string, Similar>& groups() const { return groups_; }

 private:
  const Inventory& inventory_;
  std::map<std::string, Similar> groups_;
};

}  // namespace ramify::controller
