#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "base/environment.h"
#include "base/os/process_attributes.h"
#include "base/os/worker_thread.h"
#include "base/random.h"
#include "base/text.h"
#include "launcher/cmd/doctor/fault_isolation.h"
#include "launcher/cmd/doctor/probes/pmi_client.h"
#include "launcher/cmd/doctor/probes/probes.h"
#include "tree/net/listener.h"
#include "tree/net/secure_channel.h"
#include "tree/net/tcp.h"

namespace ramify::cmd::doctor::probes {
namespace {

constexpr std::size_t max_addresses = 16;           // So that an Endpoint fits in a PMI value.
constexpr std::chrono::seconds connect_timeout{5};  // Linux has sent three SYNs by then.
constexpr std::chrono::seconds token_timeout{15};
// This is more than a jumbo frame, and less than the send buffer of a new socket.
constexpr std::size_t padded_token_size = 12'000;

// A host's addresses, and the random token that identifies it. The token is needed because
// hosts may share an address, such as that of Docker's bridge.
struct Endpoint {
  std::string host;
  std::string token;
  std::uint16_t port = 0;
  std::vector<std::string> addresses;

  std::string padded() const { return token + std::string(padded_token_size - token.size(), ' '); }

  std::string text() const {
    return fmt::format("{},{},{},{}", host, token, port, fmt::join(addresses, ","));
  }

  static Endpoint read(std::string_view text) {
    const auto fields = split(text, ',');
    const auto port = parse_number<std::uint16_t>(fields.at(2)).value_or(0);
    return {
        std::string(fields[0]), std::string(fields[1]), port, {fields.begin() + 3, fields.end()}};
  }
};

// Dials all of a host's addresses at once, until one leads to it.
class ConnectionTest {
 public:
  using Ended = std::function<void(const Endpoint&, const Status&)>;

  ConnectionTest(EventLoop& loop, Endpoint endpoint, Ended ended)
      : endpoint_(std::move(endpoint)), ended_(std::move(ended)), deadline_(loop) {
    for (const std::string& address : endpoint_.addresses) {
      Fd socket = tree::net::begin_connection(address, endpoint_.port);
      if (!socket) {
        if (cause_.empty()) cause_ = errno_text();
        continue;
      }
      const auto connection = connections_.emplace(connections_.end(), loop, std::move(socket));
      connection->when_writable([this, connection] { on_connected(connection); });
    }
    give_up_after(connections_.empty() ? Duration::zero() : connect_timeout);
  }

 private:
  using Socket = std::list<FdWatcher>::iterator;

  void on_connected(Socket connection) {
    if (const int error = tree::net::connection_error(connection->fd())) {
      drop(connection, errno_text(error));
      return;
    }
    give_up_after(token_timeout);
    has_connected_ = true;
    read_token(connection, "");
  }

  void read_token(Socket connection, std::string received) {
    connection->when_readable([this, connection, received = std::move(received)] {
      const ReadResult more = read_some(connection->fd());
      const std::string all = received + std::string(more.data);
      if (all == endpoint_.padded()) {
        end({});
      } else if (more.ended || !endpoint_.padded().starts_with(all)) {
        drop(connection, "its address leads elsewhere");
      } else {
        read_token(connection, all);
      }
    });
  }

  void drop(Socket connection, const std::string& cause) {
    if (cause_.empty()) cause_ = cause;
    connections_.erase(connection);
    if (connections_.empty()) end(fail(Error{cause_}));
  }

  void give_up_after(Duration time) {
    deadline_.after_running(time, [this, time] {
      const std::string silence =
          has_connected_ ? "it connects, but large packets are lost, as when the MTUs differ"
                         : "no answer in " + format_duration(time);
      end(fail(Error{connections_.empty() ? cause_ : silence}));
    });
  }

  void end(const Status& result) {
    connections_.clear();
    deadline_.cancel();
    ended_(endpoint_, result);
  }

  Endpoint endpoint_;
  Ended ended_;
  Timer deadline_;
  std::list<FdWatcher> connections_;
  std::string cause_;  // Of the first failure.
  bool has_connected_ = false;
};

Endpoint own_endpoint(std::uint16_t port) {
  Endpoint endpoint{getenv_or("RAMIFY_HOST"), random_hex(8), port, tree::net::own_addresses()};
  if (endpoint.addresses.size() > max_addresses) endpoint.addresses.resize(max_addresses);
  if (endpoint.addresses.empty()) endpoint.addresses.emplace_back("127.0.0.1");
  return endpoint;
}

// Returns how many hosts could not be reached.
Result<std::size_t> connect_to_others(EventLoop& loop, const PmiClient& pmi) {
  std::list<ConnectionTest> tests;
  std::size_t ended = 0;
  std::size_t failed = 0;
  for (std::uint32_t step = 1; step < pmi.size() && step <= max_hosts_dialled; ++step) {
    const std::uint32_t peer = (pmi.rank() + step) % pmi.size();
    const auto text = pmi.value_of(peer);
    if (!text) return fail(text.error());
    tests.emplace_back(
        loop, Endpoint::read(*text), [&, peer](const Endpoint& endpoint, const Status& result) {
          if (++ended == tests.size()) loop.stop();
          if (result) return;
          ++failed;
          const std::string& cause = result.error().message;
          write_all(STDOUT_FILENO, fmt::format("cannot connect to rank {} ({}): {}\n", peer,
                                               endpoint.host, cause));
          write_all(STDERR_FILENO, fmt::format("{}{}={}\n", failed_connection_key, peer, cause));
        });
  }
  if (!tests.empty()) loop.run();
  return failed;
}

// The loop must run during the last barrier, since other hosts may still be connecting.
Status finalize_while_accepting(EventLoop& loop, const PmiClient& pmi) {
  Status finalized;
  os::WorkerThread worker(loop);
  worker.run([&loop, &finalized, pmi]() -> Callback {
    return [&loop, &finalized, result = pmi.finalize()] {
      finalized = result;
      loop.stop();
    };
  });
  loop.run();
  return finalized;
}

}  // namespace

Status probe_network(Words) {
  std::signal(SIGPIPE, SIG_IGN);
  os::raise_descriptor_limit();
  Fd socket = tree::net::listen_on_all_addresses();
  if (!socket) return fail("cannot listen on a TCP port: {}", errno_text());
  const Endpoint own = own_endpoint(tree::net::local_port(socket.get()));
  EventLoop loop;
  const tree::net::Listener listener(loop, std::move(socket),
                                     [&](Fd peer) { write_all(peer.get(), own.padded()); });

  return PmiClient::init().and_then([&](const PmiClient& pmi) -> Status {
    const auto failed =
        pmi.publish(own.text()).and_then([&] { return connect_to_others(loop, pmi); });
    if (!failed) return fail(failed.error());
    const Status finalized = finalize_while_accepting(loop, pmi);
    return *failed > 0 ? fail("cannot reach {}", count_of(*failed, "host")) : finalized;
  });
}

}  // namespace ramify::cmd::doctor::probes
