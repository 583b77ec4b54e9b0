#include "launcher/node/command_check.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "launcher/client/job_result.h"
#include "launcher/client/request_check.h"

namespace ramify::node {
namespace {

using Command = proto::NodeCommand;

std::optional<std::uint32_t> job_of(const Command& command) {
  switch (command.kind_case()) {
    case Command::kStart: return command.start().job();
    case Command::kEnd: return command.end().job();
    case Command::kForget: return command.forget();
    case Command::kSignal: return command.signal().job();
    case Command::kDeadline: return command.deadline().job();
    case Command::kSavedReports: return command.saved_reports().job();
    default: return std::nullopt;
  }
}

template <class Message>
void limit_deadlines(Message& message) {
  message.set_time_left_ms(client::limit_duration(message.time_left_ms()));
  message.set_max_silence_ms(client::limit_duration(message.max_silence_ms()));
}

// Returns null for a start that can be carried out.
const char* fault_of(const proto::JobStart& start) {
  constexpr std::uint32_t max_id = 1U << 20U;
  const auto is_too_high = [](std::uint32_t id) { return id > max_id; };
  if (std::ranges::any_of(start.resources().cpus(), is_too_high) ||
      std::ranges::any_of(start.resources().gpus(), is_too_high))
    return "the controller gave it CPUs or GPUs that no node has";
  if (start.has_script() && start.script().command().empty())
    return "the controller sent its script without a command";
  return nullptr;
}

}  // namespace

Command normalize_command(Command command) {
  if (job_of(command) == 0U) return {};
  if (const char* fault = fault_of(command.start())) {
    const std::uint32_t job = command.start().job();
    command.mutable_end()->set_job(job);
    *command.mutable_end()->mutable_result() =
        client::make_result(proto::JobResult::START_FAILED, {.detail = fault});
  } else if (command.has_start()) {
    limit_deadlines(*command.mutable_start());
    command.mutable_start()->set_elapsed_ms(client::limit_duration(command.start().elapsed_ms()));
  } else if (command.has_deadline()) {
    limit_deadlines(*command.mutable_deadline());
  } else if (command.has_end()) {
    client::normalize_result(*command.mutable_end()->mutable_result());
  }
  return command;
}

}  // namespace ramify::node
