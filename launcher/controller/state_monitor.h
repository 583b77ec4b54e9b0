#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "launcher/controller/database.h"
#include "launcher/controller/startup.h"
#include "launcher/controller/state_lock.h"
#include "tree/net/listener.h"

namespace ramify::controller {

// Puts back whatever is removed from the state directory while the controller runs, even the
// database, which the controller still has open. It looks every few seconds, and whenever a command
// misses a file.
class StateMonitor {
 public:
  StateMonitor(EventLoop& loop, const ControllerConfig& config, StateLock& lock, Database& database,
               proto::ControllerEndpoint endpoint);

  void restore();
  // Keeps the id apart from the database, so that one which is lost or older repeats no id.
  void set_next_job(std::uint32_t id);
  // The cluster is down, so this removes the files that say it is up.
  void unpublish();

 private:
  void on_timer();
  Status restore_files();
  Status restore_database();
  void note_database_files();

  const ControllerConfig& config_;
  StateLock& lock_;
  Database& database_;
  proto::ControllerEndpoint endpoint_;
  Timer timer_;
  std::optional<tree::net::Listener> listener_;
  std::map<std::string, ino_t> database_files_;
  std::uint32_t saved_next_job_ = 0;
  std::string last_error_;
  bool is_published_ = true;
};

// What StateMonitor::set_next_job() has kept, or else 1.
std::uint32_t lowest_unused_job_id(const client::StateDirectory& directory);

// Makes the state directory's log this process's standard error, unless it is that already.
void open_log(const client::StateDirectory& directory);
void write_log(const std::string& text);

}  // namespace ramify::controller
