#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "launcher/spec/job_spec.h"

// How many hosts a step with spares asks for, and which of those it keeps idle. Nothing here does
// I/O.
namespace ramify::spec {

// Whether the step means to go on after it has lost a host.
inline bool outlives_hosts(const JobSpec& spec) {
  return spec.tasks.options.survives() || spec.policy.restart.restarts > 0;
}

// Refuses spares that could never be used.
Status check_spares(const JobSpec& spec);
// Refuses `available` hosts, unless they are enough for `with_ranks` and for the spares.
Status check_room_for_spares(std::uint32_t with_ranks, std::uint32_t spares, std::size_t available);

// The fields of Resources that with_spares() needs beside the request.
struct SpareTerms {
  std::uint32_t spares = 0;
  bool inherits_nodes = false;
  bool inherits_ranks = false;

  static SpareTerms of(const Resources& wanted) {
    return {wanted.spares, wanted.inherits_nodes, wanted.inherits_ranks};
  }
  // Whether the step has no size of its own, so that the spares come out of its job's.
  bool takes_size_of_job(const proto::ResourceRequest& request) const {
    return inherits_nodes && (inherits_ranks || request.ranks() == 0);
  }
};

// What a scheduler is asked for, so that every node has room for the ranks of any other.
// `job_nodes` is the size of the job in which the step runs, if there is one.
Result<proto::ResourceRequest> with_spares(proto::ResourceRequest request, SpareTerms terms,
                                           std::optional<std::uint32_t> job_nodes);

// Moves the last of the nodes to the spares. One that the request names is taken only if too few
// others are left.
Status set_spares_aside(Allocation& allocation, const Resources& wanted);
// Lets each spare stand in for any of the nodes.
void give_slots_to_spares(Allocation& allocation);

}  // namespace ramify::spec
