#pragma once

#include <map>
#include <optional>

#include "launcher/controller/resource_pool.h"
#include "launcher/spec/spares.h"

namespace ramify::controller {

using RunningSteps = std::map<std::uint32_t, JobStep>;  // By number.

// Shares a running job's CPUs and GPUs among its steps. To the scheduler the job is a small cluster
// of its own, whose cores are the job's hardware threads. Its memory is common to all the steps.
class StepScheduler {
 public:
  StepScheduler(const Inventory& cluster, const proto::Job& job, const RunningSteps& steps);
  StepScheduler(const StepScheduler&) = delete;
  StepScheduler& operator=(const StepScheduler&) = delete;

  // Returns nothing if the step must wait for others to end, and an error if it could never start.
  Result<std::optional<JobStep>> place(const proto::StepRequest& request) const;
  void take(const JobStep& step) { account(step, &ResourcePool::take); }
  void release(const JobStep& step) { account(step, &ResourcePool::release); }
  // Adds free CPUs of one node until the step has `cpus` there. Returns all that it may use there.
  ResourceSet grow(JobStep& step, const std::string& node_name, std::uint32_t cpus);

  bool has_free_cpus() const { return pool_.free_cpus() > 0; }

 private:
  Result<ResolvedRequest> resolve(sched::Request request, spec::SpareTerms terms) const;
  Result<bool> place_component(const sched::Request& wanted, spec::SpareTerms terms,
                               JobStep& step) const;
  bool is_idle() const { return pool_.free_cpus() == all_cpus_; }
  void account(const JobStep& step, void (ResourcePool::*operation)(NodeId, const ResourceSet&));

  const proto::Job& job_;
  Inventory inventory_;  // Its ids are the indexes of the job's nodes.
  ResourcePool pool_;
  std::size_t all_cpus_ = 0;
};

}  // namespace ramify::controller
