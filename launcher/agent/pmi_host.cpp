#include "launcher/agent/pmi_host.h"

#include <unistd.h>

#include <utility>

#include "base/environment.h"
#include "base/text.h"
#include "launcher/agent/pmi_libraries.h"
#include "pmi/pmix/data_store.h"
#include "tree/net/tcp.h"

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
  const auto variable = plan_.variables_of(plan_.world.local_ranks.front());
  pmi::pmix::server::Settings settings{
      .library =
          launch.libpmix().empty() ? getenv_or(pmi::pmix::libpmix_variable) : launch.libpmix(),
      .data_stores = std::string(variable(pmi::pmix::data_store_variable).value_or("")),
      .directory = host.directory,
      .oversubscribed = host.oversubscribed,
      .topology = [&bindings] { return bindings.topology(); },
      .cpus = bindings.cpus(),
      .pinned = host.pinned,
      .policy = static_cast<pmi::ModexPolicy>(launch.options().pmix_data()),
      .spare_descriptors = spare_descriptors,
      .survives = host.survives,
      .appears_as_root = launch.options().container().remaps_root() && geteuid() != 0};
  for (const proto::LaunchPlan::Program& program : launch.programs())
    settings.programs.push_back({{program.command().begin(), program.command().end()},
                                 program.directory(),
                                 program.options().process_set()});
  return pmi::pmix::server::Server::start(
             plan_.world, std::move(settings),
             {loop_, fence_monitor_.fences(), launcher_rpc_, events_,
              std::bind_front(&overlay::OverlayNode::send_message, &reporter_.overlay()),
              std::bind_front(&Reporter::fail_setup, &reporter_),
              std::bind_front(&Reporter::note_if_verbose, &reporter_)})
      .map([&](auto server) {
        pmix_ = std::move(server);
        for (const auto& deaths : std::exchange(early_deaths_, {})) on_deaths(deaths);
      });
}

Status PmiHost::prepare() {
  for (const Rank rank : plan_.world.local_ranks) {
    const auto is_wanted = wants_pmi_libraries(plan_.variables_of(rank)("RAMIFY_LIBPMI"));
    if (!is_wanted) return fail(is_wanted.error());
  }
  if (!plan_.options().uses_pmi_port()) return {};
  Fd listener = tree::net::listen_on_loopback();
  if (!listener)
    return fail("cannot listen for -pmi-port: {}. It needs a loopback interface", errno_text());
  const auto on_refused = [this](const Error& why) {
    reporter_.warn(std::nullopt, fmt::format("refused a connection to PMI_PORT: {}", why.message));
  };
  port_.emplace(loop_, std::move(listener),
                PmiPort::Events{std::bind_front(&PmiHost::on_port_client, this), on_refused});
  return {};
}

PmiHost::Access PmiHost::admit(Rank rank) {
  Access access{pmix_->environment_for(rank)};
  pmi::wire::Client client{rank, wire_server_, events_,
                           std::bind_front(&PmiHost::send_reply, this, rank)};
  if (!port_) client.attach = std::bind_front(&PmiSockets::attach, &sockets_, rank);
  clients_[rank].connection.emplace(std::move(client));
  if (port_) {
    access.variables.push_back(fmt::format("PMI_PORT={}", port_->address()));
    access.socket = open_null();
    return access;
  }
  SocketPair pair = make_socket_pair();
  sockets_.open(rank, std::move(pair.ours));
  access.socket = std::move(pair.theirs);
  return access;
}

// A rank may run several programs in turn, each with a connection of its own.
Status PmiHost::on_port_client(Fd socket, const pmi::wire::PortHandshake& handshake) {
  const Rank rank{*handshake.id()};
  const auto found = clients_.find(rank);
  if (found == clients_.end() || found->second.has_exited)
    return fail("its PMI_ID, {}, is not that of a rank which runs on this host", number(rank));
  sockets_.drain(rank);  // The previous program may have just died.
  if (sockets_.is_open(rank) && fence_monitor_.is_in_mpi(plan_.world.in_step(rank)))
    return fail("another program of rank {} has yet to call MPI_Finalize", number(rank));

  sockets_.close(rank);
  found->second.connection->restart();
  serve(rank, {handshake.answered()});  // With no socket, the reply is not sent a second time.
  sockets_.open(rank, std::move(socket));
  serve(rank, {handshake.unanswered()});
  return {};
}

void PmiHost::on_rank_exit(Rank rank) {
  clients_[rank].has_exited = true;
  sockets_.drain(rank);
  sockets_.close(rank);
  pmix_->on_rank_exit(rank);
}

void PmiHost::on_command(const proto::AgentCommand& command) {
  if (command.has_slow_fence()) fence_monitor_.watch(command.slow_fence());
  if (command.has_status_query()) fence_monitor_.on_status_query(command.status_query());
  if (command.has_deaths()) on_deaths(command.deaths());
  if (command.has_world_removed() && pmix_)
    pmix_->forget_world({command.world_removed().first(), command.world_removed().end()});
}

// The PMIx server starts with the host's ranks. Until then, the news is kept for it.
void PmiHost::on_deaths(const proto::AgentCommand::Deaths& deaths) {
  if (!pmix_) return early_deaths_.push_back(deaths);
  pmix_->on_hosts_lost(load_ranges<HostId>(deaths.lost_hosts()));
  for (const auto& world : deaths.worlds()) {
    const auto ranks = load_ranges<Rank>(world.ranks());
    pmix_->on_deaths(world.name_space(), ranks);
    if (world.name_space() != plan_.world.name_space) continue;
    fence_monitor_.fences().excuse(plan_.world.in_step(ranks));
    wire_server_.on_deaths(ranks);
  }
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

void PmiHost::serve(Rank rank, const ReadResult& input) {
  pmi::wire::Connection& connection = *clients_[rank].connection;
  if (const Status served = connection.receive(input.data); !served) {
    proto::Failure failure;
    failure.set_unreadable_request(served.error().message);
    reporter_.fail(plan_.world.in_step(rank), std::move(failure));
    sockets_.close(rank);
  }
  if (!port_) {
    if (connection.only_gets() && !clients_[rank].has_exited) sockets_.lend(rank, wire_server_);
  } else if (input.ended) {
    // Only the MPI program holds a connection to the port, whereas a script shares an inherited
    // one.
    events_.on_disconnect(rank);
  }
}

void PmiHost::send_reply(Rank rank, std::string_view reply) {
  answered_.insert(rank);
  sockets_.send(rank, reply);
}

}  // namespace ramify::agent
