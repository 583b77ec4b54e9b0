#pragma once

// The one description of a job or a step. A front end fills in a JobSpec, and everything below it
// takes that as const, without knowing which command was typed.

#include <fmt/format.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/duration.h"
#include "base/layout.h"
#include "base/step_result.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/job.pb.h"
#include "launcher/spec/label.h"

namespace ramify::spec {

struct Placement;

// What the job needs of its hosts, and where to look for them. A provider sees only this part.
struct Resources {
  // If it states no size, a step takes all of its job.
  proto::ResourceRequest request;
  // For where a job is created. That job is sized by `request`, unless it has a request of its own.
  proto::Submission submission;
  // Runs the scheduler to fit the ranks to CPUs, as Slurm does, rather than only counting slots.
  bool counts_cpus = false;
  std::uint32_t spares = 0;  // Hosts that get no ranks, beyond those that `request` asks for.
  // These counts in `request` only repeat the job's. They give way to spares and to lost nodes.
  bool inherits_nodes = false;
  bool inherits_ranks = false;

  std::vector<Node> hosts;     // From a host list or a hostfile.
  bool virtual_hosts = false;  // This machine plays `hosts`, or else the configuration's nodes.
  std::optional<std::string> config_file;
  std::optional<std::string> state_directory;
  std::optional<std::string> job_id;  // Unset: the caller's job. Empty: outside any job.

  std::string step_name;
  bool overlaps = false;  // It shares CPUs with the job's other steps.
  bool dry_run = false;
  bool is_quiet = false;                 // It does not say what it waits for.
  std::optional<Duration> busy_timeout;  // How long to wait for hosts that are busy.
  int status_if_busy = status::own_failure;
};

// How ranks are dealt to hosts, and in what order they are numbered.
struct Distribution {
  enum class Method {
    fill,      // Each host's free slots are filled before the next host's.
    spread,    // The hosts take one rank each in turn.
    planes,    // The hosts take `block_size` ranks each in turn, as far as their CPUs allow.
    cycle,     // The entries of `hosts` take their slots in turn, again and again.
    sequence,  // Like `cycle`, but the ranks are numbered as they are dealt.
  };
  struct Entry {
    std::string host;
    std::uint32_t slots = 1;
  };

  Method method = Method::fill;
  // The hosts take turns in the numbering, with this many ranks at a time. 1 is a cyclic layout.
  std::uint32_t block_size = max_ranks;

  // Which of the allocation's nodes it uses. By default those are all, with their own slots.
  std::vector<Entry> hosts;                // A host may have several entries.
  bool has_own_slots = false;              // Earlier programs have used none of those entries.
  bool prefers_free_slots = false;         // That holds only if they have left too few.
  std::optional<std::uint32_t> component;  // The nodes of this component of a heterogeneous job.
  std::uint32_t exclusive_nodes = 0;  // This many that no other program uses, `hosts` among them.
};

// One of the programs of a step. MPI calls it an application context.
struct Program {
  std::vector<std::string> command;
  std::optional<std::uint32_t> ranks;  // By default, one for each free slot.
  std::vector<std::string> variables;  // NAME=VALUE. A later one wins.
  std::optional<std::string> directory;
  // Either every program has its own, or all are placed together by that of the tasks.
  std::optional<Distribution> distribution;
  proto::ProgramOptions options;
};

// What runs.
struct Tasks {
  std::vector<Program> programs;
  Distribution distribution;
  std::optional<std::vector<std::string>> environment;  // In place of the caller's.
  // NAME=VALUE, set by options for all programs. A list of GPUs here outranks each node's own.
  std::vector<std::string> variables;
  // Gives the variables that describe where the ranks are, for an attempt on other hosts.
  std::function<std::vector<std::string>(const Placement&)> placement_variables;
  bool prepares_torch = false;
  proto::RankOptions options;  // The launch plan carries these to the agents as they are.
};

// How the ranks' output looks, and where it goes. Ramify's own messages go to standard error.
struct OutputStyle {
  int output_fd = 1;
  int errors_fd = 2;
  std::optional<Label> output_label;
  std::optional<Label> errors_label;
  bool separates_lines = true;  // Adds a newline between one rank's unfinished line and another's.
  bool ends_last_line = false;
};

// How the typed command spells the options that messages advise. One that it lacks is empty.
struct OptionNames {
  std::string_view directory = "--chdir";
  std::string_view variable = "--env";
  std::string_view start_timeout = "--start-timeout";
  std::string_view link_timeout = "--link-timeout";
  std::string_view cgroup = "--cgroup";
  std::string_view copy;
};

// What the launcher writes.
struct Io {
  OutputStyle style;
  bool verbose = false;
  bool summary = false;
  std::optional<std::string> events_path;
  // These three need RankOptions::reports_processes.
  bool lists_processes = false;  // As they start.
  bool lists_states_on_timeout = false;
  bool lists_exits = false;  // When the step has ended.
  OptionNames option_names;
};

// What follows the exits that RankOptions tolerates. The worst of them gives the step its status,
// and a signal is worse than any code.
struct ExitPolicy {
  bool others_run_on = false;
  // How long the others may run once any rank has exited, even with status 0.
  std::optional<Duration> after_first_exit;
  // Ranks that are killed or lost give their status even to a step that survives them.
  bool counts_deaths = false;
};

inline constexpr std::uint32_t max_restarts = 1'000'000;

// When a step that has failed starts again.
struct RestartPolicy {
  std::uint32_t restarts = 0;
  std::set<int> final_statuses;  // A rank that exits with one of these ends the step for good.
};

// The command's exit statuses for the endings that no rank caused.
struct ExitStatuses {
  int own_failure = status::own_failure;
  int timed_out = status::timed_out;
  int terminated = status::killed_by(SIGTERM);  // The launcher itself got SIGTERM.
  bool failed_exec_gives_errno = false;
};

enum class Transport { tcp, pipe, ofi };

// How the step is started, and when it ends.
struct Policy {
  ExitPolicy exit;
  ExitStatuses statuses;
  // With braces or no initializer, GCC 12 warns that its set may be used uninitialized.
  RestartPolicy restart = RestartPolicy();
  std::optional<Duration> timeout;  // For all attempts together.
  std::optional<Duration> hang_timeout;
  bool stacks_on_timeout = false;
  Duration grace = default_grace;
  // The launcher passes these on to the ranks, and is not ended by them.
  std::set<int> forwarded_signals{SIGUSR1, SIGUSR2};

  std::uint32_t fanout = 16;
  std::optional<Transport> transport;  // If unset, RAMIFY_TRANSPORT decides.
  Duration start_timeout = std::chrono::seconds(20);
  std::optional<Duration> link_timeout;  // By default, the allocation's.
};

struct JobSpec {
  Resources resources;
  Tasks tasks;
  Io io;
  Policy policy;
};

}  // namespace ramify::spec
