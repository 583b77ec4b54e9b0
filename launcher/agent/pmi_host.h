#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/agent/fence_monitor.h"
#include "launcher/agent/pmi_port.h"
#include "launcher/agent/pmi_sockets.h"
#include "launcher/agent/rank_bindings.h"
#include "launcher/agent/rank_environment.h"
#include "launcher/agent/rank_io.h"
#include "pmi/pmix/server/server.h"
#include "pmi/wire/connection.h"

namespace ramify::agent {

// Runs the PMI-1, PMI-2 and PMIx servers for this host's ranks, and connects them to the tree.
class PmiHost {
 public:
  PmiHost(EventLoop& loop, const HostPlan& plan, Reporter& reporter, RankIo& io,
          FenceMonitor::OnProgramExit on_program_exit);

  Status start_pmix(const HostInfo& host, RankBindings& bindings, std::size_t spare_descriptors);
  pmi::pmix::server::Server& pmix() const { return *pmix_; }
  FenceMonitor& fence_monitor() { return fence_monitor_; }
  bool has_spawned() const { return launcher_rpc_.has_spawned(); }
  // Whether the rank has used PMI-1 or PMI-2.
  bool speaks_pmi(Rank rank) const { return answered_.contains(rank); }

  // Checks RAMIFY_LIBPMI, and opens PMI_PORT if the step uses it.
  Status prepare();
  // How a rank reaches the servers.
  struct Access {
    std::vector<std::string> variables;
    Fd socket;  // The rank's end, for PMI-1 or PMI-2. With PMI_PORT it is /dev/null.
  };
  Access admit(Rank rank);
  // Serves what the rank sent just before it exited, which may be an abort.
  void on_rank_exit(Rank rank);
  void on_command(const proto::AgentCommand& command);
  void on_message(HostId from, std::string_view message);

 private:
  struct Client {
    std::optional<pmi::wire::Connection> connection;
    bool has_exited = false;
  };

  pmi::RankEvents rank_events(RankIo& io);
  std::vector<PendingCollective> pending_collectives() const;
  void on_deaths(const proto::AgentCommand::Deaths& deaths);
  Status on_port_client(Fd socket, const pmi::wire::PortHandshake& handshake);
  void serve(Rank rank, const ReadResult& input);
  void send_reply(Rank rank, std::string_view reply);

  EventLoop& loop_;
  const HostPlan& plan_;
  const Reporter& reporter_;
  const pmi::RankEvents events_;
  FenceMonitor fence_monitor_;
  pmi::LauncherRpc launcher_rpc_;
  pmi::wire::Server wire_server_;
  std::unique_ptr<pmi::pmix::server::Server> pmix_;
  std::vector<proto::AgentCommand::Deaths> early_deaths_;
  std::optional<PmiPort> port_;
  std::map<Rank, Client> clients_;
  RankSet answered_;
  PmiSockets sockets_{loop_, std::bind_front(&PmiHost::serve, this)};
};

}  // namespace ramify::agent
