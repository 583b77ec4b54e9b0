#pragma once

#include "base/text.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::cmd::mpirun {

int mpirun(Words arguments, const spec::InvocationContext& caller);
int mpiexec(Words arguments, const spec::InvocationContext& caller);

}  // namespace ramify::cmd::mpirun
