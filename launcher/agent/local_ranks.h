#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/os/process_attributes.h"
#include "base/os/signals.h"
#include "launcher/agent/fence_monitor.h"
#include "launcher/agent/pmi_socket.h"
#include "launcher/agent/query_handler.h"
#include "launcher/agent/rank_bindings.h"
#include "launcher/agent/rank_environment.h"
#include "launcher/agent/rank_input.h"
#include "launcher/agent/rank_output.h"
#include "launcher/agent/singleton_detector.h"
#include "launcher/agent/step_sandbox.h"
#include "launcher/agent/usage_monitor.h"
#include "launcher/overlay/overlay_node.h"
#include "pmi/pmix/server/server.h"

namespace ramify::agent {

// This host's ranks: it starts them, connects them to the PMI servers and the standard streams, and
// reports how they end. The PMI servers number them in their world, and all else in the step.
class LocalRanks {
 public:
  struct Context {
    HostId host;

    const StepSandbox& sandbox;
    std::size_t children;
    std::function<std::set<pid_t>()> starters;
  };

  // Begins at the loop's next turn, so that the agent's children are under way first.
  LocalRanks(EventLoop& loop, os::Signals& signals, overlay::OverlayNode& overlay, Context context,
             proto::LaunchPlan plan);
  LocalRanks(const LocalRanks&) = delete;
  LocalRanks& operator=(const LocalRanks&) = delete;

  void on_command(const proto::AgentCommand& command);
  // Starts no more of them, and signals those that run.
  void end(int signal);
  // A failure has been reported, to which the launcher will answer with the order to end.
  void expect_end();
  void on_input(const tree::net::CreditedMessage& block) { input_.on_input(block); }
  void on_message(HostId from, std::string_view message);
  void on_query_result(std::string_view page) { query_handler_.on_child_result(page); }

 private:
  RankOutput::Events output_events(tree::net::Stream stream, overlay::SubtreeState end);
  pmi::RankEvents rank_events();
  std::vector<PendingCollective> find_pending();

  void begin();
  void report_setup_failure(const Error& error);
  Status make_tracker();
  Status bind_ranks();
  Status prepare_host();
  Status start_pmix(std::size_t spare_descriptors);
  void start_some();
  void all_started();
  bool start(Rank rank);
  void on_exit(Rank rank, int wait_status, const rusage& used);
  void report_exit(Rank rank, int wait_status, const rusage& used);
  void all_ended();
  void forward(int signal);
  // Before there was any process.
  void give_up();

  EventLoop& loop_;
  os::Signals& signals_;
  overlay::OverlayNode& overlay_;
  Reporter reporter_;
  const Context context_;
  const proto::LaunchPlan plan_;
  const pmi::LocalWorld job_;
  const os::ProcessAttributes attributes_;
  const pmi::RankEvents events_;
  HostInfo host_info_;
  std::optional<RankBindings> bindings_;

  FenceMonitor fence_monitor_;
  pmi::LauncherRpc launcher_rpc_;
  pmi::wire::Server pmi_;
  std::unique_ptr<pmi::pmix::server::Server> pmix_;
  std::deque<PmiSocket> pmi_sockets_;  // By local rank.
  Fd null_ = open_null();
  RankInput input_;
  RankOutput output_;
  RankOutput errors_;

  Timer next_start_;
  std::optional<ProcessTracker> tracker_;
  std::optional<UsageMonitor> usage_monitor_;
  std::optional<SingletonDetector> singleton_detector_;  // Until some rank calls.
  Timer mpi_init_timer_;
  QueryHandler query_handler_;
  bool given_up_ = false;
  bool has_survivors_ = false;
};

}  // namespace ramify::agent
