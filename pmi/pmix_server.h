#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/collective.h"
#include "base/event_loop.h"
#include "pmi/errands.h"
#include "pmi/pmix_job.h"
#include "pmi/pmix_release.h"

namespace ramify::pmi {

// Hosts OpenPMIx's server library, which does the talking to PMIx clients on threads of its own.
// Everything here runs on the event loop. libpmix is global, so a process has one of these, and
// must end without destroying it: shutting libpmix down would only cost time.
class PmixServer {
 public:
  struct Surroundings {
    EventLoop& loop;
    Collective& collective;
    Errands& errands;
    const RankEvents& events;
    std::function<void(HostId, Bytes)> send_letter;
    std::function<void(const Error&)> failed;  // The ranks cannot be served.
    std::function<void(std::string)> note;     // For -v.
  };

  static Result<std::unique_ptr<PmixServer>> start(const Job& job, PmixSettings settings,
                                                   Surroundings surroundings);
  virtual ~PmixServer() = default;

  // The NAME=VALUE entries by which a rank finds this server.
  virtual std::vector<std::string> environment_for(Rank rank) const = 0;
  virtual void receive_letter(HostId from, std::string_view letter) = 0;
  virtual void rank_started(Rank rank, pid_t pid) = 0;
  virtual void rank_exited(Rank rank) = 0;
  // The agents of a spawned world have been dismissed.
  virtual void forget_world(Range hosts) = 0;
  virtual std::vector<Gathering> gatherings() = 0;
};

}  // namespace ramify::pmi
