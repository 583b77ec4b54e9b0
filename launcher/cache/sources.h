#pragma once

#include <vector>

#include "launcher/cache/cache.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"

// The launcher's side of a step's copies. All of this blocks.
namespace ramify::cache {

bool has_copies(const spec::JobSpec& job_spec);

// A step whose copies are known in full, with the files of each.
struct PreparedStep {
  spec::JobSpec job_spec;
  std::vector<proto::FileList> files;
};

// Adds the programs, their libraries and the image to the copies, and finds every digest. A program
// that is among the copies is made to run from there.
Result<PreparedStep> prepare_copies(spec::JobSpec job_spec, const spec::InvocationContext& caller);

// The digest of those files. If they are large, it is remembered in the cache until they change.
Result<std::string> remembered_digest(const Path& root, const proto::FileList& list,
                                      const std::optional<Cache>& cache);

}  // namespace ramify::cache
