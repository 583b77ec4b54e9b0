#pragma once

#include <optional>

#include "launcher/cache/cache.h"
#include "launcher/spec/allocation.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"

// The launcher's side of a container. All of this blocks.
namespace ramify::container {

// Keeps an image that came from a registry in the cache.
using HeldImage = std::optional<cache::Entry>;

// Makes the paths in `options` absolute. An image that is no file is fetched, the first time.
Result<HeldImage> locate(proto::Container& options, const spec::InvocationContext& caller);

// Does that for a step, and makes the image one of its copies if a host may need it.
Result<HeldImage> prepare_step(spec::Tasks& tasks, const spec::Allocation& allocation,
                               const spec::InvocationContext& caller);

}  // namespace ramify::container
