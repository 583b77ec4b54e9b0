#include "pmi/pmix/server/direct_modex.h"

#include <utility>

#include "pmi/messages.pb.h"
#include "pmi/pmix/server/modex.h"

namespace ramify::pmi::pmix::server {
namespace {

constexpr Duration default_timeout{2000};  // As long as libpmix waits for a local rank's key.
constexpr Duration poll_interval{20};

}  // namespace

DirectModex::DirectModex(EventLoop& loop, RequestData request_data, SendMessage send_message)
    : loop_(loop), request_data_(std::move(request_data)), send_message_(std::move(send_message)) {}

void DirectModex::fetch(const World& world, Rank owner, const std::string& key,
                        std::optional<Duration> timeout, OnData reply) {
  const HostId host = world.in_step(world.layout.host_of(owner));
  if (gone_.contains(host)) return reply(PMIX_ERR_NOT_FOUND, {});
  proto::DirectModexMessage message;
  message.set_id(next_id_++);
  proto::DirectModexMessage::Request& request = *message.mutable_request();
  request.set_rank(number(owner));
  request.set_key(key);
  request.set_timeout_ms(static_cast<std::uint32_t>(timeout.value_or(default_timeout).count()));
  fetches_.emplace(RequestId{host, message.id()}, std::move(reply));
  send_message_(host, std::move(message));
}

void DirectModex::on_message(HostId from, const proto::DirectModexMessage& message) {
  if (message.has_request()) {
    const RequestId id{from, message.id()};
    const proto::DirectModexMessage::Request& request = message.request();
    peer_requests_.emplace(
        id, PeerRequest{Rank{request.rank()}, request.key(),
                        Clock::now() + Duration(request.timeout_ms()), Timer(loop_)});
    poll_library(id);
  } else if (const auto waiting = fetches_.extract({from, message.id()})) {
    waiting.mapped()(message.reply().status(), Bytes(message.reply().data()));
  }
}

void DirectModex::on_rank_exit(Rank rank) {
  exited_.insert(rank);
  for (const auto& [id, request] : peer_requests_) {
    if (request.owner == rank) poll_library(id);
  }
}

void DirectModex::fail_requests_to(Range hosts) {
  gone_.insert(hosts);
  const auto first = fetches_.lower_bound({HostId{hosts.first}, 0});
  const auto end = fetches_.lower_bound({HostId{hosts.end}, 0});
  for (auto fetch = first; fetch != end; ++fetch) fetch->second(PMIX_ERR_NOT_FOUND, {});
  fetches_.erase(first, end);
}

void DirectModex::poll_library(RequestId id) {
  const Rank owner = peer_requests_.at(id).owner;
  const bool is_final = exited_.contains(owner);
  request_data_(owner, [this, id, is_final](int status, const Bytes& data) {
    const auto open = peer_requests_.find(id);
    if (open == peer_requests_.end()) return;
    PeerRequest& request = open->second;
    // A false match only ends the wait early.
    if (is_final || may_have_key(data.view(), request.key) || Clock::now() >= request.wait_until) {
      answer(id, status, data.view());
    } else {
      request.next_poll.after(poll_interval, [this, id] { poll_library(id); });
    }
  });
  // libpmix answers requests in order, and one for the wildcard rank at once. If the exited rank's
  // request is still open after that, the rank never committed.
  if (is_final) {
    request_data_(Rank{PMIX_RANK_WILDCARD},
                  [this, id](int, const Bytes&) { answer(id, PMIX_ERR_NOT_FOUND, {}); });
  }
}

void DirectModex::answer(RequestId id, int status, std::string_view data) {
  if (peer_requests_.erase(id) == 0) return;
  proto::DirectModexMessage message;
  message.set_id(id.number);
  message.mutable_reply()->set_status(status);
  message.mutable_reply()->set_data(data.data(), data.size());
  send_message_(id.host, std::move(message));
}

}  // namespace ramify::pmi::pmix::server
