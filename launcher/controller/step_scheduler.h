#pragma once

#include "launcher/client/job_record.h"
#include "launcher/controller/resource_pool.h"

namespace ramify::controller {

// Shares a running job's CPUs and GPUs among its steps. To the scheduler the job is a small cluster
// of its own, whose cores are the job's hardware threads. Its memory is common to all the steps.
class StepScheduler {
 public:
  StepScheduler(const sched::Inventory& cluster, proto::Job& job);
  StepScheduler(const StepScheduler&) = delete;
  StepScheduler& operator=(const StepScheduler&) = delete;

  const proto::JobStep* find(std::string_view token) const;

  // Null if the step must wait for others to end. An error if it could never start.
  Result<const proto::JobStep*> start(const proto::StepRequest& request, Time now);
  void finish(std::string_view token);

  bool has_free_cpus() const { return pool_.free_cpus() > 0; }

 private:
  Result<sched::ResolvedRequest> resolve(sched::Request request) const;
  Result<bool> place(const proto::StepRequest& request, proto::JobStep& step) const;
  Result<bool> place_component(const sched::Request& wanted, bool overlaps,
                               proto::JobStep& step) const;
  void account(const proto::JobStep& step,
               void (ResourcePool::*operation)(NodeId, const proto::ResourceSet&));

  proto::Job& job_;
  sched::Inventory inventory_;  // Its ids are the indexes of the job's parts.
  ResourcePool pool_;
};

}  // namespace ramify::controller
