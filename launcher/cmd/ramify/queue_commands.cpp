#include <unistd.h>

#include "base/step_result.h"
#include "launcher/client/connection.h"
#include "launcher/client/job_result.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/paged_call.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"

// The commands that make one call to the controller.
namespace ramify::cmd::native {
namespace {

using proto::RpcRequest;
using proto::RpcResponse;
using Operands = ClusterCommand::Operands;
constexpr std::size_t any_number = ClusterCommand::any_number;

// A command that prints the controller's JSON, either as it is or as text for people.
class Query : public ClusterCommand {
 public:
  Query(const std::string& name, const std::string& purpose, std::string operands)
      : ClusterCommand(name, purpose, std::move(operands)) {
    parser().flag("--json", as_json_, "Answer in JSON");
  }

  Result<int> show(const RpcRequest& request, std::string (*draw)(std::string_view)) const {
    return call(request).map([&](const RpcResponse& response) {
      return print(as_json_ ? response.json() + '\n' : draw(response.json()));
    });
  }
  // For a list that comes in pages, each of which is a JSON array. They are printed as they arrive.
  Result<int> show_pages(const RpcRequest& request, std::string (*draw)(std::string_view)) const {
    const std::string heading = draw("[]");
    bool is_empty = true;
    return for_each_page(directory(), request, [&](const RpcResponse& page) {
      const std::string_view json = page.json();
      std::string text;
      if (json.size() > 2 && as_json_) {
        text = fmt::format("{}{}", is_empty ? '[' : ',', json.substr(1, json.size() - 2));
      } else if (json.size() > 2) {
        text = draw(json);
        if (!is_empty && !heading.empty()) text.erase(0, text.find('\n') + 1);
      }
      is_empty &= text.empty();
      if (!page.has_next_page() && is_empty) text = as_json_ ? std::string("[") : heading;
      if (!page.has_next_page() && as_json_) text += "]\n";
      return print(text);
    });
  }
  bool is_for_people() const { return !as_json_; }

