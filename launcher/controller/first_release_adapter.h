#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "launcher/controller/node_table.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// Lets the daemons and commands of release 0.1.0 talk to this controller, so that jobs which they
// are running during an upgrade end normally. It does no I/O.
class FirstReleaseAdapter {
 public:
  // Returns the request in today's form, or nothing if it needs no change. An error is for the
  // client, whose command cannot be served.
  std::optional<Result<RpcRequest>> adapt(ClientId client, const RpcRequest& request, Time now);
  // Returns the response in the client's form, or nothing if it needs no change.
  std::optional<RpcResponse> adapt(ClientId client, const RpcResponse& response) const;
  void on_disconnect(ClientId client) { clients_.erase(client); }

 private:
  std::map<ClientId, RpcRequest::KindCase> clients_;  // With the latest request of each.
  std::uint64_t requests_ = 0;
};

// Whether a node of the job has a daemon of that release.
bool runs_on_first_release(const Job& job, const NodeTable& nodes);
// A step needs a launcher and daemons that are all of that release, or all later. Returns the
// response for a launcher that does not fit.
std::optional<RpcResponse> check_launcher(const proto::StepRequest& step, const Job& job,
                                          const NodeTable& nodes);

}  // namespace ramify::controller
