#include "launcher/controller/client_links.h"

#include <utility>

#include "base/os/process_attributes.h"
#include "launcher/client/request_check.h"
#include "tree/net/tcp.h"

namespace ramify::controller {

using tree::net::MessageLink;

ClientLinks::ClientLinks(EventLoop& loop, Fd listener, const tree::net::Secret& secret,
                         std::size_t nodes, Events events)
    : loop_(loop),
      secret_(secret),
      events_(std::move(events)),
      table_(os::raise_descriptor_limit(), nodes, actions()),
      listener_(loop, std::move(listener), [this](Fd socket) { on_accept(std::move(socket)); }) {}

ClientTable::Actions ClientLinks::actions() {
  const auto send_on = [this](LinkId id, const RpcResponse& response) {
    links_.at(id).send(response.has_verbatim() ? Bytes(response.verbatim()) : serialize(response));
  };
  return {.send = send_on,
          .close = [this](LinkId id) { links_.at(id).close({"the controller closed the link"}); },
          .buffered = [this](LinkId id) { return links_.at(id).buffered(); },
          .on_request = std::bind_front(&ClientLinks::pass_on, this),
          .on_disconnect = events_.on_disconnect,
          .set_away = events_.set_away,
          .is_daemon = events_.is_daemon,
          .log = events_.log};
}

ClientTable& ClientLinks::table() {
  table_.advance_to(Clock::now());
  return table_;
}

void ClientLinks::on_accept(Fd socket) {
  const LinkId id{++links_accepted_};
  const auto on_message = [this, id](std::string_view bytes) {
    RpcRequest request;
    // An unreadable request gets an error. If the link were closed, the client would send it again.
    if (!deserialize(bytes, request)) request.Clear();
    table().on_request(id, std::move(request));
    return Status();
  };
  const auto on_close = [this, id](const Error& error) {
    table().on_close(id, error);
    links_.erase(id);
    update();
  };
  table().on_accept(id, tree::net::initial_silence(socket.get()));
  MessageLink::Events events{[this, id] { table().on_authenticated(id); }, on_message, on_close};
  const auto added = links_.try_emplace(id, loop_, std::move(socket), secret_,
                                        tree::net::Credentials::Side::parent,
                                        MessageLink::short_timeout, std::move(events));
  // The limit leaves room to refuse a request in words, and for the registration of a busy daemon.
  added.first->second.limit_messages(2 * client::max_request_size);
  update();
}

void ClientLinks::pass_on(ClientId client, LinkId id, RpcRequest request) {
  NodeManager::Route route;
  if (request.has_registration()) {
    MessageLink& link = links_.at(id);
    link.set_stopped(MessageLink::StoppedPeer::is_lost);
    route = {tree::net::peer_address(link.socket()), tree::net::local_address(link.socket())};
  }
  events_.on_request(client, std::move(request), route);
}

void ClientLinks::after_cycle() {
  table().defer_surplus();
  update();
}

void ClientLinks::update() {
  const std::optional<TimePoint> due = table().process_timers();
  listener_.set_paused(table_.is_full());
  if (on_delivered_ && !table_.has_undelivered()) std::exchange(on_delivered_, nullptr)();
  if (!due || (next_update_.pending() && update_due_ <= due)) return;
  update_due_ = due;
  next_update_.at(*due, [this] { update(); });
}

}  // namespace ramify::controller
