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
                    [this](const proto::LaunchPlan& plan) {
                      actions_.on_world_added(plan);
                      node_.add_world(plan);
                    },
                .remove_world = std::bind_front(&overlay::OverlayNode::remove_world, &node),
                .hosts_before = std::bind_front(&overlay::OverlayNode::hosts_before, &node),
                .request_cpus = std::bind_front(&DynamicProcessServer::request_cpus, this)}),
      names_(std::bind_front(&DynamicProcessServer::report_slow_lookup, this)),
      next_update_(std::in_place, loop) {}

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
  schedule_update();
}

void DynamicProcessServer::on_tree_linked() {
  spawner_.on_tree_linked(Clock::now());
  schedule_update();
}

void DynamicProcessServer::request_cpus(const CpuCounts& wanted) {
  actions_.grow_step(wanted, [this](const HeldResources& held) {
    spawner_.on_granted(held, Clock::now());
    schedule_update();
  });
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

void DynamicProcessServer::schedule_update(TimePoint time) {
  if (!next_update_ || time == TimePoint::max()) return;
  next_update_->at(time, [this] {
    spawner_.update(Clock::now());
    names_.tick(Clock::now());
    schedule_update(std::min(spawner_.deadline().value_or(TimePoint::max()),
                             names_.deadline().value_or(TimePoint::max())));
  });
}

}  // namespace ramify::step
