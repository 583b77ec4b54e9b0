#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>

#include "base/os/worker_thread.h"
#include "launcher/cache/packing.h"
#include "launcher/spec/messages.pb.h"
#include "tree/net/credit.h"

namespace ramify::step {

// Sends the copies that some host of a world lacks, one after another and no faster than the
// slowest host writes them.
class CopySender {
 public:
  struct Actions {
    std::function<void(const tree::net::CreditedMessage&)> send;
    std::function<void(const Error&)> fail;
    std::function<void(std::string line)> show_progress;  // Unset if there is no terminal.
  };

  CopySender(EventLoop& loop, const proto::RankOptions& options,
             std::span<const proto::FileList> files, Actions actions);

  void on_needed(const proto::CopyId& copy) { needed_.emplace(copy.first_host(), copy.index()); }
  // Every host has said what it needs.
  void start();
  void stop();

 private:
  void read_if_wanted();
  void on_read(const Result<std::vector<Bytes>>& blocks);
  void show_progress();

  const proto::RankOptions& options_;
  std::span<const proto::FileList> files_;
  Actions actions_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> needed_;  // By world and index.
  std::set<std::pair<std::uint32_t, std::uint32_t>> unsent_;  // The first is being sent.
  cache::Path source_;                                        // The last that has been opened.
  std::shared_ptr<cache::Packer> packer_;
  std::uint64_t bytes_due_ = 0;
  std::uint64_t bytes_sent_ = 0;  // Those that every link has taken.
  bool is_reading_ = false;
  bool is_stopped_ = false;
  os::WorkerThread worker_;
  Timer next_read_;
  Timer next_progress_;
  tree::net::CreditWindow window_;
};

}  // namespace ramify::step
