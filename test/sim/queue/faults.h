#pragma once

#include "test/sim/queue/server.h"

namespace ramify::sim::queue {

// Injects a seed's faults. Some come at random times. The others strike a host just as a message
// goes to or from it, and most often at a job's start, or soon after another fault has begun or
// ended.
class Faults {
 public:
  static constexpr Duration length = 120s;  // None begins later.

  Faults(Cluster& cluster, Server& server);

  // The doomed node may stay away.
  bool are_over() const { return world_.now() > length && lasting_ == 0; }
  bool is_gone_for_good(Host host) const { return has_doomed_ && host == world_.doomed_node; }

 private:
  void on_traffic(Host host, bool is_start);
  void inject(Host host);
  Duration choose_duration();
  void end_after(Duration duration, Task end);

  void partition(Host host);
  void partition_several(Host host);
  void partition_controller(Host host);
  void cut_off(Host host, Duration duration);
  void reset_connections(Host host);
  void crash_controller(Host host);
  void stop_controller(Host host);
  void fill_disk(Host host);
  void kill_daemon(Host host);
  void terminate_daemon(Host host);
  void reboot(Host host);
  void power_off(Host host);
  void doom();

  Cluster& cluster_;
  Server& server_;
  World& world_ = cluster_.world;
  Random& random_ = world_.random;
  Network& network_ = cluster_.network;
  std::uint64_t enabled_kinds_ = random_.next();
  int left_ = random_.between(0, 9);  // Of those that strike at a message.
  int lasting_ = 0;
  int messages_since_change_ = 100;
  bool has_doomed_ = false;
};

}  // namespace ramify::sim::queue
