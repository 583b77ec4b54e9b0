#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "launcher/agent/environment.h"
#include "launcher/agent/lookout.h"
#include "launcher/agent/meter.h"
#include "launcher/agent/pmi_socket.h"
#include "launcher/agent/premises.h"
#include "launcher/agent/rank_input.h"
#include "launcher/agent/rank_output.h"
#include "launcher/agent/seating.h"
#include "launcher/agent/solo_watch.h"
#include "launcher/inspect/examiner.h"
#include "launcher/process/heritage.h"
#include "launcher/process/signals.h"
#include "launcher/step/branch.h"
#include "pmi/pmix_server.h"

namespace ramify {

// This host's ranks: it starts them, connects them to the PMI servers and the standard streams, and
// reports how they end. The PMI servers number them in their world, and all else in the step.
class Ranks {
 public:
  struct Site {
    HostId host;

    const Premises& premises;
    std::size_t children;
    std::function<std::set<pid_t>()> starters;
  };

  // Begins at the loop's next turn, so that the agent's children are under way first.
  Ranks(EventLoop& loop, Signals& signals, Branch& branch, Site site, wire::Plan plan);
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;

  void obey(const wire::Order& order);
  // Starts no more of them, and signals those that run.
  void end(int signal);
  // A failure has been reported, to which the launcher will answer with the order to end.
  void expect_end();
  void take_input(const tree::Parcel& block) { input_.take(block); }
  void take_letter(HostId from, std::string_view letter);
  void take_findings(std::string_view page) { examiner_.take(page); }

 private:
  RankOutput::Events output_events(tree::Stream stream, Milestone end);
  pmi::RankEvents rank_events();
  std::vector<Gathering> find_gatherings();

  void begin();
  void report_unfit(const Error& error);
  Status take_custody();
  Status arrange_seats();
  Status prepare_host();
  Status start_pmix(std::size_t spare_descriptors);
  void start_some();
  void all_started();
  bool start(Rank rank);
  void exited(Rank rank, int wait_status, const rusage& used);
  void report_exit(Rank rank, int wait_status, const rusage& used);
  void all_ended();
  void forward(int signal);
  // Before there was any process.
  void give_up();

  EventLoop& loop_;
  Signals& signals_;
  Branch& branch_;
  Reporter reporter_;
  const Site site_;
  const wire::Plan plan_;
  const pmi::Job job_;
  const Heritage heritage_;
  const pmi::RankEvents events_;
  HostFacts facts_;
  std::optional<Seating> seating_;

  Lookout lookout_;
  pmi::Errands errands_;
  pmi::Service pmi_;
  std::unique_ptr<pmi::PmixServer> pmix_;
  std::deque<PmiSocket> pmi_sockets_;  // By local rank.
  Fd null_ = open_null();
  RankInput input_;
  RankOutput output_;
  RankOutput errors_;

  Timer next_start_;
  std::optional<Custody> custody_;
  std::optional<Meter> meter_;
  std::optional<SoloWatch> solo_watch_;  // Until some rank calls.
  Timer parent_patience_;
  inspect::Examiner examiner_;
  bool given_up_ = false;
  bool has_survivors_ = false;
};

}  // namespace ramify
