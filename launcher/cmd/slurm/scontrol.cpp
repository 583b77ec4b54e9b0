#include <cerrno>
#include <chrono>
#include <csignal>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/file.h"
#include "launcher/cmd/ramify/reload.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/json.h"
#include "launcher/cmd/slurm/scontrol_show.h"
#include "launcher/cmd/slurm/time_format.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

// The operands are a job and perhaps a file.
Result<int> write_script(const Query& query, Words operands) {
  proto::RpcRequest request;
  request.set_script_of(operands.front());
  const auto response = query.call(request);
  if (!response) return fail(response.error());
  const std::string path =
      operands.size() > 1 ? operands[1] : fmt::format("slurm-{}.sh", operands.front());
  if (path == "-") return print(response->script());
  const Fd file = open_output(path, OpenMode::truncate);
  if (const int error = file ? write_all(file.get(), response->script()) : errno)
    return fail("cannot write {}: {}", quote(path), errno_text(error));
  return print(fmt::format("batch script for job {} written to {}\n", operands.front(), path));
}

Result<int> ping_controller(const Query& query) {
  const TimePoint start = Clock::now();
  const auto listing = query.list_nodes();
  const auto latency = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - start);
  const std::string_view verdict = listing ? "UP" : "DOWN";
  Json ping{{"hostname", spec::ramify_cluster_name},
            {"pinged", verdict},
            {"responding", listing.has_value()},
            {"latency", latency.count()},
            {"mode", "primary"},
            {"primary", true}};
  Result<int> status = query.options.has("json")
                           ? print_json({{"pings", Json::array({ping})}}, "scontrol")
                           : print(fmt::format("Slurmctld(primary) at {} is {}\n",
                                               spec::ramify_cluster_name, verdict));
  if (!listing) return fail(listing.error());
  return status;
}

Result<int> reconfigure(const Query& query) {
  if (query.operands.size() > 1)
    return fail("reconfigure takes no arguments. For another file, use 'ramify reload --config'");
  return native::reload_cluster({std::nullopt, query.caller.environment}, {}, query.caller)
      .map([](const auto&) { return 0; });
}

Result<int> list_completing(const Query& query) {
  const auto jobs = query.list_jobs({});
  if (!jobs) return fail(jobs.error());
  std::string text;
  for (const Entry& entry : *jobs) {
    if (entry.job().state() != proto::Job::ENDING) continue;
    text += fmt::format("JobId={} EndTime={} Nodes(COMPLETING)={}\n", entry.job().id(),
                        format_timestamp(entry.job().ended(), "Unknown"),
                        client::hosts_of(entry.job().nodes()));
  }
  return print(text);
}

// Slurm's waits for nodes to boot. Here a job that runs has all of its nodes.
Result<int> check_job_is_ready(const Query& query, const std::string& name) {
  proto::JobSelection selection;
  selection.add_jobs(name);
  const auto jobs = query.list_jobs(selection);
  if (!jobs) return fail(jobs.error());
  for (const Entry& entry : *jobs) {
    if (entry.job().state() != proto::Job::RUNNING) {
      return fail("job {} is {}, and only a running job has nodes to wait for", name,
                  client::state_of(entry.job()));
    }
  }
  return 0;
}

}  // namespace

Result<int> scontrol(Query& query) {
  const Words operands = query.operands;
  const std::string verb = operands.empty() ? "" : lowercase(operands.front());
  const auto is = [&](std::string_view word, std::size_t shortest) {
    return verb.size() >= shortest && word.starts_with(verb);
  };
  QueryOptions& options = query.options;
  if (options.has("h") || is("help", 2)) options.add_gnu_words(Strings{"--help"});
  if (is("version", 4)) options.add_gnu_words(Strings{"--version"});
  options.check("json", check_data_parser(options.text_or("json")));
  if (const auto status = options.exit_early()) return *status;
  if (is("show", 3)) return scontrol_show(query, operands.subspan(1));
  if (is("ping", 3)) return ping_controller(query);
  if (is("reconfigure", 3)) return reconfigure(query);
  if (is("completing", 2)) return list_completing(query);
  if (is("wait_job", 2) && operands.size() == 2) return check_job_is_ready(query, operands[1]);
  if (verb == "write" && operands.size() > 2 && lowercase(operands[1]) == "batch_script")
    return write_script(query, operands.subspan(2));
  const auto request = read_update_request(query);
  if (!request) return fail(request.error());
  // A job that requeues itself gets SIGTERM at once, and submitit and Lightning check our status.
  if (request->has_requeue() && find_variable(query.caller.environment, "RAMIFY_JOB"))
    std::signal(SIGTERM, SIG_IGN);
  return query.call(*request).map([](const auto&) { return 0; });
}

}  // namespace ramify::cmd::slurm
