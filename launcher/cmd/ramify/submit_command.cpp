#include "base/environment.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/job_options.h"
#include "launcher/cmd/job_start.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/resources/provider.h"

namespace ramify::cmd::native {
namespace {

void declare_job(Parser& parser, spec::Resources& wanted) {
  parser.group("Size");
  declare_ranks_option(
      parser,
      read_field(wanted.request, &proto::ResourceRequest::set_ranks, count_up_to(max_ranks)),
      "Room for this many ranks (default: one a node)");
  declare_resource_options(parser, wanted);
  parser.flag(
      "-k,--no-kill", [&] { wanted.submission.mutable_job()->set_outlives_nodes(true); },
      "Go on without a node that is lost");
}

}  // namespace

int submit_command(Words arguments) {
  spec::Resources wanted;
  proto::Submission& submission = wanted.submission;
  proto::BatchScript& script = *submission.mutable_script();
  std::optional<std::string> wrap;
  std::optional<std::string> directory;
  ClusterCommand submit("submit", "Queue a script or a program, and print the job's id.",
                        "SCRIPT [ARGUMENT...]", "ramify-submit");
  Parser& parser = submit.parser();
  parser.option("--wrap", "LINE", read_text(wrap), "Run this line of shell in place of a script");
  parser.option("-o,--output", "FILE", read_text(*script.mutable_output()),
                "For its output (default: ramify-%j.out)");
  parser.option("-e,--error", "FILE", read_text(*script.mutable_errors()),
                "For its errors (default: the same)");
  parser.option("-D,--chdir", "DIR", read_text(directory), "Start in this directory");
  parser.flag(
      "--requeue", [&] { submission.mutable_job()->set_wants_requeue(true); },
      "Run it again if it loses a node");
  declare_job(parser, wanted);
  parser.option("-a,--array", "LIST[%MOST]", read_text(*submission.mutable_array()),
                "A task for each index, such as 1-100%5");

  return submit.run_with_program(arguments, [&](const auto& command) -> Result<int> {
    if (const Status taken = load_script(script, command, wrap, submit.caller()); !taken)
      return fail(taken.error());
    if (script.text().find("\n#SBATCH") != npos) {
      print_error(
          {"'ramify submit' does not read #SBATCH lines. Ramify's sbatch does: see 'ramify env'"});
    }
    finalize_submission(submission, submit.caller(), directory);
    proto::RpcRequest request;
    *request.mutable_submit() = resources::submission_of(wanted);
    return submit.call(request).map(
        [](const auto& response) { return print(fmt::format("{}\n", response.accepted())); });
  });
}

int alloc_command(Words arguments) {
  spec::Resources wanted;
  ClusterCommand alloc("alloc", "Hold nodes while a command, or a shell, runs here.",
                       "[COMMAND...]", "ramify-submit");
  declare_job(alloc.parser(), wanted);

  return alloc.run_with_program(arguments, [&](std::vector<std::string> command) -> Result<int> {
    const client::StateDirectory state = alloc.directory();
    auto endpoint = state.endpoint();
    if (!endpoint) return fail(endpoint.error());
    const bool is_shell = command.empty();
    if (is_shell)
      command.emplace_back(find_variable(alloc.caller().environment, "SHELL").value_or("/bin/sh"));
    wanted.step_name = std::filesystem::path(command.front()).filename();

    client::ClusterAllocation allocation(std::move(*endpoint), !state.allocation().empty());
    const auto job = allocation.acquire_job(resources::submission_of(wanted));
    if (!job) return print_result(job.error());
    if (is_shell)
      print_error({fmt::format("job {} has {}, until this shell exits", job->id(),
                               client::hosts_of(job->nodes()))});
    return run_in_job(allocation, *job, state, command, alloc.caller()).status;
  });
}

}  // namespace ramify::cmd::native
