#include "launcher/controller/client_table.h"

#include <algorithm>

#include "launcher/client/request_check.h"
#include "launcher/controller/bootstrap_planner.h"

namespace ramify::controller {
namespace {

// These are the event loop's, the database's, the log's, and those of a reload or a daemon's start.
constexpr std::size_t own_descriptors = 26;
constexpr std::size_t min_capacity = 4;

constexpr Duration client_tick{250};
// Deferred clients come back at 250 a second, within these bounds.
constexpr Duration delay_per_client{4};
constexpr Duration min_deferral{500}, max_deferral{10'000};
constexpr std::size_t max_tokens_kept = 16;

constexpr std::string_view descriptor_advice = "'ulimit -Hn' (LimitNOFILE for a service)";

// A daemon that is being started takes a descriptor beside that of its link.
std::size_t capacity_for(std::size_t descriptors, std::size_t nodes) {
  const std::size_t reserved = own_descriptors + nodes + std::min(nodes, BootstrapPlanner::fanout);
  return std::max(descriptors - std::min(descriptors, reserved), min_capacity);
}

bool is_lasting(const RpcRequest& request) {
  return request.has_step() || request.has_wait() ||
         (request.has_submit() && !request.submit().job().is_batch());
}

}  // namespace

Status check_descriptors(std::size_t descriptors, std::size_t nodes) {
  if (descriptors >= own_descriptors + nodes) return {};
  return fail(
      "the controller needs a file descriptor for each node and {} more, and may have only {}. "
      "Raise {} to at least {}",
      own_descriptors, descriptors, descriptor_advice, nodes + 1024);
}

ClientTable::ClientTable(std::size_t descriptors, std::size_t nodes, Actions actions)
    : actions_(std::move(actions)),
      nodes_(nodes),
      capacity_(capacity_for(descriptors, nodes)),
      max_lasting_(capacity_ - std::clamp<std::size_t>(capacity_ / 4, 2, max_unauthenticated)),
      notice_(fmt::format("the controller has too few file descriptors for so many commands at "
                          "once, so they take turns. To avoid that, start it with {} above {}",
                          descriptor_advice, descriptors)) {}

void ClientTable::modify(ClientId id, const std::function<void(Client&)>& change) {
  unindex(id);
  change(clients_.at(id));
  index(id);
}

void ClientTable::index(ClientId id) {
  const Client& client = clients_.at(id);
  if (!client.link) {
    away_.emplace(client.due_tick, id);
    tickets_.emplace(client.tokens.back(), id);
    return;
  }
  links_[*client.link] = id;
  switch (client.role) {
    case Role::unauthenticated: unauthenticated_.emplace(client.last_active, id); break;
    case Role::brief: brief_.emplace(client.last_active, id); break;
    case Role::waiting: waiting_.insert(id); break;
    case Role::holding: holding_.insert(id); break;
    case Role::daemon: daemons_.insert(id); break;
  }
}

void ClientTable::unindex(ClientId id) {
  const Client& client = clients_.at(id);
  if (!client.link) {
    away_.erase({client.due_tick, id});
    tickets_.erase({client.tokens.back(), id});
    return;
  }
  links_.erase(*client.link);
  for (ByActivity* some : {&unauthenticated_, &brief_}) some->erase({client.last_active, id});
  for (std::set<ClientId>* some : {&waiting_, &holding_, &daemons_}) some->erase(id);
}

void ClientTable::on_accept(LinkId link, Duration silence) {
  const ClientId id{number(link)};
  clients_[id] = {.link = link, .last_active = now_ - silence};
  index(id);
}

void ClientTable::on_authenticated(LinkId link) {
  if (!links_.contains(link)) return;
  modify(links_.at(link), [&](Client& client) {
    client.role = Role::brief;
    client.last_active = now_;
  });
}

// A client sends again whatever was under way when its link was closed.
void ClientTable::on_request(LinkId link, RpcRequest request) {
  if (!links_.contains(link)) return;
  ClientId id = links_.at(link);
  if (daemons_.contains(id)) return actions_.on_request(id, link, std::move(request));
  if (clients_.at(id).tokens.empty()) id = resume(id, request.ticket());
  Client& client = clients_.at(id);
  const bool is_repeated = std::ranges::count(client.tokens, request.token()) > 0;
  if (is_repeated && client.due_tick > 0) return;
  if (++client.unanswered > max_unanswered || actions_.buffered(link) > mebibyte) {
    RpcResponse refusal;
    refusal.set_error("this command sends requests without reading the answers to earlier ones");
    actions_.send(link, refusal);
    return drop(id, {refusal.error()});
  }
  modify(id, [&](Client&) {
    client.last_active = now_;
    client.tokens.push_back(request.token().substr(0, client::max_token_size));
    if (client.tokens.size() > max_tokens_kept) client.tokens.pop_front();
    if (request.has_completion()) client.role = Role::brief;
    // Release 0.1.0 sends no token and takes no ticket, so its commands are deferred last.
    if (is_lasting(request) && client.role == Role::brief)
      client.role = request.token().empty() ? Role::holding : Role::waiting;
  });
  actions_.on_request(id, link, std::move(request));
  if (actions_.is_daemon(id)) modify(id, [](Client& daemon) { daemon.role = Role::daemon; });
}

// Gives the new client's link to the one that left with this ticket, if any. Returns the link's
// client.
ClientId ClientTable::resume(ClientId id, const std::string& ticket) {
  const auto found = tickets_.lower_bound({ticket, ClientId{}});
  if (ticket.empty() || found == tickets_.end() || found->first != ticket) return id;
  const ClientId earlier = found->second;
  const LinkId link = *clients_.at(id).link;
  forget(id, {});
  modify(earlier, [&](Client& client) {
    client.link = link;
    client.last_active = now_;
  });
  for (const RpcResponse& response : std::exchange(clients_.at(earlier).undelivered, {}))
    actions_.send(link, response);
  actions_.set_away(earlier, false);
  return earlier;
}

void ClientTable::on_close(LinkId link, const Error& error) {
  if (links_.contains(link)) forget(links_.at(link), error);
}

void ClientTable::send(ClientId id, const RpcResponse& response) {
  if (!clients_.contains(id)) return;
  Client& client = clients_.at(id);
  client.link ? actions_.send(*client.link, response) : client.undelivered.push_back(response);
  if (client.role == Role::daemon) return;
  modify(id, [&](Client&) {
    client.unanswered = 0;
    client.last_active = now_;
    const bool is_last = response.has_error() || response.has_revoked() || response.has_waited();
    if (is_last && client.role == Role::waiting) client.role = Role::brief;
    if (response.has_started() || response.has_grant()) client.role = Role::holding;
  });
}

void ClientTable::disconnect(ClientId id) const {
  if (clients_.contains(id) && clients_.at(id).link) actions_.close(*clients_.at(id).link);
}

// The oldest clients keep their links, since they are the next to be served. Holders come first,
// since only a link shows at once that one has died.
void ClientTable::defer_surplus() {
  while (waiting_.size() + holding_.size() > max_lasting_)
    defer(waiting_.empty() ? *holding_.rbegin() : *waiting_.rbegin());
}

void ClientTable::defer(ClientId id) {
  const Client& client = clients_.at(id);
  const Duration delay = std::clamp(static_cast<Duration::rep>(away_.size()) * delay_per_client,
                                    min_deferral, max_deferral);
  RpcResponse response;
  response.set_notice(notice_);
  response.mutable_deferral()->set_delay_ms(delay.count());
  if (!client.tokens.empty()) response.mutable_deferral()->set_ticket(client.tokens.back());
  actions_.send(*client.link, response);
  if (now_ >= next_log_) {
    next_log_ = now_ + std::chrono::hours(1);
    actions_.log(notice_);
  }
  if (client.tokens.empty()) return drop(id, {});
  actions_.close(*client.link);
  modify(id, [&](Client& leaving) {
    leaving.link.reset();
    leaving.due_tick = ticks_ + 1 + delay / client_tick;
  });
  actions_.set_away(id, true);
}

void ClientTable::drop(ClientId id, const Error& error) {
  actions_.close(*clients_.at(id).link);
  forget(id, error);
}

void ClientTable::forget(ClientId id, const Error& error) {
  unindex(id);
  if (!clients_.extract(id).mapped().tokens.empty()) actions_.on_disconnect(id, error);
}

bool ClientTable::is_full() const {
  return links_.size() - std::min(daemons_.size(), nodes_) >= capacity_ ||
         unauthenticated_.size() >= max_unauthenticated;
}

bool ClientTable::has_undelivered() const {
  constexpr std::uint64_t spare_ticks = 8;
  return std::any_of(
      away_.lower_bound({ticks_ - std::min(ticks_, spare_ticks), ClientId{}}), away_.end(),
      [&](const auto& entry) { return !clients_.at(entry.second).undelivered.empty(); });
}

std::optional<TimePoint> ClientTable::process_timers() {
  if (now_ >= next_tick_) on_tick();
  const std::optional<TimePoint> due = make_room();
  if (clients_.size() == daemons_.size()) return std::nullopt;
  return std::min(next_tick_, due.value_or(next_tick_));
}

// Returns when the next client will have been idle for long enough, if there is still no room.
std::optional<TimePoint> ClientTable::make_room() {
  while (is_full()) {
    const bool brief_goes_first =
        !brief_.empty() && unauthenticated_.size() < max_unauthenticated &&
        (unauthenticated_.empty() || *brief_.begin() < *unauthenticated_.begin());
    const ByActivity& candidates = brief_goes_first ? brief_ : unauthenticated_;
    if (candidates.empty()) break;
    const auto [last_active, id] = *candidates.begin();
    if (now_ < last_active + max_idle_time) return last_active + max_idle_time;
    brief_goes_first ? defer(id) : drop(id, {});
  }
  return std::nullopt;
}

void ClientTable::on_tick() {
  next_tick_ = now_ + client_tick;
  ++ticks_;
  constexpr std::uint64_t patience = return_timeout / client_tick;
  while (!away_.empty() && away_.begin()->first + patience < ticks_)
    forget(away_.begin()->second, {"it did not come back", ErrorCode::timed_out});
  drop_stalled();
}

// A client that was only stopped connects anew when it continues, and asks again.
void ClientTable::drop_stalled() {
  std::size_t total = 0;
  std::vector<ClientId> active;
  std::vector<std::pair<std::size_t, ClientId>> stalled;
  for (auto& [id, client] : clients_) {
    if (!client.link || client.role == Role::daemon) continue;
    const std::size_t size = actions_.buffered(*client.link);
    total += size;
    if (std::exchange(client.buffered, size) != size) {
      active.push_back(id);
    } else if (size > 0 && client.last_active + max_idle_time <= now_) {
      stalled.emplace_back(size, id);
    }
  }
  for (const ClientId id : active) modify(id, [&](Client& client) { client.last_active = now_; });
  std::ranges::sort(stalled);
  for (; total > max_buffered && !stalled.empty(); stalled.pop_back()) {
    total -= stalled.back().first;
    drop(stalled.back().second, {"it stalled in the middle of a message", ErrorCode::timed_out});
  }
}

}  // namespace ramify::controller
