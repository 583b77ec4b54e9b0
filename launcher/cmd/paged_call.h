#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/client/state_directory.h"

// Calls whose answer may be of any length, and so comes in pages. A reader returns an exit status,
// and any but 0 ends the call with that status.
namespace ramify::cmd {

Result<int> for_each_page(const client::StateDirectory& directory, proto::RpcRequest request,
                          const std::function<int(proto::RpcResponse&)>& read);

// Some of the jobs of a listing, by id and then by run, each with all of its steps.
struct JobBatch {
  std::vector<proto::Listing::Entry> entries;
  std::optional<std::uint32_t> next_job;  // No later batch has a lower id. Unset in the last.
  std::vector<std::string> pruned_jobs;   // They were named, and have been skipped.
};

// Each run comes once, however often its job is named. There is at least one batch.
Result<int> for_each_job_batch(const client::StateDirectory& directory,
                               const proto::JobSelection& selection,
                               const std::function<int(JobBatch)>& read);

}  // namespace ramify::cmd
