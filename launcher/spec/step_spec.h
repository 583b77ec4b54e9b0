#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/layout.h"
#include "base/step_result.h"
#include "cgroup/affinity/messages.pb.h"
#include "cgroup/process_set.h"
#include "launcher/spec/label.h"
#include "launcher/spec/remote_shell.h"
#include "pmi/modex_policy.h"

namespace ramify::proto {
class StepCredential;
}

namespace ramify::spec {

inline constexpr std::uint32_t max_virtual_hosts = 1024;

struct Node {
  std::string name;
  std::optional<std::uint32_t> slots;  // Unset: one, or as many as are needed.
  std::string address;                 // For the remote shell, if the name will not do.
  std::uint32_t cpus = 0;              // What a scheduler has given the step there.
  std::uint32_t gpus_per_rank = 0;     // Likewise.

  bool operator==(const Node&) const = default;
};

struct ProgramRequest {
  std::vector<std::string> command;
  std::optional<std::uint32_t> ranks;
  std::vector<std::string> variables;  // NAME=VALUE. A later one wins.
  std::optional<std::string> directory;
  // For a program with hosts of its own, in place of the step's binding. 0 leaves that.
  std::uint32_t cpus_per_rank = 0;
  std::uint32_t gpus_per_rank = 0;
};

// A variable that differs from rank to rank.
struct RankVariable {
  enum class Fact {
    rank,
    size,
    local_rank,
    local_size,
    local_ranks,
    host_number,
    host_name,
    host_cpus,
    pid
  };

  std::string name;
  Fact fact;
};

// How a launcher's output looks, and where it goes. Ramify's own words go to standard error.
struct OutputStyle {
  int output_fd = 1;
  int errors_fd = 2;
  std::optional<Label> output_label;
  std::optional<Label> errors_label;
  bool separates_lines = true;  // Adds a newline between one rank's unfinished line and another's.
  bool ends_last_line = false;
};

// What follows when a rank that is not within MPI fails.
struct ExitPolicy {
  bool others_run_on = false;
  bool worst_status_counts = false;  // Rather than the first. A signal outranks any code.
  std::optional<Duration>
      after_first_exit;  // How long the others may then run, even if it did well.
};

// The command's status for the endings that are no rank's.
struct ExitStatuses {
  int own_failure = status::own_failure;
  int timed_out = status::timed_out;
  int terminated = status::killed_by(SIGTERM);  // The launcher itself.
  bool failed_exec_gives_errno = false;
};

// What the user asked for. Every front end fills in one of these, and nothing below knows which.
struct StepSpec {
  enum class Order { block, cyclic };
  enum class Input { one_rank, all_ranks, no_rank };
  enum class Transport { tcp, pipe, ofi };

  std::vector<ProgramRequest> programs;
  std::optional<std::vector<std::string>> environment;  // In place of the caller's.
  std::vector<RankVariable> rank_variables;
  bool searches_directory = false;  // For the program, after PATH.
  bool prepares_torch = false;
  bool withholds_pmi = false;

  std::vector<Node> hosts;  // Each named once.
  bool hosts_are_virtual = false;
  // Where spawned ranks may run, those of the step itself included. If empty, `hosts`.
  std::vector<Node> universe;
  std::shared_ptr<const proto::StepCredential>
      credential;  // If set, agents start through node daemons.
  std::shared_ptr<const proto::StepCredential>
      universe_credential;  // Its doors are by host of the universe.
  RemoteShell remote_shell;
  bool nodes_have_own_gpu_lists = false;  // As a resource manager has set them.
  std::optional<std::uint32_t> host_count;
  std::optional<std::uint32_t> ranks_per_host;
  Order order = Order::block;
  bool oversubscribe = false;
  std::vector<Layout::Block> blocks;  // If any, they alone say where the ranks go.
  proto::Binding binding;

  Input input = Input::one_rank;
  Rank input_rank{};
  OutputStyle style;
  ExitPolicy exit_policy;
  ExitStatuses statuses;
  bool verbose = false;
  std::optional<Duration> timeout;
  bool stacks_on_timeout = false;
  Duration grace = default_grace;
  bool summary = false;
  std::optional<std::string> events_path;

  cgroup::Backend cgroup = cgroup::Backend::automatic;
  std::uint64_t memory_limit = 0;  // Bytes on each host, or 0 for no limit.

  std::uint32_t fanout = 16;
  // These two are left to variables if no option sets them.
  std::optional<Transport> transport;
  std::optional<pmi::ModexPolicy> pmix_data;
  Duration start_timeout = std::chrono::seconds(20);
  Duration link_timeout = std::chrono::seconds(20);

  const std::vector<Node>& hosts_for_spawns() const { return universe.empty() ? hosts : universe; }

  bool needs_controllers() const {
    return cgroup != cgroup::Backend::none && (memory_limit > 0 || binding.ByteSizeLong() > 0);
  }
};

}  // namespace ramify::spec
