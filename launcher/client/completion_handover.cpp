#include "launcher/client/completion_handover.h"

#include <utility>

#include "base/event_loop.h"
#include "launcher/overlay/launch_method.h"
#include "tree/net/tcp.h"

namespace ramify::client {
namespace {

constexpr std::chrono::seconds handover_timeout{3};

// A launch request holds at most 64 KiB, and a rank's message may be of any length.
void shorten_detail(proto::JobResult& result) {
  constexpr std::size_t max_detail = 4096;
  if (result.detail().size() > max_detail) result.mutable_detail()->resize(max_detail);
}

}  // namespace

bool hand_over(proto::Completion completion, const proto::NodeEndpoint& daemon,
               const proto::ControllerEndpoint& cluster) {
  if (completion.has_step_result()) shorten_detail(*completion.mutable_step_result());
  if (completion.has_job_result()) shorten_detail(*completion.mutable_job_result());
  proto::LaunchRequest request;
  request.set_node(daemon.node());
  request.set_job(completion.job());
  request.set_completion(completion.SerializeAsString());

  Fd socket =
      tree::net::begin_connection(daemon.address(), static_cast<std::uint16_t>(daemon.port()));
  if (!socket) return false;
  EventLoop loop;
  FdWatcher connection(loop, std::move(socket));
  Timer timeout(loop);
  bool is_taken = false;
  connection.when_writable([&] {
    if (tree::net::connection_error(connection.fd()) != 0) return loop.stop();
    write_all(connection.fd(), overlay::encode_launch_request(request, cluster.secret()));
    connection.when_readable([&] {
      is_taken = read_some(connection.fd()).data == completion_taken;
      loop.stop();
    });
  });
  timeout.after(handover_timeout, [&] { loop.stop(); });
  loop.run();
  return is_taken;
}

}  // namespace ramify::client
