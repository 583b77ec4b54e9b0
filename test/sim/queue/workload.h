#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "test/sim/queue/cluster.h"

namespace ramify::sim::queue {

// A user who submits jobs at random, and cancels, holds, updates and requeues them.
class Workload {
 public:
  static constexpr Duration length = 70s;

  explicit Workload(Cluster& cluster);

  void release(std::uint32_t job);
  bool awaits_answers() const { return unanswered_ > 0; }

 private:
  // A request about a whole submission, or one task of it.
  struct Change {
    SubmissionFacts& submission;
    std::vector<JobFacts*> jobs;
    proto::JobSelection selection;
    RpcRequest request;
    std::string words;
    Task on_done;  // The controller has said that it is done and saved.
  };

  void submit();
  void choose_dependency(SubmissionFacts& facts, proto::Submission& submission);
  SubmissionFacts* choose_submission();
  Change select(SubmissionFacts& submission, bool is_whole);
  void change_a_job(SubmissionFacts* submission);
  void send(Change change);

  void cancel(Change& change);
  void signal(Change& change);
  void hold(Change& change);
  void release(Change& change);
  void requeue(Change& change);
  void update(Change& change);

  Cluster& cluster_;
  World& world_ = cluster_.world;
  Random& random_ = world_.random;
  std::uint64_t enabled_kinds_ = random_.next();
  int requests_ = 0;
  int unanswered_ = 0;
};

}  // namespace ramify::sim::queue
