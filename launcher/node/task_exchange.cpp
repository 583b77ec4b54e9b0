#include "launcher/node/task_exchange.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <set>

#include "base/bytes.h"
#include "base/fd.h"
#include "base/text.h"

namespace ramify::node {
namespace {

// The address is abstract, so that no file is left behind. Other users can write to such a socket,
// but can neither foresee its name nor encrypt a message.
sockaddr_un exchange_address(const tree::net::Secret& secret, std::string_view node) {
  const tree::net::Secret key = tree::net::derive_key(secret, fmt::format("tasks on {}", node));
  const std::string name = "ramify-tasks-" + to_hex(tree::net::to_bytes(key));
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

std::string encrypt_changes(const tree::net::Secret& secret, std::uint32_t local_id,
                            const spec::EnvironmentChanges& changes) {
  proto::LaunchPlan::Task task;
  task.mutable_changes()->Add(changes.begin(), changes.end());
  std::string text;
  append_integer(text, local_id);
  return tree::net::encrypt_message(secret, text + task.SerializeAsString());
}

std::vector<spec::EnvironmentChanges> receive_changes(const Fd& socket,
                                                      const tree::net::Secret& secret,
                                                      const SlurmTask& own_task,
                                                      const spec::EnvironmentChanges& own) {
  std::vector<spec::EnvironmentChanges> all(own_task.tasks_on_node, own);
  for (std::set received{own_task.local_id}; received.size() < all.size();) {
    std::array watched{pollfd{.fd = socket.get(), .events = POLLIN},
                       pollfd{.fd = STDIN_FILENO, .events = POLLIN}};
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched[1].revents != 0) return {};
    const auto text = tree::net::decrypt_message(secret, read_some(socket.get()).data);
    if (!text) continue;
    std::string_view rest = *text;
    const auto local_id = take_integer<std::uint32_t>(rest);
    proto::LaunchPlan::Task task;
    if (local_id >= all.size() || !deserialize(rest, task)) continue;
    all[local_id].assign(task.changes().begin(), task.changes().end());
    received.insert(local_id);
  }
  return all;
}

}  // namespace

// A datagram socket can receive as soon as it is bound, so the tasks may come in any order.
Result<std::vector<spec::EnvironmentChanges>> gather_task_changes(
    const tree::net::Secret& secret, const SlurmTask& task, const spec::EnvironmentChanges& own) {
  const sockaddr_un address = exchange_address(secret, task.node);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const Fd exchange(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (bind(exchange.get(), generic, sizeof address) == 0)
    return receive_changes(exchange, secret, task, own);
  if (errno != EADDRINUSE)
    return fail("cannot make a socket for the tasks on {}: {}", task.node, errno_text());
  const std::string message = encrypt_changes(secret, task.local_id, own);
  if (sendto(exchange.get(), message.data(), message.size(), 0, generic, sizeof address) < 0) {
    return fail("task {} on {} cannot pass on the {} bytes of variables that Slurm gave it: {}",
                task.local_id, task.node, message.size(), errno_text());
  }
  return {};
}

}  // namespace ramify::node