 private:
  bool as_json_ = false;
};

int change_hold(Words arguments, bool held) {
  ClusterCommand command(held ? "hold" : "release",
                         held ? "Keep pending jobs from starting." : "Let held jobs start.",
                         "JOB...");
  return command.run(arguments, 1, any_number, [&](const Operands& jobs) {
    RpcRequest request;
    name_jobs(held ? *request.mutable_hold() : *request.mutable_release(), jobs);
    return command.call_for_status(request);
  });
}

}  // namespace

int jobs_command(Words arguments) {
  bool all = false;
  bool as_plan = false;
  Query jobs("jobs", "List the jobs that have not ended, and what each waits for.", "[JOB...]");
  jobs.parser().flag("-a,--all", all, "List those that have ended too");
  jobs.parser().flag("--plan", as_plan, "Draw the nodes against time");
  return jobs.run(arguments, 0, any_number, [&](const Operands& names) -> Result<int> {
    if (as_plan && !names.empty())
      return fail("--plan draws all jobs. Leave out {}", quote(names.front()));
    RpcRequest request;
    name_jobs(*request.mutable_jobs(), names);
    request.mutable_jobs()->set_all(all && names.empty());
    request.mutable_jobs()->set_folds(jobs.is_for_people());
    if (as_plan) request.mutable_plan();
    return as_plan ? jobs.show(request, draw_schedule) : jobs.show_pages(request, draw_jobs);
  });
}

int nodes_command(Words arguments) {
  Query nodes("nodes", "List the nodes, and why any cannot take jobs.", "");
  RpcRequest request;
  request.mutable_nodes();
  return nodes.run(arguments, 0, 0, [&](const auto&) { return nodes.show(request, draw_nodes); });
}

int explain_command(Words arguments) {
  Query explain("explain", "Say what a job waits for, and what would start it now.", "JOB");
  return explain.run(arguments, 1, 1, [&](const Operands& job) {
    RpcRequest request;
    request.set_explain(job.front());
    return explain.show(request, draw_explanation);
  });
}

int log_command(Words arguments) {
  Query log("log", "List the events of a job and of its steps.", "JOB");
  return log.run(arguments, 1, 1, [&](const Operands& job) {
    RpcRequest request;
    request.set_log(job.front().substr(0, job.front().find('.')));
    return log.show_pages(request, draw_event_log);
  });
}

int cancel_command(Words arguments) {
  bool all = false;
  ClusterCommand cancel("cancel", "End jobs (17), tasks of arrays (17_3) or steps (17.0).",
                        "JOB...");
  cancel.parser().flag("-a,--all", all, "Every job");
  return cancel.run(arguments, 0, any_number, [&](const Operands& jobs) -> Result<int> {
    if (all != jobs.empty()) return fail("name the jobs to cancel, or else use --all");
    RpcRequest request;
    name_jobs(*request.mutable_cancel(), jobs);
    request.mutable_cancel()->set_own_job(cancel.directory().allocation());
    return cancel.call_for_status(request);
  });
}

int wait_command(Words arguments) {
  ClusterCommand wait(
      "wait", "Wait for jobs to end, or for all, and take the first failure's status.", "[JOB...]");
  return wait.run(arguments, 0, any_number, [&](const Operands& jobs) -> Result<int> {
    RpcRequest request;
    name_jobs(*request.mutable_wait(), jobs);
    request.mutable_wait()->set_own_job(wait.directory().allocation());
    return wait.call(request).map([&](const RpcResponse& response) {
      // With no job named the status is 0, as in a shell, since some may have ended already.
      const int code = jobs.empty() ? 0 : response.waited().result().status();
      return code == 0 ? 0 : print_result({code, client::describe(response.waited())});
    });
  });
}

int hold_command(Words arguments) { return change_hold(arguments, true); }
int release_command(Words arguments) { return change_hold(arguments, false); }

int drain_command(Words arguments) {
  std::string reason;
  ClusterCommand drain("drain", "Start no more jobs on some nodes.", "HOSTS...");
  drain.parser().option("-r,--reason", "TEXT", read_text(reason),
                        "What 'nodes' and 'explain' will say");
  return drain.run(arguments, 1, any_number, [&](const Operands& hosts) {
    RpcRequest request;
    request.mutable_drain()->set_hosts(join(hosts, ","));
    request.mutable_drain()->set_reason(reason.empty() ? "by hand" : reason);
    return drain.call_for_status(request);
  });
}

int resume_command(Words arguments) {
  ClusterCommand resume(
      "resume", "Put drained nodes back, and start daemons on those that are down.", "HOSTS...");
  return resume.run(arguments, 1, any_number, [&](const Operands& hosts) {
    RpcRequest request;
    request.mutable_drain()->set_hosts(join(hosts, ","));
    return resume.call_for_status(request);
  });
}

int reserve_command(Words arguments) {
  const sched::Time now = client::wall_clock();
  const auto parse_time = [now](std::string_view text) { return parse_datetime(text, now); };
  sched::Time start = now;
  std::optional<sched::Time> end;
  sched::TimeLimit duration;
  bool deletes = false;
  Query reserve("reserve",
                "Keep nodes for the jobs that ask for them by name, or list what is kept.",
                "[NAME HOSTS...]");
  Parser& parser = reserve.parser();
  parser.option("--start", "WHEN", read_with(start, parse_time),
                "+2h, 18:00 or 2030-01-31T18:00 (default: now)");
  parser.option("--end", "WHEN", read_with(end, parse_time), "The same (default: never)");
  parser.option("-t,--time,--duration", "TIME", read_with(duration, sched::parse_time_limit),
                "In place of --end: 90 (minutes), 2h...");
  parser.flag("--delete", deletes, "Delete the reservation NAME");

  return reserve.run(arguments, 0, any_number, [&](const Operands& operands) -> Result<int> {
    RpcRequest request;
    if (operands.empty() && !deletes && !end && !duration && start == now) {
      request.mutable_reservations();
      return reserve.show(request, draw_reservations);
    }
    if (deletes ? operands.size() != 1 : operands.size() < 2 || operands.front().empty())
      return fail("write 'ramify reserve NAME HOSTS' or 'ramify reserve --delete NAME'");
    if (end && duration) return fail("--end and --duration both say when it ends. Leave out one");
    proto::Reservation& wanted = *request.mutable_reserve();
    wanted.set_name(operands.front());
    wanted.set_hosts(join(Words(operands).subspan(1), ","));
    wanted.set_start(client::store_time(start));
    wanted.set_end(client::store_time(duration ? start + *duration : end.value_or(sched::never)));
    if (deletes) request.set_unreserve(operands.front());
    return reserve.call_for_status(request);
  });
}

int adopt_command(Words arguments) {
  ClusterCommand adopt(
      "adopt", "Put a process of this host, by default the caller, into a job's extern step.",
      "JOB [PID]");
  return adopt.run(arguments, 1, 2, [&](const Operands& operands) -> Result<int> {
    const pid_t pid =
        operands.size() == 1 ? getppid() : parse_number<pid_t>(operands[1]).value_or(0);
    if (pid <= 1)
      return fail("{} is not the id of a process that can be adopted", quote(operands.back()));
    RpcRequest request;
    request.mutable_adopt()->set_job(operands[0]);
    request.mutable_adopt()->set_pid(pid);
    request.mutable_adopt()->set_machine(client::machine_id());
    return adopt.call_for_status(request);
  });
}

}  // namespace ramify::cmd::native
