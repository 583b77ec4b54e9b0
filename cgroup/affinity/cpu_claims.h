#pragma once

#include <map>

#include "base/cpu_set.h"
#include "base/error.h"
#include "base/fd.h"

namespace ramify::cgroup::affinity {

// Binds an abstract socket to `name`. Returns no descriptor if another process has that name.
Fd claim_name(std::string_view name);

// Keeps the jobs on a machine off each other's CPUs, whoever runs them. A claim is a name among the
// abstract sockets: one process at most can have it, it needs no file and no permission, and it
// ends with that process, however that ends.
class CpuClaims {
 public:
  CpuClaims() = default;

  // Takes a machine-wide lock, and claims every CPU of `wanted` that is free. The lock is held
  // until keep(), so that two jobs never end up with half of what each needs.
  static Result<CpuClaims> claim_free(const CpuSet& wanted);
  // Releases all other CPUs, and the lock.
  void keep(const CpuSet& cpus);

  // The wanted CPUs that other processes had claimed.
  const CpuSet& refused() const { return refused_; }
  std::size_t descriptors() const { return held_.size(); }

 private:
  Fd lock_;
  std::map<Cpu, Fd> held_;
  CpuSet refused_;
};

}  // namespace ramify::cgroup::affinity
