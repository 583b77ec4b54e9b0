#include "launcher/cmd/ramify/control_client.h"

#include <poll.h>

#include <map>
#include <set>

#include "base/abstract_socket.h"
#include "base/file.h"
#include "base/os/process_attributes.h"
#include "base/text.h"
#include "cgroup/process_table.h"
#include "launcher/step/control_socket.h"

namespace ramify::cmd::native {
namespace {

constexpr std::chrono::seconds summary_timeout{10};
constexpr std::chrono::minutes response_timeout{2};  // Other queries may come first.
constexpr int poll_interval_ms = 200;

struct Connection {
  Fd socket;
  pid_t launcher;
};

// Any user can bind a name like a launcher's, so the peer's uid is checked.
std::optional<Connection> send_query(const std::string& socket_name,
                                     const proto::InspectQuery& query) {
  Fd socket = open_local_socket();
  if (!socket || !AbstractAddress(socket_name).connect_socket(socket)) return std::nullopt;
  const auto launcher = step::trusted_peer(socket);
  if (!launcher) return std::nullopt;
  const std::string request = query.SerializeAsString();
  send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  shutdown(socket.get(), SHUT_WR);
  return Connection{std::move(socket), *launcher};
}

// Returns no response if the launcher hangs up first.
Result<std::optional<proto::InspectResponse>> read_response(const Connection& connection,
                                                            TimePoint deadline) {
  std::string received;
  for (ReadResult block; !block.ended; received += block.data) {
    pollfd input{.fd = connection.socket.get(), .events = POLLIN};
    if (poll(&input, 1, poll_interval_ms) == 0) {
      const auto launcher = cgroup::ProcessTable().find(connection.launcher);
      if (launcher && launcher->state == 'T') return fail("is stopped. Resume it with 'fg'");
      if (launcher && launcher->state == 't') return fail("is held by a debugger");
      if (Clock::now() >= deadline) return fail("does not answer");
    }
    block = read_some(connection.socket.get());
  }
  proto::InspectResponse response;
  if (!deserialize(received, response) || !response.has_step()) return std::nullopt;
  return response;
}

}  // namespace

Result<std::vector<RunningStep>> find_steps() {
  const auto sockets = read_file("/proc/net/unix");
  if (!sockets) return fail("cannot read /proc/net/unix: {}", sockets.error().message);
  const std::string prefix = '@' + step::control_socket_prefix();
  std::set<std::string> socket_names;
  for (const std::string_view word : words(*sockets)) {
    if (word.starts_with(prefix) && word.size() < sizeof sockaddr_un::sun_path)
      socket_names.emplace(word.substr(1));
  }

  // All queries are sent first, so that a launcher that hangs does not use up the others' time.
  os::raise_descriptor_limit();
  std::map<std::string, Connection> connections;
  for (const std::string& socket_name : socket_names) {
    if (auto connection = send_query(socket_name, {}))
      connections.emplace(socket_name, std::move(*connection));
  }
  std::vector<RunningStep> steps;
  const TimePoint deadline = Clock::now() + summary_timeout;
  for (const auto& [socket_name, connection] : connections) {
    const auto response = read_response(connection, deadline);
    if (response && !*response) continue;
    steps.push_back({socket_name, connection.launcher,
                     response.map([](const auto& whole) { return whole->step(); })});
  }
  std::ranges::sort(steps, {}, &RunningStep::launcher);
  return steps;
}

std::vector<RunningStep> steps_matching(std::vector<RunningStep> steps, std::string_view wanted) {
  const auto by_pid = std::ranges::find(steps, parse_number<pid_t>(wanted), &RunningStep::launcher);
  if (by_pid != steps.end()) return {*by_pid};
  std::erase_if(steps, [&](const RunningStep& any) {
    return !any.step || (wanted != any.step->job() &&
                         wanted != fmt::format("{}.{}", any.step->job(), any.step->step()));
  });
  return steps;
}

Result<proto::InspectResponse> query_step(const RunningStep& step,
                                          const proto::InspectQuery& query) {
  const auto launcher_error = [&](const Error& error) {
    return fail("the launcher, process {}, {}", step.launcher, error.message);
  };
  if (!step.step) return launcher_error(step.step.error());
  const auto connection = send_query(step.socket_name, query);
  auto response =
      connection ? read_response(*connection, Clock::now() + response_timeout) : std::nullopt;
  if (!response) return launcher_error(response.error());
  if (!*response) return launcher_error({"ended before it could answer"});
  return std::move(**response);
}

}  // namespace ramify::cmd::native
