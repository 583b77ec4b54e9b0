#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "base/size.h"
#include "launcher/client/messages.pb.h"

// What a controller checks in a request before it acts on it. Whoever knows the secret may still be
// faulty, or of another version.
namespace ramify::client {

inline constexpr std::size_t max_request_size = 32 * mebibyte;
inline constexpr std::size_t max_script_size = 16 * mebibyte;
inline constexpr std::size_t max_token_size = 64;

// Refuses a command's request that is too large or malformed. The command checks it too, and so
// need not send it.
Status check_request(const proto::RpcRequest& request);

// Brings the results and texts in a completion, or in a daemon's report, within their limits. These
// tell of what has happened, so to refuse them would only lose that.
void normalize_report(proto::RpcRequest& request);
void normalize_result(proto::JobResult& result);
// At most 100 years, which a clock that counts nanoseconds can still add.
std::uint64_t limit_duration(std::uint64_t milliseconds);

}  // namespace ramify::client
