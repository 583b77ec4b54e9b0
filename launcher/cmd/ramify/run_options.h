#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "launcher/client/messages.pb.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/step_spec.h"

namespace ramify::cmd::native {

struct RunOptions {
  spec::StepSpec request;  // Unless hosts were named, it has this machine.
  bool names_hosts = false;
  bool dry_run = false;
  std::string help;  // If set, it was asked for and is all that there is.

  // For where the scheduler chooses the hosts.
  proto::ResourceRequest terms;
  proto::ResourceRequest node_range;
  proto::Submission submission;  // Without its request.
  std::optional<std::string> config;
  bool serves_file_virtually = false;
  std::optional<std::string> state;
  std::optional<std::string> job;
  bool overlap = false;

  // Applies -N to the request's hosts.
  void count_hosts();
  // Whether some option means nothing without the scheduler.
  bool chooses_nodes() const;
  // Whether some option means nothing without a job of its own in a queue.
  bool queues() const;
  proto::ResourceRequest job_request() const;
};

// The words after "ramify run".
Result<RunOptions> parse_run_options(std::span<const std::string> arguments,
                                     const spec::InvocationContext& caller);

}  // namespace ramify::cmd::native
