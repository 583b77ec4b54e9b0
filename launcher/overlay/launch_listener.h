#pragma once

#include <list>
#include <set>

#include "launcher/spec/messages.pb.h"
#include "tree/net/bootstrap.h"
#include "tree/net/listener.h"
#include "tree/net/secure_channel.h"

namespace ramify::overlay {

// Fails if `seen` shows that the request is a replay.
Status admit(const proto::LaunchRequest& request, std::set<std::uint64_t>& seen);

// How many connections may wait for their requests, in a process with so many descriptors.
std::size_t max_pending_launches(std::size_t descriptors);
// How many jobs a daemon has descriptors for beside those, at two for each: the channels
// to the keepers of its script and of one step. Further steps can do without.
std::uint32_t max_jobs_for(std::size_t descriptors);

// The port on which a node daemon or a Slurm proxy receives launch requests. With one, a member of
// a step's tree asks for an agent on this host.
class LaunchListener {
 public:
  // An error is sent back on the connection.
  using Handler = std::function<Status(const proto::LaunchRequest& request, const Fd& connection)>;

  LaunchListener(EventLoop& loop, Fd listener, const tree::net::Secret& secret, Handler handler);

  std::uint16_t port() const { return listener_.port(); }

 private:
  struct PendingConnection {
    FdWatcher socket;
    Timer timeout;
    TimePoint since;
    std::string received;
  };
  using Connections = std::list<PendingConnection>;

  void accept(Fd socket);
  void make_room();
  void read_request(Connections::iterator client);

  EventLoop& loop_;
  tree::net::Secret secret_;
  Handler handler_;
  tree::net::Listener listener_;
  Connections pending_;
  Timer next_eviction_{loop_};
};

}  // namespace ramify::overlay
