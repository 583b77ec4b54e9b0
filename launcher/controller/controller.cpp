#include "launcher/controller/controller.h"

#include <algorithm>
#include <utility>

#include "launcher/client/request_check.h"
#include "launcher/controller/job_start.h"
#include "sched/node_requirement.h"

namespace ramify::controller {

constexpr std::chrono::seconds save_retry_interval{1};  // While the database cannot be written.
constexpr std::chrono::seconds startup_wait{3};

Controller::Controller(Setup setup, Database& database, Time now, Actions actions)
    : database_(database),
      actions_(std::move(actions)),
      shutdown_only_(setup.shutdown_only),
      manager_(setup.inventory, database.load(),
               std::max(database.next_job_id(), setup.lowest_job_id), now, manager_actions()),
      node_manager_(manager_, std::move(setup.daemon_template), std::move(setup.local),
                    node_actions()),
      startup_wait_end_(setup.reload ? never : now + startup_wait) {
  if (setup.reload) {
    resume_after_reload(*setup.reload);
  } else if (setup.has_predecessor && !manager_.node_table().awaits_any()) {
    // The database knows of no daemon, but it may be a new one. They must be heard before others
    // are started, or the cluster goes down. If the file is lost too, no name ends the wait early.
    for (const NodeId node : setup.inventory.all())
      reconnect_wait_.expect_node(setup.inventory[node].name);
    if (setup.inventory.size() == 0) reconnect_wait_.expect_node("");
  }
  reconnect_wait_.begin(now);
  if (setup.keeps_trying_nodes) node_wait_.keep_trying(actions_.log);
}

// The result is saved, so that a request which comes again is not carried out again.
void Controller::resume_after_reload(const proto::ReloadState& state) {
  RpcResponse response;
  *response.mutable_reloaded() = state.result();
  for (const std::string& token : state.tokens()) database_.add_response(token, response);
  if (state.repeats()) reloads_.on_request(std::nullopt, {});

  for (const std::string& name : state.nodes_up()) reconnect_wait_.expect_node(name);
  for (const JobId id : manager_.queue().running()) {
    for (const auto& [step_number, step] : manager_.queue().find(id)->steps())
      reconnect_wait_.expect_step(step.token());
  }
  for (const std::string& name : state.nodes_absent()) {
    const auto node = manager_.inventory().find(name);
    if (!node) continue;
    node_wait_.set_known_absent(*node);
    // No job would start for as long as the node was expected.
    if (manager_.node_table()[*node].state == NodeState::expected)
      node_manager_.on_silent(*node, "it has not responded since before the reload");
  }
}

ReloadManager::Actions Controller::reload_actions() {
  const auto replace = [this](proto::ReloadState state) {
    for (const NodeId node : manager_.inventory().all()) {
      const NodeState node_state = manager_.node_table()[node].state;
      const std::string& name = manager_.inventory()[node].name;
      if (node_state == NodeState::up) {
        state.add_nodes_up(name);
      } else if (node_state != NodeState::expected) {
        state.add_nodes_absent(name);
      }
    }
    actions_.replace(std::move(state));
  };
  return {.check = actions_.check_reload, .replace = replace, .log = actions_.log};
}

JobManager::Actions Controller::manager_actions() {
  const auto start_script = [this](NodeId node, proto::NodeCommand command, proto::Job job) {
    // As in Slurm, the script's variables state the memory that it got by default.
    if (const auto partition = manager_.inventory().partition(job.partition()))
      sched::apply_default_memory(*job.mutable_request(), **partition);
    add_script(*command.mutable_start(), job, database_.script_of(job));
    node_manager_.send_command(node, std::move(command));
  };
  return {.command = std::bind_front(&NodeManager::send_command, &node_manager_),
          .start_script = start_script,
          .on_change = std::bind_front(&RpcHandler::on_job_change, &rpc_handler_),
          .signal_steps = std::bind_front(&RpcHandler::signal_steps, &rpc_handler_)};
}

NodeManager::Actions Controller::node_actions() {
  NodeManager::Actions actions = actions_.nodes;
  actions.send = std::bind_front(&Controller::send, this);
  return actions;
}

void Controller::send(ClientId client, const RpcResponse& response) const {
  const auto adapted = adapter_.adapt(client, response);
  actions_.nodes.send(client, adapted ? *adapted : response);
}

void Controller::on_request(ClientId client, RpcRequest request, const NodeManager::Route& route) {
  auto adapted = adapter_.adapt(client, request, manager_.now());
  if (adapted && !*adapted) {
    responses_.add(client, fail(adapted->error()));
  } else {
    if (adapted) request = std::move(**adapted);
    client::normalize_report(request);
    dispatch(client, request, route);
  }
}

void Controller::dispatch(ClientId client, const RpcRequest& request,
                          const NodeManager::Route& route) {
  if (request.has_registration()) {
    node_manager_.on_registration(client, request.registration(), route);
    reconnect_wait_.on_registration(request.registration().node());
  } else if (const std::optional<NodeId> node = node_manager_.node_of(client)) {
    on_report(*node, request);
  } else if (const Status checked = client::check_request(request); !checked) {
    responses_.add(client, checked);
  } else if (reconnect_wait_.is_active()) {
    reconnect_wait_.hold(client, request);
  } else {
    on_command(client, request);
  }
}

void Controller::on_command(ClientId client, const RpcRequest& request) {
  if (request.has_up()) {
    // While the cluster goes down, 'ramify up' waits for this process to exit, and starts another.
    if (!is_shutting_down_) return node_wait_.add_up(client);
    responses_.add(client).set_notice("waiting for the cluster to go down first");
  } else if (request.has_reload()) {
    const auto done = database_.find_response(request.token());
    done ? node_wait_.add_reload(client, done->reloaded()) : reloads_.on_request(client, request);
  } else if (request.has_down()) {
    down_clients_.push_back(client);
    shut_down(request.caller());
  } else if (request.has_prune()) {
    pruner_.on_request(client, request);
  } else {
    // The log is read from the database.
    if (request.has_log() && save_wait_.has_begun()) std::ignore = save();
    rpc_handler_.on_request(client, request);
  }
}

void Controller::on_report(NodeId node, const RpcRequest& report) {
  switch (report.kind_case()) {
    case RpcRequest::kOfferAccepted:
      manager_.on_offer_accepted(node, report.offer_accepted());
      break;
    case RpcRequest::kJobStatus: manager_.on_job_status(node, report.job_status()); break;
    case RpcRequest::kHostStatus: node_manager_.on_host_status(node, report.host_status()); break;
    case RpcRequest::kDaemonStarted:
      node_manager_.on_start_result(node, report.daemon_started());
      break;
    case RpcRequest::kShuttingDown: manager_.on_node_shutdown(node, report.shutting_down()); break;
    case RpcRequest::kReplacementFailed:
      node_manager_.on_replacement_failed(node, report.replacement_failed());
      break;
    case RpcRequest::kAdopted: rpc_handler_.on_adopted(report.adopted()); break;
    default: break;
  }
}

void Controller::on_disconnect(ClientId client, const Error& error) {
  adapter_.on_disconnect(client);
  node_wait_.on_disconnect(client);
  reloads_.on_disconnect(client);
  reconnect_wait_.on_disconnect(client);
  node_manager_.on_disconnect(client, error);
  rpc_handler_.on_disconnect(client, error);
}

void Controller::shut_down(const std::string& caller) {
  if (!std::exchange(is_shutting_down_, true)) shutdown_caller_ = caller;
}

Time Controller::run_cycle() {
  const Time now = manager_.now();
  // Whatever happens from now on is left unsaved and unanswered, as at a crash.
  if (reloads_.is_replacing()) return now + save_retry_interval;
  if (reconnect_wait_.is_active()) {
    if (!reconnect_wait_.is_over(now)) return reconnect_wait_.end();
    for (const auto& [client, request] : reconnect_wait_.release()) on_command(client, request);
  }
  // Events that came while it waited need a cycle of their own.
  Time due = answer_wait_.has_begun() ? now : decide();
  // By waiting for the answers, a start shares a transaction with the event that allowed it, and
  // whoever caused that event finds the job running.
  if (manager_.awaits_answers() && answer_wait_.goes_on(now)) return answer_wait_.end();
  answer_wait_.reset();
  // A crash in this wait loses only what nobody has been told, and nodes tell the next controller.
  const bool postpones =
      responses_.entries.empty() && manager_.may_postpone_save() && save_wait_.goes_on(now);
  due = std::min(due, postpones ? save_wait_.end() : commit());
  return std::min(due, node_manager_.next_deadline());
}

Time Controller::decide() {
  node_manager_.process_timers();
  // A job may have ended while there was no controller, so none is cancelled until nodes report.
  if (shutdown_caller_ && !manager_.node_table().awaits_any())
    rpc_handler_.close(*std::exchange(shutdown_caller_, {}));
  if (is_shutting_down_ && !shutdown_caller_)
    node_manager_.give_up_silent_nodes("it was not responding when the cluster went down");
  Time due = rpc_handler_.process_timers();
  if (startup_wait_end_ != never &&
      (startup_wait_end_ <= manager_.now() || node_manager_.awaited().empty()))
    startup_wait_end_ = never;
  const bool may_start = startup_wait_end_ == never && !is_shutting_down_ && !shutdown_only_ &&
                         manager_.save_error().empty() && !reloads_.is_active();
  due = std::min({due, startup_wait_end_, manager_.process_timers(may_start)});
  return std::min(due, node_wait_.process_timers());
}

// Saves the changes, and only then sends the starts and the responses.
Time Controller::commit() {
  Time due = manager_.start_accepted();
  const bool was_saving = manager_.save_error().empty();
  const Status saved = save();
  if (saved && !was_saving) due = manager_.now();
  if (!saved) due = std::min(due, manager_.now() + save_retry_interval);
  due = std::min(due, pruner_.run_slice());
  if (reloads_.advance(check_reload_is_possible())) due = manager_.now();
  if (is_shutting_down_ && !shutdown_caller_) finish_shutdown();

  for (auto& [client, response] : std::exchange(responses_.entries, {})) {
    if (response.has_done() && !saved)
      response.set_error("that is done, but not yet saved: " + saved.error().message);
    send(client, response);
  }
  return due;
}

Status Controller::save() {
  save_wait_.reset();
  Status saved = database_.save(manager_.unsaved());
  if (saved) {
    manager_.on_saved();
    if (!is_shutting_down_) node_manager_.on_saved();
  } else {
    if (manager_.save_error().empty()) actions_.log(saved.error().message);
    manager_.on_save_failed(saved.error());
  }
  return saved;
}

// The next controller would know only what has been saved.
Status Controller::check_reload_is_possible() const {
  if (is_shutting_down_ || shutdown_only_) return fail("the cluster is going down");
  if (!manager_.save_error().empty()) return fail("the controller {}", manager_.save_error());
  return {};
}

void Controller::finish_shutdown() {
  if (!manager_.queue().running().empty()) return;
  node_manager_.stop_daemons();
  if (!node_manager_.is_empty() || manager_.node_table().awaits_any()) return;
  rpc_handler_.reject_waiters();
  for (const ClientId client : std::exchange(down_clients_, {})) {
    for (const std::string& message : node_manager_.describe_unclean())
      responses_.add(client).set_notice(message);
    responses_.add(client).mutable_done();
  }
  actions_.stop();
}

}  // namespace ramify::controller
