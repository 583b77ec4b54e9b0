#pragma once

#include <map>
#include <string>
#include <vector>

#include "sched/time.h"

namespace ramify::cmd::native {

// The text chart of 'ramify jobs --plan': nodes against time. Nodes that look alike share rows.
class ScheduleChart {
 public:
  enum class Kind : char { running = '#', planned = '=', reserved = '/' };

  struct Bar {
    Kind kind;
    std::string label;
    sched::Time start;
    sched::Time end;
  };

  explicit ScheduleChart(sched::Time now) : now_(now) {}

  // `unavailable_reason` is empty if the node takes jobs.
  void add_node(const std::string& name, std::string unavailable_reason);
  void add(const Bar& bar, std::string_view hosts);

  std::string draw() const;

 private:
  struct Node {
    std::string name;
    std::string unavailable_reason;
    std::vector<std::size_t> bars;
  };

  Duration span() const;
  std::vector<std::string> draw_lanes(const Node& node, Duration span) const;

  sched::Time now_;
  std::vector<Bar> bars_;
  std::vector<Node> nodes_;
  std::map<std::string, std::size_t> by_name_;
};

}  // namespace ramify::cmd::native
