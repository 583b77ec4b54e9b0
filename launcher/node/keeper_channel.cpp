#include "launcher/node/keeper_channel.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "base/os/descriptor_passing.h"
#include "base/size.h"

namespace ramify::node {
namespace {

// A packet is one of these bytes, and then the message if it is inline. A larger message would not
// fit in the socket's buffer. It is in a memory file, which is the packet's last descriptor.
enum Placement : char { is_inline, is_in_file };
constexpr std::size_t max_packet_size = 32 * kibibyte;

}  // namespace

SocketPair make_channel() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()),
          "cannot make a socket");
  return {Fd(ends[0]), Fd(ends[1])};
}

Status send_on_channel(int channel, const google::protobuf::MessageLite& message,
                       const Fd& attached) try {
  std::string bytes(1, is_inline);
  message.AppendToString(&bytes);
  std::vector<int> descriptors;
  if (attached) descriptors.push_back(attached.get());
  Fd file;
  if (bytes.size() > max_packet_size) {
    file = make_memory_file(std::string_view(bytes).substr(1));
    descriptors.push_back(file.get());
    bytes.assign(1, is_in_file);
  }
  if (os::send_with_descriptors(channel, bytes, descriptors) < 0) return fail("{}", errno_text());
  return {};
} catch (const std::system_error& error) {
  return fail("it {}", error.what());
}

Receipt receive_from_channel(int channel, google::protobuf::MessageLite& message) {
  std::array<char, max_packet_size> buffer;
  os::ReceivedPacket packet{};
  auto& [size, descriptors, has_lost_descriptors] = packet;
  // A peer that has closed its end with a packet unread causes this error, once and out of turn.
  do {
    packet = os::receive_with_descriptors(channel, buffer);
  } while (size < 0 && errno == ECONNRESET);
  if (size <= 0) return {size < 0 && errno == EAGAIN ? Receipt::nothing_yet : Receipt::closed};

  std::string bytes(buffer.data() + 1, size - 1);
  if (has_lost_descriptors) return {Receipt::closed};
  if (buffer[0] == is_in_file) {
    bytes = read_memory_file(descriptors.back());
    descriptors.pop_back();
  }
  if (!deserialize(bytes, message)) return {Receipt::closed};
  return {Receipt::message, descriptors.empty() ? Fd() : std::move(descriptors.front())};
}

std::optional<Fd> await_command(proto::KeeperCommand& command) {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  prctl(PR_SET_NAME, "ramify-idle");
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, nullptr, &blocked);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGQUIT}) sigdelset(&blocked, signal);
  pollfd channel{.fd = STDIN_FILENO, .events = POLLIN};
  while (ppoll(&channel, 1, nullptr, &blocked) < 0 && errno == EINTR) continue;
  prctl(PR_SET_NAME, name.data());

  Receipt receipt = receive_from_channel(STDIN_FILENO, command);
  // A notice may have been on its way as the last step ended. The daemon sends nothing after it.
  if (receipt.kind != Receipt::message || command.has_end_notice()) return std::nullopt;
  return std::move(receipt.attached);
}

bool report_step_end(proto::StepEnd end) {
  proto::KeeperReport report;
  *report.mutable_end() = std::move(end);
  return send_on_channel(STDIN_FILENO, report) && report.end().takes_another();
}

void set_step_cgroup(proto::KeeperCommand& command, const std::optional<cgroup::Cgroup>& cgroup) {
  if (!cgroup) return;
  command.set_cgroup(cgroup->path());
  command.set_cgroup_is_v1(cgroup->is_v1());
}

std::optional<cgroup::Cgroup> step_cgroup_of(const proto::KeeperCommand& command) {
  if (command.cgroup().empty()) return std::nullopt;
  return cgroup::Cgroup(command.cgroup(), command.cgroup_is_v1());
}

}  // namespace ramify::node
