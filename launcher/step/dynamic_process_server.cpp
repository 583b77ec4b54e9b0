#include "launcher/step/dynamic_process_server.h"

#include "base/text.h"

namespace ramify::step {

DynamicProcessServer::DynamicProcessServer(EventLoop& loop, overlay::OverlayNode& node,
                                           const spec::JobSpec& job_spec,
                                           const spec::Allocation& allocation,
                                           const spec::InvocationContext& caller, Worlds& worlds,
                                           Actions actions)
    : node_(node),
      worlds_(worlds),
      actions_(std::move(actions)),
      spawner_(job_spec, allocation, caller, worlds,
               {.add_world =
                    [this](proto::LaunchPlan plan) {
                      actions_.on_world_added(plan);
                      node_.add_world(std::move(plan));
                    },
                .remove_world = [this](Range hosts) { node_.remove_world(hosts); },
                .hosts_before =
                    [this](overlay::SubtreeState state) { return node_.hosts_before(state); }}),
      names_(std::bind_front(&DynamicProcessServer::report_slow_lookup, this)),
      next_update_(loop),
      next_tick_(loop) {}

void DynamicProcessServer::on_message(HostId from, std::string_view payload) {
  proto::LauncherRequest request;
  if (!deserialize(payload, request)) return;
  const auto answer = [this, from, id = request.id()](proto::LauncherReply reply) {
    reply.set_id(id);
    node_.send_message(from, serialize(reply));
  };
  if (request.has_spawn()) {
    spawner_.spawn(request, answer, Clock::now());
  } else if (request.has_describe_world()) {
    answer(spawner_.describe(request.describe_world()));
  } else {
    names_.serve(request, answer, Clock::now());
  }
  arm_timer();
}

void DynamicProcessServer::on_tree_linked() {
  spawner_.on_tree_linked(Clock::now());
  arm_timer();
}

// The update is deferred, since it may call back into the OverlayNode.
void DynamicProcessServer::on_subtree_advanced() {
  if (stopped_ || worlds_.count() == 1) return;
  next_update_.soon([this] {
    spawner_.update(Clock::now());
    arm_timer();
  });
}

void DynamicProcessServer::stop() {
  stopped_ = true;
  spawner_.stop();
  next_update_.cancel();
  next_tick_.cancel();
}

void DynamicProcessServer::report_slow_lookup(const proto::ProcessName& caller,
                                              const std::string& key) const {
  const pmi::World& world = worlds_[worlds_.find(caller.name_space()).value_or(0)];
  actions_.print(fmt::format(
      "still waiting after {}: {} looks up a name that nobody has published, {}. MPI_Comm_connect, "
      "accept and spawn wait so for the other side",
      format_duration(pmi::NameService::slow_lookup_time),
      worlds_.describe(world.in_step(Rank{caller.rank()})),
      key.find(worlds_.first().name_space) == npos ? quote(key) : "a port's"));
}

void DynamicProcessServer::arm_timer() {
  const TimePoint due = std::min(spawner_.deadline().value_or(TimePoint::max()),
                                 names_.deadline().value_or(TimePoint::max()));
  if (stopped_ || due == TimePoint::max()) return;
  next_tick_.at(due, [this] {
    spawner_.update(Clock::now());
    names_.tick(Clock::now());
    arm_timer();
  });
}

}  // namespace ramify::step
