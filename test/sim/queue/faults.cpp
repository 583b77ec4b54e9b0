#include "test/sim/queue/faults.h"

#include <array>
#include <utility>

#include "test/sim/queue/daemon.h"
#include "test/sim/queue/disk.h"

namespace ramify::sim::queue {

Faults::Faults(Cluster& cluster, Server& server) : cluster_(cluster), server_(server) {
  network_.on_traffic = std::bind_front(&Faults::on_traffic, this);
  for (int count = random_.between(0, 3); count > 0; --count)
    world_.events.after(world_.between(1s, length / 2), [this] { inject(login_host); });
  if (world_.doomed_node) world_.events.after(world_.between(1s, length / 2), [this] { doom(); });
}

void Faults::on_traffic(Host host, bool is_start) {
  const unsigned chances = ++messages_since_change_ <= 8 || is_start ? 8 : 60;
  if (left_ == 0 || cluster_.truth.jobs.empty() || !random_.one_in(chances)) return;
  --left_;
  world_.events.after(random_.one_in(2) ? 0ms : world_.latency(), [this, host] { inject(host); });
}

void Faults::inject(Host host) {
  if (world_.now() > length) return;
  constexpr std::array kinds{&Faults::partition,         &Faults::partition,
                             &Faults::partition,         &Faults::partition,
                             &Faults::partition_several, &Faults::partition_controller,
                             &Faults::reset_connections, &Faults::crash_controller,
                             &Faults::crash_controller,  &Faults::stop_controller,
                             &Faults::fill_disk,         &Faults::kill_daemon,
                             &Faults::terminate_daemon,  &Faults::reboot};
  messages_since_change_ = 0;
  const Host node = host == login_host ? random_.between<Host>(1, world_.node_count) : host;
  (this->*world_.choose(kinds, enabled_kinds_))(node);
}

// The controller gives a node up some seconds after SlurmdTimeout, and runs its jobs again a few
// seconds later still. Many faults end about then.
Duration Faults::choose_duration() {
  const Duration timeout = world_.slurmd_timeout;
  switch (random_.between(0, 4)) {
    case 0: return world_.between(10ms, 4s);
    case 1: return world_.between(4s, timeout);
    case 2: return world_.between(timeout + 16s, timeout + 40s);
    default: return world_.between(timeout, timeout + 16s);
  }
}

void Faults::end_after(Duration duration, Task end) {
  ++lasting_;
  world_.events.after(duration, [this, end = std::move(end)] {
    --lasting_;
    messages_since_change_ = 0;
    end();
  });
}

void Faults::partition(Host host) {
  world_.count("partitions of a node");
  cut_off(host, choose_duration());
}

void Faults::partition_several(Host host) {
  world_.count("partitions of several hosts");
  const Duration duration = choose_duration();
  cut_off(host, duration);
  cut_off(random_.one_in(2) ? login_host : host % world_.node_count + 1,
          duration + world_.between(0ms, 10s));
}

void Faults::partition_controller(Host) {
  world_.count("partitions of the controller");
  cut_off(controller_host, choose_duration());
}

// If only one direction is cut, the other carries on until TCP runs out of acknowledgements.
void Faults::cut_off(Host host, Duration duration) {
  const Network::Direction first = random_.one_in(2) ? Network::inward : Network::outward;
  const Network::Direction second = first == Network::inward ? Network::outward : Network::inward;
  const Duration lag =
      random_.one_in(3) ? world_.between(1ms, std::min<Duration>(duration, 10s)) : 0ms;
  world_.trace(host, "is cut off for {}ms, of which {}ms only {}", duration.count(), lag.count(),
               first == Network::inward ? "inward" : "outward");
  if (lag > 0ms) world_.count("one-way partitions");
  if (duration > world_.slurmd_timeout) world_.count("partitions longer than SlurmdTimeout");
  network_.cut(host, first);
  world_.events.after(lag, [this, host, second] { network_.cut(host, second); });
  end_after(duration, [this, host] {
    world_.trace(host, "is no longer cut off");
    network_.heal(host, Network::inward);
    network_.heal(host, Network::outward);
  });
}

void Faults::reset_connections(Host host) {
  world_.trace(host, "has its connections reset, and so has the login host");
  network_.reset_connections(host);
  network_.reset_connections(login_host);
}

void Faults::crash_controller(Host) {
  if (!server_.is_running()) return;
  server_.crash();
  end_after(random_.one_in(4) ? choose_duration() : world_.between(1ms, 2s),
            [this] { server_.start(); });
}

void Faults::stop_controller(Host) {
  server_.set_stopped(true);
  end_after(choose_duration(), [this] { server_.set_stopped(false); });
}

void Faults::fill_disk(Host host) {
  world_.trace(controller_host, "has a full disk");
  const Duration duration = choose_duration();
  ++Disk::times_full;
  end_after(duration, [] { --Disk::times_full; });
  if (random_.one_in(3))
    end_after(world_.between(0ms, duration), [this, host] { crash_controller(host); });
}

void Faults::kill_daemon(Host host) {
  if (!cluster_.daemons[host]) return;
  world_.count("daemons killed");
  cluster_.daemons[host]->kill();
}

void Faults::terminate_daemon(Host host) {
  if (!cluster_.daemons[host]) return;
  world_.trace(host, "its daemon gets SIGTERM");
  world_.count("daemons terminated");
  cluster_.daemons[host]->terminate();
}

// The controller learns that the connection is gone only once the host is back.
void Faults::reboot(Host host) {
  world_.count("reboots");
  power_off(host);
  end_after(choose_duration(), [this, host] {
    world_.trace(host, "has booted");
    network_.heal(host, Network::inward);
    network_.heal(host, Network::outward);
  });
}

void Faults::power_off(Host host) {
  world_.trace(host, "loses power");
  network_.cut(host, Network::inward);
  network_.cut(host, Network::outward);
  network_.drop_unsent(host);
  if (cluster_.daemons[host]) cluster_.daemons[host]->kill();
}

void Faults::doom() {
  const Host host = world_.doomed_node;
  world_.trace(host, "leaves for good");
  world_.count("nodes that never return");
  has_doomed_ = true;
  if (random_.one_in(2)) return power_off(host);
  network_.cut(host, Network::inward);
  network_.cut(host, Network::outward);
}

}  // namespace ramify::sim::queue
