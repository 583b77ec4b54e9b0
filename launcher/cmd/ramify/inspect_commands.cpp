// 'ramify ps' and 'ramify stacks', the clients of a launcher's control socket.

#include <poll.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/abstract_socket.h"
#include "base/file.h"
#include "base/os/process_attributes.h"
#include "base/size.h"
#include "base/step_result.h"
#include "cgroup/process_table.h"
#include "launcher/cmd/parser.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"
#include "launcher/stacks/report.h"
#include "launcher/step/control_socket.h"

namespace ramify::cmd::native {
namespace {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

constexpr std::chrono::seconds summary_timeout{10};
constexpr std::chrono::minutes response_timeout{2};  // Other queries may come first.
constexpr int poll_interval_ms = 200;
constexpr int partial_status = 1;
constexpr auto step_help =
    "STEP is a launcher's pid, JOB or JOB.STEP. It may be left out if you have only\n"
    "one step on this machine. See 'man ramify-ps'.";

struct RunningStep {
  std::string socket_name;
  pid_t launcher;
  Result<proto::StepSummary> step;  // An error if the launcher is stopped or does not answer.
};

struct Connection {
  Fd socket;
  pid_t launcher;
};

// Any user can bind a name like a launcher's, so the peer's uid is checked.
std::optional<Connection> send_query(const std::string& socket_name,
                                     const proto::InspectQuery& query) {
  Fd socket = open_local_socket();
  if (!socket || !AbstractAddress(socket_name).connect_socket(socket)) return std::nullopt;
  const auto launcher = trusted_peer(socket);
  if (!launcher) return std::nullopt;
  const std::string request = query.SerializeAsString();
  send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
  shutdown(socket.get(), SHUT_WR);
  return Connection{std::move(socket), *launcher};
}

Result<proto::InspectResponse> read_response(const Connection& connection, TimePoint deadline) {
  std::string received;
  for (ReadResult block; !block.ended; received += block.data) {
    pollfd input{.fd = connection.socket.get(), .events = POLLIN};
    if (poll(&input, 1, poll_interval_ms) == 0) {
      const auto launcher = cgroup::ProcessTable().find(connection.launcher);
      if (launcher && launcher->state == 'T') return fail("is stopped. Resume it with 'fg'");
      if (launcher && launcher->state == 't') return fail("is held by a debugger");
      if (Clock::now() >= deadline) return fail("does not answer");
    }
    block = read_some(connection.socket.get());
  }
  proto::InspectResponse response;
  if (!deserialize(received, response) || !response.has_step())
    return fail(ErrorCode::unreachable, "ended before it could answer");
  return response;
}

// Finds this user's launchers on this machine by their control sockets, in the order of their pids.
Result<std::vector<RunningStep>> find_steps() {
  const auto sockets = read_file("/proc/net/unix");
  if (!sockets) return fail("cannot read /proc/net/unix: {}", sockets.error().message);
  const std::string prefix = '@' + step::control_socket_prefix();
  // All queries are sent first, so that a launcher that hangs does not use up the others' time.
  os::raise_descriptor_limit();
  std::map<std::string, Connection> connections;
  for (const std::string_view word : words(*sockets)) {
    if (!word.starts_with(prefix) || word.size() >= sizeof sockaddr_un::sun_path) continue;
    const std::string name(word.substr(1));
    if (connections.contains(name)) continue;
    if (auto connection = send_query(name, {})) connections.emplace(name, std::move(*connection));
  }
  std::vector<RunningStep> steps;
  const TimePoint deadline = Clock::now() + summary_timeout;
  for (const auto& [socket_name, connection] : connections) {
    const auto response = read_response(connection, deadline);
    if (!response && response.error().code == ErrorCode::unreachable) continue;
    steps.push_back({socket_name, connection.launcher,
                     response.map([](const auto& whole) { return whole.step(); })});
  }
  std::ranges::sort(steps, {}, &RunningStep::launcher);
  return steps;
}

// `wanted` is a launcher's pid, JOB or JOB.STEP.
std::vector<RunningStep> steps_matching(std::vector<RunningStep> steps, std::string_view wanted) {
  const auto by_pid = std::ranges::find(steps, parse_number<pid_t>(wanted), &RunningStep::launcher);
  if (by_pid != steps.end()) return {*by_pid};
  std::erase_if(steps, [&](const RunningStep& any) {
    return !any.step || (wanted != any.step->job() &&
                         wanted != fmt::format("{}.{}", any.step->job(), any.step->step()));
  });
  return steps;
}

Result<proto::InspectResponse> query_step(const RunningStep& step,
                                          const proto::InspectQuery& query) {
  const auto connection = step.step ? send_query(step.socket_name, query) : std::nullopt;
  Result<proto::InspectResponse> response = fail("ended before it could answer");
  if (!step.step) response = fail(step.step.error());
  if (connection) response = read_response(*connection, Clock::now() + response_timeout);
  if (!response)
    return fail("the launcher, process {}, {}", step.launcher, response.error().message);
  return response;
}

std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class Value>
Json null_if_empty(const Value& value) {
  return value == Value() ? Json() : Json(value);
}

Json numbers_of(const RankSet& ranks) {
  Json list = Json::array();
  for (const Rank rank : ranks.members()) list.push_back(number(rank));
  return list;
}

Json step_as_json(const RunningStep& running) {
  Json json{{"launcher_pid", running.launcher}};
  if (!running.step) return json;
  json["job"] = running.step->job();
  json["step"] = running.step->step();
  json["size"] = running.step->size();
  json["program"] = running.step->program();
  json["seconds"] = static_cast<double>(running.step->age_ms()) / 1000;
  return json;
}

std::string draw_steps(const std::vector<RunningStep>& steps) {
  Rows rows{{"PID", "STEP", "RANKS", "TIME", "PROGRAM"}};
  for (const auto& [socket_name, launcher, step] : steps) {
    if (!step) {
      rows.push_back({std::to_string(launcher), "-", "-", "-", "It " + step.error().message});
      continue;
    }
    rows.push_back({std::to_string(launcher), fmt::format("{}.{}", step->job(), step->step()),
                    std::to_string(step->size()),
                    format_duration(std::chrono::seconds(step->age_ms() / 1000)),
                    printable(step->program())});
  }
  return tabulate(rows);
}

int list_steps(bool as_json) {
  const auto steps = find_steps();
  if (!steps) return print_error(steps.error());
  Json list = Json::array();
  for (const RunningStep& step : *steps) list.push_back(step_as_json(step));
  return print(as_json ? line_of(list) : draw_steps(*steps));
}

Result<RunningStep> choose_step(const std::string& command, Words operands) {
  if (operands.size() > 1)
    return fail("{} takes one step. See 'ramify {} --help'", command, command);
  const auto all = find_steps();
  if (!all) return fail(all.error());
  if (all->empty()) {
    return fail(
        "you have no step running on this machine. Run 'ramify {}' where the step's ramify run, "
        "srun or mpirun runs; in a batch job that is the first node",
        command);
  }
  const auto matching = operands.empty() ? *all : steps_matching(*all, operands.front());
  if (matching.size() == 1) return matching.front();
  const auto& shown = matching.empty() ? *all : matching;
  return fail("{}. Choose one by its launcher's pid, as in 'ramify {} {}':\n{}",
              matching.empty() ? "none of your steps here is " + quote(operands.front())
                               : fmt::format("you have {} steps running here", matching.size()),
              command, shown.front().launcher, trim(draw_steps(shown)));
}

std::string_view state_name(const proto::RankProcess& process) {
  switch (process.state()) {
    case 0: return process.pid() != 0 ? "exited" : "starting";
    case 'R': return "running";
    case 'D': return "uninterruptible";
    case 'T': return "stopped";
    case 't': return "traced";
    default: return "sleeping";
  }
}

const std::string& host_name(const proto::RankProcess& process,
                             const proto::InspectResponse& response) {
  return response.host_names().at(static_cast<int>(process.host()));
}

struct Origin {
  std::size_t spawn;  // 0 for the step's own ranks.
  std::uint32_t rank_in_world;
};

Origin origin_of(const proto::RankProcess& process, const proto::InspectResponse& response) {
  const auto& spawns = response.step().spawns();
  const auto next = std::ranges::upper_bound(spawns, process.rank());
  if (next == spawns.begin()) return {0, process.rank()};
  return {static_cast<std::size_t>(next - spawns.begin()), process.rank() - *std::prev(next)};
}

std::string draw_ranks(const proto::InspectResponse& response) {
  Rows rows{{"RANK", "HOST", "PID", "STATE", "MEMORY", "FENCE", "PROGRAM"}};
  const bool has_spawned = !response.step().spawns().empty();
  if (has_spawned) rows.back().emplace_back("SPAWN");
  for (const proto::RankProcess& process : response.result().processes()) {
    const bool is_alive = process.state() != 0;
    const char* otherwise = process.missing_from_fence() ? "missing" : "-";
    rows.push_back(
        {std::to_string(process.rank()), host_name(process, response),
         process.pid() != 0 ? std::to_string(process.pid()) : "-", std::string(state_name(process)),
         is_alive ? format_size(process.resident_bytes()) : "-",
         process.in_fence() ? "in" : otherwise, is_alive ? printable(process.name()) : "-"});
    if (const auto [spawn, rank] = origin_of(process, response); has_spawned)
      rows.back().push_back(spawn == 0 ? "-" : fmt::format("{}:{}", spawn, rank));
  }
  return tabulate(rows);
}

void add_ranks(Json& json, const proto::InspectResponse& response) {
  Json& ranks = json["ranks"] = Json::array();
  for (const proto::RankProcess& process : response.result().processes()) {
    const Origin origin = origin_of(process, response);
    ranks.push_back({{"rank", process.rank()},
                     {"spawn", origin.spawn},
                     {"rank_in_world", origin.rank_in_world},
                     {"host", host_name(process, response)},
                     {"pid", null_if_empty(process.pid())},
                     {"wrapper_pid", null_if_empty(process.wrapper_pid())},
                     {"state", state_name(process)},
                     {"memory_bytes", process.resident_bytes()},
                     {"in_fence", process.in_fence()},
                     {"missing_from_fence", process.missing_from_fence()},
                     {"program", null_if_empty(process.name())}});
  }
}

void add_stacks(Json& json, const proto::InspectResponse& response) {
  Json& groups = json["stacks"] = Json::array();
  for (const proto::StackGroup& group : response.result().groups()) {
    Json frames = Json::array();
    for (const proto::StackFrame& frame : group.stack().frames()) {
      frames.push_back({{"function", null_if_empty(frame.function())},
                        {"module", null_if_empty(frame.module())},
                        {"file", null_if_empty(frame.file())},
                        {"line", null_if_empty(frame.line())},
                        {"offset", null_if_empty(frame.offset())}});
    }
    groups.push_back({{"ranks", numbers_of(load_ranges<Rank>(group.ranks()))},
                      {"hosts", stacks::names_of(load_ranges<HostId>(group.hosts()), response)},
                      {"main_thread", !group.stack().is_side_thread()},
                      {"remark", null_if_empty(group.stack().remark())},
                      {"frames", std::move(frames)}});
  }
  json["odd_ranks"] = numbers_of(stacks::find_outliers(response.result()).ranks);
}

int show(Words operands, const proto::InspectQuery& query, bool as_json) {
  const bool of_stacks = query.subject() == proto::InspectQuery::STACKS;
  const auto step = choose_step(of_stacks ? "stacks" : "ps", operands);
  const auto response =
      step.and_then([&](const auto& chosen) { return query_step(chosen, query); });
  if (!response) return print_error(response.error());

  Json json = step_as_json(*step);
  if (as_json) {
    (of_stacks ? add_stacks : add_ranks)(json, *response);
    json["silent_hosts"] =
        stacks::names_of(load_ranges<HostId>(response->silent_hosts()), *response);
  }
  const auto draw = of_stacks ? stacks::draw_stacks : draw_ranks;
  const int status = print(as_json ? line_of(json) : draw(*response));
  if (status != 0 || response->silent_hosts().empty()) return status;
  return print_result({partial_status, stacks::describe_silent_hosts(*response)});
}

}  // namespace

int ps_command(Words arguments) {
  bool as_json = false;
  bool lists_steps = false;
  Parser parser("ramify ps", "List the ranks of a running step.", "[STEP]", step_help);
  parser.flag("--steps", lists_steps, "List your steps on this machine instead");
  parser.flag("--json", as_json, "Answer in JSON");
  proto::InspectQuery query;
  query.set_subject(proto::InspectQuery::PROCESSES);
  return parser.run(arguments, [&](Words operands) {
    if (!lists_steps) return show(operands, query, as_json);
    return operands.empty() ? list_steps(as_json)
                            : print_error({"--steps lists all, and takes no step"});
  });
}

int stacks_command(Words arguments) {
  bool as_json = false;
  proto::InspectQuery query;
  query.set_subject(proto::InspectQuery::STACKS);
  Parser parser("ramify stacks", "Show where the ranks of a running step are, and which differ.",
                "[STEP]", step_help);
  parser.flag("--full", [&] { query.set_mpi_frames(true); }, "Show the frames inside MPI too");
  parser.flag("--threads", [&] { query.set_all_threads(true); }, "Show every thread");
  parser.flag("--json", as_json, "Answer in JSON");
  return parser.run(arguments, [&](Words operands) { return show(operands, query, as_json); });
}

}  // namespace ramify::cmd::native
