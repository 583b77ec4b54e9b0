#pragma once

#include <map>
#include <string>

#include "launcher/spec/label.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// The process id and the exit of each rank of a step. Agents report them only if the user has asked
// for something that shows them. It does no I/O.
class ProcessTable {
 public:
  explicit ProcessTable(const Worlds& worlds) : worlds_(worlds) {}

  void add(const proto::ProcessReport& process);

  // All but the time.
  spec::LineOrigin origin_of(Rank rank) const;
  // "(rank, host, exe, pid) = (0, n1, a.out, 300)", as Open MPI lists a process.
  std::string describe(Rank rank) const;
  // A line for each rank: "rank 0 on n1, process 300, still runs".
  std::string states() const;
  // "[n1] 0,256 [n2] 0", as Hydra lists the wait statuses.
  std::string wait_statuses() const;

 private:
  const Worlds& worlds_;
  std::map<Rank, proto::ProcessReport> processes_;
};

}  // namespace ramify::step
