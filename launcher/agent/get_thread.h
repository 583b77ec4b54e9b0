#pragma once

#include <pthread.h>

#include <array>
#include <functional>
#include <string_view>

#include "pmi/wire/plain_get.h"

namespace ramify::agent {

// A thread that answers the gets on one rank's socket, at two system calls each, until the rank
// sends anything else. It allocates nothing, since malloc would reserve 64 MB for each such thread.
class GetThread {
 public:
  // `on_end` runs on the thread. The socket must be blocking, and outlive this object.
  GetThread(int socket, const pmi::wire::Server& server, std::function<void()> on_end);
  GetThread(const GetThread&) = delete;
  GetThread& operator=(const GetThread&) = delete;
  ~GetThread() { join(); }

  // False if the system has refused another thread.
  bool has_started() const { return is_joinable_; }
  // Waits for the end, which shutting the socket down brings about. Returns what was left
  // unanswered.
  std::string_view join();

 private:
  void serve();

  int socket_;
  const pmi::wire::Server& server_;
  std::function<void()> on_end_;
  std::array<char, 512> request_{};
  std::string_view unanswered_;
  pthread_t thread_{};
  bool is_joinable_ = false;
};

}  // namespace ramify::agent
