#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "pmi/pmix/server/directives.h"
#include "pmi/world.h"

namespace ramify::pmi::pmix::server {

// PMIx's direct modex: fetches a remote rank's data when no fence has collected it, and answers
// such requests from other hosts.
class DirectModex {
 public:
  // Asks our libpmix for a local rank's data. It holds the request until the rank has committed.
  using RequestData = std::function<void(Rank, OnData)>;
  using SendMessage = std::function<void(HostId, proto::DirectModexMessage)>;

  DirectModex(EventLoop& loop, RequestData request_data, SendMessage send_message);

  void fetch(const World& world, Rank owner, const std::string& key,
             std::optional<Duration> timeout, OnData reply);
  void on_message(HostId from, const proto::DirectModexMessage& message);
  void on_rank_exit(Rank rank);
  // For hosts whose agents have exited. Later requests to them fail too.
  void fail_requests_to(Range hosts);

 private:
  struct RequestId {
    HostId host;
    std::uint64_t number;
    auto operator<=>(const RequestId&) const = default;
  };
  struct PeerRequest {
    Rank owner;
    std::string key;
    TimePoint wait_until;
    Timer next_poll;
  };

  void poll_library(RequestId id);
  void answer(RequestId id, int status, std::string_view data);

  EventLoop& loop_;
  RequestData request_data_;
  SendMessage send_message_;
  std::map<RequestId, OnData> fetches_;  // By the host that was asked.
  std::uint64_t next_id_ = 0;
  std::map<RequestId, PeerRequest> peer_requests_;
  RankSet exited_;
  HostSet gone_;
};

}  // namespace ramify::pmi::pmix::server
