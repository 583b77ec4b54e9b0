#pragma once

// Compares what the database says with what has really happened.

#include "launcher/controller/database.h"
#include "test/sim/queue/truth.h"

namespace ramify::sim::queue {

class Audit {
 public:
  Audit(World& world, Truth& truth, controller::Database& database);

  // At any time, each recorded ending must be true or marked as uncertain.
  void check_endings();
  // This must hold too once the faults are over and the cluster has come to rest.
  void check_at_rest();
  void print_log();

  // With a record of its own for each task of an array.
  const controller::Jobs& jobs() const { return jobs_; }

 private:
  controller::Jobs ended_runs_of(const proto::Job& job);
  RunFacts* facts_of(const proto::Job& record);
  bool is_true(const proto::Job& record, const RunFacts* run) const;
  void check_runs(const proto::Job& job);
  void count(const proto::Job& record);

  World& world_;
  Truth& truth_;
  controller::Database& database_;
  controller::Jobs jobs_;
};

}  // namespace ramify::sim::queue
