#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "base/os/worker_thread.h"
#include "launcher/agent/reporter.h"
#include "launcher/cache/receiver.h"

namespace ramify::agent {

// The settings that the caller's variables give this host's cache.
cache::Settings cache_settings(const HostPlan& plan);

// Brings a step's copies to this host. The files are handled on a thread, so that the agent never
// waits on a file server. A block keeps its credit until it has been written.
class Copies {
 public:
  using OnPlaced = std::function<void(const cache::Placed&)>;

  // A failure is reported to the launcher, and `on_placed` then never runs.
  Copies(EventLoop& loop, const HostPlan& plan, const Reporter& reporter,
         std::filesystem::path step_directory, OnPlaced on_placed);

  void on_block(const tree::net::CreditedMessage& block);
  // The step is over, and `done` runs when its copies are gone.
  void remove(Callback done);

 private:
  enum class State { receiving, idle, removing };

  void on_checked(const Result<std::vector<std::uint32_t>>& missing);
  void continue_work();
  void write_blocks();
  void place();
  void on_failed(const Error& error);
  void run(os::WorkerThread::Work work);

  const HostPlan& plan_;
  const Reporter& reporter_;
  std::filesystem::path step_directory_;
  OnPlaced on_placed_;
  std::shared_ptr<cache::Receiver> receiver_;  // The thread alone uses it while it is busy.
  os::WorkerThread worker_;
  bool is_busy_ = false;
  State state_ = State::receiving;
  std::vector<tree::net::CreditedMessage> waiting_;
  std::vector<tree::net::CreditedMessage> being_written_;
  Callback on_removed_;
};

}  // namespace ramify::agent
