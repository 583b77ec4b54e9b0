#include "launcher/agent/pmi_host.h"

#include <utility>

#include "base/environment.h"

namespace ramify::agent {

PmiHost::PmiHost(EventLoop& loop, const HostPlan& plan, Reporter& reporter, RankIo& io,
                 FenceMonitor::OnProgramExit on_program_exit)
    : loop_(loop),
      plan_(plan),
      reporter_(reporter),
      events_(rank_events(io)),
      fence_monitor_(
          loop, reporter, plan.ranks_in_step(), [this] { return pending_collectives(); },
          std::move(on_program_exit)),
      launcher_rpc_(plan.world, std::bind_front(&overlay::OverlayNode::send_message,
                                                &reporter.overlay(), tree::root_address)),
      wire_server_(plan.world, fence_monitor_.fences(), launcher_rpc_) {}

pmi::RankEvents PmiHost::rank_events(RankIo& io) {
  const pmi::LocalWorld& world = plan_.world;
  const auto on_abort = [this, &world](Rank rank, int code, std::string message) {
    fence_monitor_.on_abort(world.in_step(rank), code, std::move(message));
  };
  return {[this, &world](Rank rank) { fence_monitor_.on_initialized(world.in_step(rank)); },
          [this, &world](Rank rank) { fence_monitor_.on_finalized(world.in_step(rank)); },
          [this, &world](Rank rank) { fence_monitor_.on_client_lost(world.in_step(rank)); },
          on_abort,
          [this, &world](Rank rank, auto what) { reporter_.warn(world.in_step(rank), what); },
          [&](Rank rank, int fd, auto text) { io.stream(fd).inject(world.in_step(rank), text); }};
}

Status PmiHost::start_pmix(const HostInfo& host, RankBindings& bindings,
                           std::size_t spare_descriptors) {
  const proto::LaunchPlan& launch = plan_.launch;
  launcher_rpc_.exclude_from_spawns(mpi_settings(host, false));
  pmi::pmix::server::Settings settings{
      .library =
          launch.libpmix().empty() ? getenv_or(pmi::pmix::libpmix_variable) : launch.libpmix(),
      .directory = host.directory,
      .oversubscribed = host.oversubscribed,
      .topology = [&bindings] { return bindings.topology(); },
      .cpus = bindings.cpus(),
      .pinned = host.pinned,
      .policy = static_cast<pmi::ModexPolicy>(launch.options().pmix_data()),
      .spare_descriptors = spare_descriptors};
  for (const proto::LaunchPlan::Program& program : launch.programs())
    settings.programs.push_back(
        {{program.command().begin(), program.command().end()}, program.directory()});
  return pmi::pmix::server::Server::start(
             plan_.world, std::move(settings),
             {loop_, fence_monitor_.fences(), launcher_rpc_, events_,
              std::bind_front(&overlay::OverlayNode::send_message, &reporter_.overlay()),
              std::bind_front(&Reporter::fail_setup, &reporter_),
              std::bind_front(&Reporter::note_if_verbose, &reporter_)})
      .map([&](auto server) { pmix_ = std::move(server); });
}

Fd PmiHost::open_socket(Rank rank) {
  SocketPair pair = make_socket_pair();
  Client& client = clients_[rank];
  client.connection.emplace(pmi::wire::Client{rank, wire_server_, events_,
                                              std::bind_front(&PmiHost::send_reply, this, rank)});
  client.socket.emplace(loop_, std::move(pair.ours));
  client.socket->when_readable([this, rank] { read_requests(rank); });
  return std::move(pair.theirs);
}

void PmiHost::on_rank_exit(Rank rank) {
  if (clients_[rank].socket) read_requests(rank);
  clients_[rank].socket.reset();
  pmix_->on_rank_exit(rank);
}

void PmiHost::on_command(const proto::AgentCommand& command) {
  if (command.has_slow_fence()) fence_monitor_.watch(command.slow_fence());
  if (command.has_status_query()) fence_monitor_.on_status_query(command.status_query());
  if (command.has_world_removed() && pmix_)
    pmix_->forget_world({command.world_removed().first(), command.world_removed().end()});
}

void PmiHost::on_message(HostId from, std::string_view message) {
  if (from == tree::root_address) {
    launcher_rpc_.on_reply(message);
  } else if (pmix_) {
    pmix_->on_message(from, message);
  }
}

std::vector<PendingCollective> PmiHost::pending_collectives() const {
  if (!pmix_) return {};
  std::vector<PendingCollective> pending = pmix_->pending_collectives();
  std::ranges::move(wire_server_.pending_collectives(), std::back_inserter(pending));
  return pending;
}

void PmiHost::read_requests(Rank rank) {
  auto& [socket, connection, unsent] = clients_[rank];
  const ReadResult result = read_some(socket->fd());
  const Status served = connection->receive(result.data);
  if (!served) {
    proto::Failure failure;
    failure.set_unreadable_request(served.error().message);
    reporter_.fail(plan_.world.in_step(rank), std::move(failure));
  }
  if (!served || result.ended) {
    socket.reset();
  } else if (unsent.empty()) {
    socket->when_readable([this, rank] { read_requests(rank); });
  }
}

void PmiHost::send_reply(Rank rank, std::string_view reply) {
  Client& client = clients_[rank];
  answered_.insert(rank);
  if (!client.socket) return;
  client.unsent += reply;
  if (client.unsent.size() == reply.size()) flush(rank);
}

// A rank that does not read its replies has no more requests read until it does.
void PmiHost::flush(Rank rank) {
  Client& client = clients_[rank];
  std::string& unsent = client.unsent;
  unsent.erase(0, write_some(client.socket->fd(), unsent).value_or(unsent.size()));
  if (unsent.empty()) return;
  client.socket->when_writable([this, rank, &client] {
    flush(rank);
    if (client.unsent.empty()) client.socket->when_readable([this, rank] { read_requests(rank); });
  });
}

}  // namespace ramify::agent
