#pragma once

#include <optional>

#include "base/os/signals.h"
#include "launcher/agent/copies.h"
#include "launcher/agent/query_handler.h"
#include "launcher/agent/rank_spawner.h"
#include "launcher/agent/singleton_detector.h"
#include "launcher/agent/usage_monitor.h"
#include "launcher/agent/workload.h"

namespace ramify::agent {

// This host's ranks from start to end. It wires together the classes that spawn, serve and track
// them, and passes the launcher's commands and the ranks' exits to each.
class LocalRanks final : public Workload {
 public:
  // Begins at the loop's next turn, so that the agent's children are under way first.
  LocalRanks(EventLoop& loop, os::Signals& signals, const HostPlan& plan, Reporter& reporter,
             Context context);

  void on_command(const proto::AgentCommand& command) override;
  // Starts no more ranks, and signals those that run.
  void end(int signal) override;
  // A failure has been reported, which the launcher will answer with the command to end.
  void expect_end() override;
  void on_input(const tree::net::CreditedMessage& block) override { io_.on_input(block); }
  void on_copy_block(const tree::net::CreditedMessage& block) override {
    if (copies_) copies_->on_block(block);
  }
  void on_message(HostId from, std::string_view message) override {
    pmi_.on_message(from, message);
  }
  void on_query_result(std::string_view page) override { query_handler_.on_child_result(page); }

 private:
  void reserve_master_port();
  void on_deaths(const proto::AgentCommand::Deaths& deaths);
  void begin();
  Status make_tracker();
  void on_copies_placed(const cache::Placed& placed);
  void start_container(const cache::Placed& placed);
  void on_container(Result<container::Container> started);
  void start_if_ready();
  void on_clean();
  void start_batch();
  bool spawn_batch();
  void on_all_started();
  void on_exit(Rank rank, int wait_status, const rusage& used);
  void on_program_exit(Rank in_step, proto::Failure cause);
  bool is_alone() const;
  bool is_attended(Rank in_step) const;
  void on_all_ended();
  void forward(int signal);

  EventLoop& loop_;
  os::Signals& signals_;
  const HostPlan& plan_;
  Reporter& reporter_;
  const Context context_;
  RankIo io_;
  PmiHost pmi_;
  RankSpawner spawner_;
  Timer next_batch_;
  std::size_t started_ = 0;
  bool awaits_tree_ = plan_.awaits_tree();
  bool awaits_copies_ = !plan_.options().copies().empty();
  bool awaits_container_ = plan_.options().has_container();
  bool may_start_ = true;
  bool has_ended_ = false;
  std::optional<Copies> copies_;
  std::optional<os::WorkerThread> container_starter_;
  Fd master_port_;
  std::optional<proto::Failure> survived_abort_;  // The latest that did not end the step.
  std::optional<ProcessTracker> tracker_;         // Unset until the host has been prepared.
  std::optional<UsageMonitor> usage_monitor_;
  std::optional<SingletonDetector> singleton_detector_;
  Timer mpi_init_timer_;
  QueryHandler query_handler_;
};

}  // namespace ramify::agent
