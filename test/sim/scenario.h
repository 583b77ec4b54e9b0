#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "base/duration.h"
#include "launcher/spec/messages.pb.h"
#include "pmi/store/chunk.h"

namespace ramify::sim {

using Nanos = std::chrono::nanoseconds;
using namespace std::chrono_literals;

// The defaults are those of a cluster with 10 Gb/s Ethernet and ssh.
struct Costs {
  Nanos latency = 50us;
  double bytes_per_second = 1.25e9;  // Out of each host.
  Nanos login = 150ms;               // During which the parent only waits.

  // These take a processor.
  Nanos launch = 2ms;  // For a parent to run one launch command.
  Nanos agent = 5ms;
  Nanos rank = 1ms;
  Nanos request = 10us;
  Nanos frame = 10us;    // At each end.
  Nanos kilobyte = 1us;  // To encrypt it, and again to decrypt it.
  Nanos key = 100ns;     // To index it.
  // A get in an exchange, with the rank's own part of it.
  Nanos library_get = 200ns;
  Nanos thread_get = 10us;
  Nanos loop_get = 10us;
  // If set, all hosts share so many processors, as a lab's do. If not, each agent has one.
  std::uint32_t shared_cores = 0;
};

struct Fault {
  enum class Kind {
    rank_dies,
    agent_dies,
    link_falls_silent,
    host_stalls,
    rank_hangs,
    host_crashes,     // Its agent dies, and nobody is told.
    host_is_cut_off,  // Its agent runs on.
  };

  Kind kind;
  std::uint32_t host;
  std::uint64_t before_event;  // Events crowd where much happens, so this reaches every stage.
};

// How every rank reads every rank's keys after a fence, as in an MPI's start-up.
enum class Exchange { none, library, socket };

// A step whose ranks put, print, fence and get, for some rounds.
struct Scenario {
  std::uint64_t seed = 0;
  Costs costs;
  std::uint32_t hosts = 1;
  std::uint32_t ranks_per_host = 1;
  std::uint32_t cpus_per_host = 1;  // Only an exchange uses more than one.
  std::uint32_t fanout = 16;
  std::size_t chunk_size = pmi::store::chunk_capacity;

  std::uint32_t rounds = 1;
  std::uint32_t keys_per_rank = 1;
  std::uint64_t dictionary_bytes = 0;  // Of keys and values.
  Exchange exchange = Exchange::none;  // Without one, a rank reads a few ranks' keys.
  // An index for every host would not fit. The others only compare the chunks that they are given.
  std::uint32_t max_indexing_hosts = 32;
  std::size_t output_per_host = 0;

  Nanos jitter{};  // Up to this is added to each frame's latency.
  double reader_bytes_per_second = 1e9;
  Duration start_timeout{};  // Zero for none.
  Duration link_timeout = 20s;
  bool ranks_ignore_sigterm = false;
  bool tracks_exits = false;  // A rank's death goes to the exit tracker, as it does under srun.
  std::set<std::uint32_t> only_launcher_reaches;
  std::vector<Fault> faults;
  std::set<std::uint32_t> down_from_the_start;

  bool survives = false;
  std::uint32_t restarts = 0;
  std::uint32_t spares = 0;
  std::uint32_t min_hosts = 0;  // If set, the step may go on with so few.

  bool heals() const { return survives || restarts > 0; }
  proto::LaunchPlan::Tree tree() const;
  std::uint64_t key_count() const { return std::uint64_t{hosts} * ranks_per_host * keys_per_rank; }
  static std::string key(std::uint64_t index) { return std::to_string(index); }
  std::string value(std::uint64_t index, std::uint32_t round) const;
};

// Random numbers that are the same on every system, which the standard's distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next();
  template <class Number>
  Number between(Number min, Number max) {
    return static_cast<Number>(min + next() % (max - min + 1));
  }
  bool one_in(unsigned chances) { return next() % chances == 0; }

 private:
  std::uint64_t state_;
};

// A small step of any shape, without faults.
Scenario random_scenario(std::uint64_t seed);
// `events` is how many the step has without them.
void add_random_faults(Scenario& scenario, std::uint64_t events);
// The same two, for a step that survives, restarts or does both. Each attempt has its own faults.
Scenario random_healing_scenario(std::uint64_t seed);
void add_several_faults(Scenario& scenario, std::uint64_t events);

}  // namespace ramify::sim
