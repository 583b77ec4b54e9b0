#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/duration.h"
#include "base/size.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

enum class LinkId : std::uint64_t {};  // One socket. A client has the number of its first.

// Refuses a limit on open files under which the daemons alone would use them all.
Status check_descriptors(std::size_t descriptors, std::size_t nodes);

// Shares the controller's descriptors and buffers among its clients, so that none can starve the
// rest. It does no I/O and reads no clock: ClientLinks is its shell.
//
// Clients that wait for a job or a step, or hold one, may fill only part of the descriptors. The
// surplus is deferred: it loses its link, and is told when to come back. The Controller still
// counts such a client as connected, and what it sends meanwhile is kept here until the client
// returns.
class ClientTable {
 public:
  static constexpr std::size_t max_unauthenticated = 1024;
  static constexpr std::size_t max_unanswered = 8;            // Requests of one client.
  static constexpr std::size_t max_buffered = 64 * mebibyte;  // Bytes, of all clients together.
  // A client that has done nothing for so long gives way if descriptors or buffers are short.
  static constexpr Duration max_idle_time{1000};
  static constexpr std::chrono::seconds return_timeout{20};

  struct Actions {
    std::function<void(LinkId, const RpcResponse&)> send;
    std::function<void(LinkId)> close;
    // The bytes of responses that have not been sent, and of a request that is still arriving.
    std::function<std::size_t(LinkId)> buffered;

    // These lead to the Controller, and may call send() and disconnect().
    std::function<void(ClientId, LinkId, RpcRequest)> on_request;
    std::function<void(ClientId, const Error&)> on_disconnect;
    std::function<void(ClientId, bool is_away)> set_away;
    std::function<bool(ClientId)> is_daemon;
    std::function<void(const std::string&)> log;
  };

  ClientTable(std::size_t descriptors, std::size_t nodes, Actions actions);

  // The caller sets the time before each of the other calls.
  void advance_to(TimePoint now) { now_ = now; }

  // `silence` is how long the peer has been connected without sending anything.
  void on_accept(LinkId link, Duration silence);
  void on_authenticated(LinkId link);
  void on_request(LinkId link, RpcRequest request);
  void on_close(LinkId link, const Error& error);

  void send(ClientId id, const RpcResponse& response);
  void disconnect(ClientId id) const;

  // Call this after each cycle, when the newest clients have had their chance of an answer.
  void defer_surplus();
  // Returns when it is next due.
  std::optional<TimePoint> process_timers();

  // While this holds, new connections must wait in the kernel's queue.
  bool is_full() const;
  // Whether there are responses for a client that should be back soon.
  bool has_undelivered() const;

 private:
  enum class Role { unauthenticated, brief, waiting, holding, daemon };
  struct Client {
    Role role = Role::unauthenticated;
    std::optional<LinkId> link;  // Unset while it is away.
    TimePoint last_active;
    std::size_t unanswered = 0;
    std::size_t buffered = 0;        // At the last tick.
    std::deque<std::string> tokens;  // Of its latest requests. The last is its ticket.
    std::uint64_t due_tick = 0;      // When it should be back.
    std::vector<RpcResponse> undelivered;
  };
  using ByActivity = std::set<std::pair<TimePoint, ClientId>>;

  void modify(ClientId id, const std::function<void(Client&)>& change);
  void index(ClientId id);
  void unindex(ClientId id);
  ClientId resume(ClientId id, const std::string& ticket);
  void defer(ClientId id);
  void drop(ClientId id, const Error& error);
  void forget(ClientId id, const Error& error);
  std::optional<TimePoint> make_room();
  void on_tick();
  void drop_stalled();

  Actions actions_;
  std::size_t nodes_;
  std::size_t capacity_;     // Of links, beside those of the daemons.
  std::size_t max_lasting_;  // Of those, for the clients that wait or hold.
  std::string notice_;
  TimePoint now_;

  std::map<ClientId, Client> clients_;
  std::map<LinkId, ClientId> links_;
  ByActivity unauthenticated_, brief_;
  std::set<ClientId> waiting_, holding_, daemons_;
  std::set<std::pair<std::uint64_t, ClientId>> away_;  // By due tick.
  std::set<std::pair<std::string, ClientId>> tickets_;

  // Absence is counted in ticks, so that a controller which was stopped gives up no client for it.
  std::uint64_t ticks_ = 0;
  TimePoint next_tick_;
  TimePoint next_log_;
};

}  // namespace ramify::controller
