#include "launcher/cmd/job_start.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"
#include "launcher/client/request_check.h"
#include "launcher/cmd/foreground_command.h"
#include "launcher/spec/plan.h"

namespace ramify::cmd {
namespace {

using proto::BatchScript;

using client::max_script_size;

// A new job is no part of the job or the step from which it is asked for.
void leave_enclosing_job(std::vector<std::string>& environment) {
  constexpr std::array prefixes{
      "RAMIFY_RANK", "RAMIFY_SIZE", "RAMIFY_LOCAL_", "RAMIFY_NODE_RANK", "RAMIFY_HOST",
      "RAMIFY_JOB",  "RAMIFY_STEP", "RAMIFY_ARRAY_", "PMI_FD=",          "PMI_RANK=",
      "PMI_SIZE=",   "PMI_JOBID=",  "PMIX_RANK=",    "PMIX_NAMESPACE=",  "PMIX_SERVER_"};
  std::erase_if(environment, [&](std::string_view entry) {
    return std::ranges::any_of(prefixes,
                               [&](const char* prefix) { return entry.starts_with(prefix); });
  });
}

Status set_text(BatchScript& script, std::string_view text, std::string_view name) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return fail("{} is in UTF-16. Save it as UTF-8", name);
  if (text.substr(0, text.find('\n')).find('\r') != npos) {
    return fail(
        "{} has Windows line ends (CRLF) from line 1 on, which its interpreter would misread. "
        "Convert it with "
        "dos2unix",
        name);
  }
  if (trim(text).empty()) return fail("{} is empty", name);
  script.set_text(std::string(text));
  return {};
}

// A script is copied, so that editing it does not change jobs that wait. A program is not.
Status load_command(BatchScript& script, Words command) {
  script.mutable_command()->Add(command.begin(), command.end());
  const std::string& path = command.front();
  const Fd file(std::filesystem::is_regular_file(path) ? open(path.c_str(), O_RDONLY | O_CLOEXEC)
                                                       : -1);
  const std::string_view start = file ? read_some(file.get(), 4).data : "";
  if (start ==
      "\x7f"
      "ELF") {
    script.set_command(0, std::filesystem::absolute(path));
    return {};
  }
  const auto text = read_file(path, max_script_size);
  if (text) return set_text(script, *text, quote(path));
  if (file || path.find('/') != npos)
    return fail("cannot read the script {}: {}", quote(path), text.error().message);
  return {};
}

Status check_on_path(const BatchScript& script, const spec::InvocationContext& caller) {
  const std::string& program = script.command(0);
  if (script.has_text() || program.find('/') != npos) return {};
  for (const std::string_view directory : split(search_path_of(caller.environment), ':')) {
    if (access((std::filesystem::path(directory) / program).c_str(), X_OK) == 0) return {};
  }
  return fail("{} is neither a script here nor a program on PATH. For a line of shell, use --wrap",
              quote(program));
}

}  // namespace

Status load_script(BatchScript& script, Words command, const std::optional<std::string>& wrap,
                   const spec::InvocationContext& caller) {
  if (wrap && !command.empty())
    return fail("unexpected {}: --wrap takes the whole line, in quotes", quote(command.front()));
  if (wrap) {
    script.add_command("wrap");
    script.set_text("#!/bin/sh\n" + *wrap + "\n");
    return {};
  }
  if (!command.empty() && command.front() != "-") {
    return load_command(script, command).and_then([&] { return check_on_path(script, caller); });
  }
  if (command.empty() && isatty(STDIN_FILENO))
    return fail("no script was named. Try 'ramify submit job.sh', or --help");
  script.add_command("stdin");
  if (!command.empty()) script.mutable_command()->Add(command.begin() + 1, command.end());
  const auto text = read_to_end(STDIN_FILENO, max_script_size);
  if (!text) return fail("cannot read a script from standard input: {}", text.error().message);
  return set_text(script, *text, "the script on standard input");
}

void finalize_submission(proto::Submission& submission, spec::InvocationContext caller,
                         const std::optional<std::string>& directory) {
  BatchScript& script = *submission.mutable_script();
  leave_enclosing_job(caller.environment);
  script.mutable_environment()->Add(caller.environment.begin(), caller.environment.end());
  script.set_directory(directory ? (std::filesystem::path(caller.directory) / *directory).native()
                                 : caller.directory);
  *script.mutable_attributes() = spec::encode(
      os::ProcessAttributes{.umask = caller.attributes.umask, .limits = caller.attributes.limits});
  proto::Job& job = *submission.mutable_job();
  if (job.name().empty()) job.set_name(std::filesystem::path(script.command(0)).filename());
  job.set_is_batch(true);
}

StepResult run_in_job(client::ClusterAllocation& allocation, const proto::Job& job,
                      const client::StateDirectory& state, Words command,
                      spec::InvocationContext caller) {
  std::vector<std::string> variables = client::variables_of(job);
  variables.push_back(fmt::format("{}={}", client::directory_variable, state.path().native()));
  leave_enclosing_job(caller.environment);
  set_variables(caller.environment, variables);

  ForegroundCommand foreground(allocation.loop(), std::move(caller));
  std::optional<StepResult> revocation;
  allocation.listen({.revoked = [&](const StepResult& result) {
    if (!revocation) print_result(revocation.emplace(result));
    foreground.end();
  }});
  const StepResult result = foreground.run(command);
  allocation.on_command_ended(result);
  return revocation.value_or(result);
}

}  // namespace ramify::cmd
