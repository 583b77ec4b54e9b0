#pragma once

#include <sys/types.h>

#include <vector>

#include "launcher/stacks/python_frames.h"

// Finds and runs py-spy, for the tracer.
namespace ramify::stacks {

bool runs_python(pid_t pid);

// Empty unless the process runs Python, and py-spy is installed and can read it.
std::vector<PythonThread> read_python_threads(pid_t pid);

}  // namespace ramify::stacks
