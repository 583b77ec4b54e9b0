#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launcher/controller/database.h"

struct sqlite3;

namespace ramify::sim::queue {

// Holds the controller's database in memory, across crashes. It reconfigures SQLite for the whole
// process, so the product's Database needs no hook, and there can be only one.
class Disk {
 public:
  Disk();
  ~Disk();
  Disk(const Disk&) = delete;

  // The Database stays open from one seed to the next, since preparing its statements is slow.
  controller::Database& database();
  void close() { database_.reset(); }
  void erase();

  static inline int times_full = 0;  // While it is positive, every transaction fails.
  static inline std::uint64_t commits = 0;
  static inline std::uint64_t failed_commits = 0;

 private:
  void execute(const std::string& sql);

  sqlite3* connection_ = nullptr;  // The data lasts as long as some connection does.
  std::optional<controller::Database> database_;
  std::string erasure_;
};

}  // namespace ramify::sim::queue
