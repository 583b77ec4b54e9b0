#pragma once

#include <memory>

#include "base/fd.h"
#include "launcher/process/caller.h"
#include "launcher/site/slurm.h"
#include "launcher/step/messages.pb.h"
#include "launcher/step/request.h"

namespace ramify::site {

// The steps of a site's own Slurm that put a porter on each of their nodes. Agents start through
// those as through node daemons, so Slurm contains them all and no ssh is needed.
class Porters {
 public:
  // With no `patience`, the step may wait for its job's CPUs.
  static Result<std::unique_ptr<Porters>> start(const std::string& srun,
                                                std::span<const SrunCall> calls,
                                                std::optional<Duration> patience,
                                                const Caller& caller);
  Porters(const Porters&) = delete;
  Porters& operator=(const Porters&) = delete;
  ~Porters();

  // The slots are the tasks that Slurm gave each node.
  const std::vector<HostSlots>& hosts() const { return hosts_; }
  const wire::Lease& lease() const { return lease_; }
  std::uint32_t most_gpus_on_a_node() const { return most_gpus_; }

 private:
  // Each component of a heterogeneous step has its own, since one srun gives its standard input to
  // only one of them.
  struct Srun {
    pid_t pid = 0;
    Fd line;  // The porters leave when it closes.
    Fd news;
    std::size_t first_host = 0;
  };

  Porters() = default;

  Status add_srun(const std::vector<std::string>& command, const SrunCall& call);
  Status listen(const Srun& srun, std::optional<Duration> patience);
  bool take_line(const Srun& srun, std::string_view line);

  std::vector<Srun> sruns_;
  std::vector<HostSlots> hosts_;
  wire::Lease lease_;
  std::size_t heard_ = 0;
  std::uint32_t most_gpus_ = 0;
};

}  // namespace ramify::site
