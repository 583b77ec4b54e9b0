#pragma once

#include "base/text.h"
#include "launcher/client/messages.pb.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::slurm {

// What scontrol is to change, from words such as "requeue 17" or "update JobId=17 Name=x".
Result<proto::RpcRequest> read_update_request(Words operands,
                                              const spec::InvocationContext& caller);

}  // namespace ramify::cmd::slurm
