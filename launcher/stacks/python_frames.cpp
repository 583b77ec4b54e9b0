#include "launcher/stacks/python_frames.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "launcher/stacks/report.h"

namespace ramify::stacks {
namespace {

proto::StackFrame python_frame_of(const nlohmann::json& entry) {
  const auto path = entry.at("filename").get<std::string>();
  proto::StackFrame frame;
  frame.set_function(entry.at("name").get<std::string>());
  frame.set_module(python_module);
  frame.set_file(path.substr(path.rfind('/') + 1));
  frame.set_line(std::max(entry.at("line").get<int>(), 0));
  frame.set_is_python_library(path.find("/lib/python") != npos ||
                              path.find("/lib64/python") != npos || path.starts_with("<frozen"));
  return normalized(std::move(frame));
}

}  // namespace

bool is_python_interpreter(std::string_view module) {
  return module.starts_with("python") || module.starts_with("libpython");
}

std::vector<PythonThread> parse_py_spy_dump(std::string_view json, pid_t pid) try {
  std::vector<PythonThread> threads;
  for (const nlohmann::json& entry : nlohmann::json::parse(json)) {
    PythonThread& thread = threads.emplace_back();
    if (const auto& id = entry.at("os_thread_id"); !id.is_null()) thread.id = id.get<pid_t>();
    for (const nlohmann::json& frame : entry.at("frames"))
      thread.frames.push_back(python_frame_of(frame));
  }
  // Before Python 3.11, py-spy learns a thread's id only by stopping it. The oldest is listed last.
  if (!threads.empty() && threads.back().id == 0) threads.back().id = pid;
  return threads;
} catch (const nlohmann::json::exception&) {
  return {};
}

void add_python_frames(proto::Stack& stack, const std::vector<proto::StackFrame>& frames) {
  if (frames.empty()) return;
  auto& all = *stack.mutable_frames();
  all.erase(std::ranges::find_if(all, is_python_interpreter, &proto::StackFrame::module),
            all.end());
  all.Add(frames.begin(), frames.end());
  if (all.size() > max_frames) {
    all.erase(all.begin() + max_frames, all.end());
    if (stack.remark().empty()) stack.set_remark(outer_frames_remark);
  } else if (stack.remark() == outer_frames_remark) {
    stack.clear_remark();
  }
}

}  // namespace ramify::stacks
