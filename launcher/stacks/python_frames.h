#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "launcher/stacks/messages.pb.h"

// Reads what py-spy has found, and joins it to a thread's native frames. It does no I/O.
namespace ramify::stacks {

inline constexpr const char* python_module = "Python";  // The module of every Python function.

struct PythonThread {
  pid_t id = 0;                           // 0 if py-spy does not know it.
  std::vector<proto::StackFrame> frames;  // The innermost first.
};

// Whether the file name is that of CPython's program or library.
bool is_python_interpreter(std::string_view module);

// Reads the output of 'py-spy dump --json' for a process. It is empty for anything else.
std::vector<PythonThread> parse_py_spy_dump(std::string_view json, pid_t pid);

// Keeps the native frames that the interpreter has called last, and puts Python's functions in
// place of the rest.
void add_python_frames(proto::Stack& stack, const std::vector<proto::StackFrame>& frames);

}  // namespace ramify::stacks
