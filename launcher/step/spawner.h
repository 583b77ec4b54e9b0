#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "launcher/overlay/reductions.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/placement.h"
#include "launcher/step/spawn_slots.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// Serves MPI_Comm_spawn. Each spawn is a world with agents of its own, added to the step's
// tree, so its ranks are started, contained and ended by the same code as any others. It does no
// I/O and reads no clock.
class Spawner {
 public:
  using Answer = std::function<void(proto::LauncherReply)>;
  struct Actions {
    std::function<void(proto::LaunchPlan)> add_world;
    std::function<void(Range hosts)> remove_world;
    std::function<HostSet(overlay::SubtreeState)> hosts_before;
    std::function<void(const CpuCounts&)> request_cpus;  // The answer goes to on_granted().
    std::function<RankSet()> dead_ranks = [] { return RankSet(); };
    std::function<HostSet()> lost_hosts = [] { return HostSet(); };
  };

  static constexpr std::size_t max_spawns = 65'535;  // Open MPI has 16 bits for a world's number.
  // Ranks that have just disconnected take a moment to exit.
  static constexpr std::chrono::seconds slot_timeout{10};
  // This many ended worlds keep their agents, since other ranks may still read their keys.
  static constexpr std::size_t ended_worlds_kept = 4;

  Spawner(const spec::JobSpec& job_spec, const spec::Allocation& allocation,
          const spec::InvocationContext& context, Worlds& worlds, Actions actions);

  void spawn(const proto::LauncherRequest& rpc, Answer answer, TimePoint now);
  proto::LauncherReply describe(const std::string& name_space) const;

  void on_granted(const HeldResources& held, TimePoint now);
  void on_tree_linked(TimePoint now);
  // Some agents have reached a new state.
  void update(TimePoint now);
  // The step is ending. Waiting callers are about to be signalled, and need no answer.
  void stop();

  // When update() is next due.
  std::optional<TimePoint> deadline() const;

 private:
  struct Request {
    proto::LauncherRequest rpc;
    spec::JobSpec job_spec;
    Answer answer;
    TimePoint until;
  };
  struct ActiveWorld {
    std::vector<spec::Program> programs;  // What its own spawns inherit.
    bool holds_slots = true;
    bool has_ended = false;
  };

  Status check_limits(const proto::LauncherRequest::Spawn& spawn) const;
  Counts load() const;
  bool serve_next(TimePoint now);
  bool may_get_slots(const Request& request) const;
  Status start(Request& request, const spec::Placement& placement);
  std::optional<std::size_t> parent_of(const proto::LauncherRequest& rpc) const;
  std::uint32_t universe_size_for(const spec::Placement& placement) const;
  Result<spec::JobSpec> spec_for(const proto::LauncherRequest& rpc) const;

  const spec::JobSpec& step_;
  const spec::Allocation& allocation_;
  const spec::InvocationContext& context_;
  Worlds& worlds_;
  Actions actions_;
  std::optional<SpawnSlots> slots_;  // A step that spawns nothing pays nothing.
  std::deque<Request> queue_;
  CpuCounts requested_;   // For the first spawn in the queue, until the controller answers.
  Answer awaiting_link_;  // One world is added at a time.
  std::map<std::size_t, ActiveWorld> active_worlds_;  // The worlds that have agents, by spawn.
  std::deque<std::size_t> ended_;
  bool stopped_ = false;
};

}  // namespace ramify::step
