#include "launcher/client/connection.h"

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "tree/net/bootstrap.h"
#include "tree/net/tcp.h"

namespace ramify::client {

namespace net = tree::net;

constexpr Duration min_backoff{10};
constexpr Duration max_backoff{250};
constexpr std::uint64_t max_return_delay_ms = 60'000;

Connection::Connection(EventLoop& loop, proto::ControllerEndpoint endpoint,
                       net::MessageLink::StoppedPeer stopped, Duration silence_timeout,
                       Events events)
    : loop_(loop),
      endpoint_(std::move(endpoint)),
      stopped_(stopped),
      silence_timeout_(silence_timeout),
      events_(std::move(events)),
      redial_(loop) {
  redial_.soon([this] { dial(); });
}

void Connection::send(const proto::RpcRequest& request) {
  if (open_ && ticket_.empty()) {
    open_->send(request);
  } else if (open_) {
    proto::RpcRequest first = request;
    first.set_ticket(std::exchange(ticket_, {}));
    open_->send(first);
  } else if (return_delay_) {
    return_delay_ = Duration::zero();
  } else if (is_deferred_ && redial_.pending()) {
    redial_.soon([this] { dial(); });
  }
}

void Connection::dial() {
  const net::BootstrapReply controller{
      static_cast<std::uint16_t>(endpoint_.port()),
      {endpoint_.addresses().begin(), endpoint_.addresses().end()}};
  const auto own = controller.addresses.empty() ? controller.addresses : net::own_addresses();
  for (const std::string& address : net::addresses_to_dial(controller, own)) {
    Fd socket = net::begin_connection(address, controller.port);
    if (!socket) continue;
    const auto attempt = attempts_.emplace(attempts_.end());
    attempt->emplace(
        loop_, std::move(socket), net::to_secret(endpoint_.secret()), net::Credentials::Side::child,
        silence_timeout_,
        net::MessageLink::Events{
            .on_open = [this, attempt] { on_open(attempt); },
            .on_message = [this](std::string_view bytes) -> Status {
              proto::RpcResponse response;
              if (!deserialize(bytes, response)) return fail("it sent an unreadable answer");
              on_response(std::move(response));
              return {};
            },
            .on_close = [this, attempt](const Error& error) { on_close(attempt, error); }});
  }
  if (attempts_.empty())
    retry_later(
        {errno_text(), errno == ECONNREFUSED ? ErrorCode::refused : ErrorCode::unreachable});
}

void Connection::on_open(Attempts::iterator attempt) {
  attempts_.erase(attempts_.begin(), attempt);
  attempts_.erase(std::next(attempt), attempts_.end());
  open_ = &**attempt;
  open_->set_stopped(stopped_);
  is_deferred_ = false;
  backoff_ = {};
  refusal_.reset();
  events_.opened();
}

void Connection::on_response(proto::RpcResponse response) {
  if (response.has_deferral()) {
    is_deferred_ = true;
    ticket_ = response.deferral().ticket();
    return_delay_ = Duration(std::min(response.deferral().delay_ms(), max_return_delay_ms));
    if (open_) std::exchange(open_, nullptr)->close({});
    if (std::exchange(was_deferred_, true)) return;  // Its notice has been printed.
  }
  events_.received(std::move(response));
}

void Connection::on_close(Attempts::iterator attempt, const Error& error) {
  open_ = nullptr;
  attempts_.erase(attempt);
  if (const auto delay = std::exchange(return_delay_, {}))
    return redial_.after(*delay, [this] { dial(); });
  if (error.code == ErrorCode::refused) refusal_ = error;
  if (attempts_.empty()) retry_later(std::exchange(refusal_, {}).value_or(error));
}

void Connection::retry_later(const Error& error) {
  is_deferred_ = false;
  backoff_ = std::clamp(2 * backoff_, min_backoff, max_backoff);
  redial_.after(backoff_, [this] { dial(); });
  events_.failed(error);
}

std::string machine_id() {
  std::error_code absent;
  return read_file("/proc/sys/kernel/random/boot_id").value_or("") +
         read_file("/proc/sys/kernel/hostname").value_or("") +
         std::filesystem::read_symlink("/proc/self/ns/pid", absent).native();
}

}  // namespace ramify::client
