#pragma once

#include "base/fd.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/spec/slurm.h"

namespace ramify::resources {

// The steps of a site's own Slurm that put a Slurm proxy on each of their nodes. Agents start
// through those as through node daemons, so Slurm contains them all and no ssh is needed.
class SlurmBootstrap {
 public:
  SlurmBootstrap();
  SlurmBootstrap(const SlurmBootstrap&) = delete;
  SlurmBootstrap& operator=(const SlurmBootstrap&) = delete;
  ~SlurmBootstrap();

  // Runs srun, and waits for its proxies. With a timeout of 0, the step may wait for its job's
  // CPUs.
  Status add(const std::string& srun, const spec::SrunCall& call, Duration timeout,
             const std::string& executable);

  // The slots are the tasks that Slurm gave each node.
  const std::vector<spec::Node>& hosts() const { return hosts_; }
  const proto::StepCredential& credential() const { return credential_; }

 private:
  // Each component of a heterogeneous step has its own, since one srun gives its standard input to
  // only one of them.
  struct Srun {
    pid_t pid = 0;
    Fd control;  // The proxies exit when it closes.
    Fd output;
    std::size_t first_host = 0;
    std::uint32_t component = 0;
    bool outlives_nodes = false;
    std::size_t proxies = 0;  // Those that have started.
  };

  Status await_proxies(Srun& srun, Duration timeout);
  bool on_line(Srun& srun, std::string_view line);
  static void await_exit(const Srun& srun, TimePoint deadline);

  std::vector<Srun> sruns_;
  std::vector<spec::Node> hosts_;
  proto::StepCredential credential_;
  std::size_t registered_ = 0;
};

}  // namespace ramify::resources
