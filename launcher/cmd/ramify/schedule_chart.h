#pragma once

#include <map>
#include <string>
#include <vector>

#include "sched/time.h"

// Draws the rows of 'ramify jobs --plan', which shows nodes against time.
namespace ramify::cmd::native {

// A job or a reservation.
struct ChartBar {
  enum Kind : char { running = '#', planned = '=', reserved = '/' };

  Kind kind;
  std::string label;
  std::string hosts;
  sched::Time start;
  sched::Time end;
};

struct ScheduleChart {
  std::string axis;
  std::map<std::string, std::vector<std::string>> lanes;  // By node. The key "" is an idle node.
};

ScheduleChart draw_chart(const std::vector<ChartBar>& bars, sched::Time now);

}  // namespace ramify::cmd::native
