#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <filesystem>

#include "base/random.h"
#include "launcher/controller/rpc_handler.h"

namespace ramify::controller {

// A controller without sockets or a clock, on a real database. Its nodes are n1 and n2, each with
// two sockets of four CPUs. Their daemons confirm every start, and end a job when told to.
class ControllerFixture : public testing::Test {
 protected:
  static constexpr ClientId user{100};

  ControllerFixture() {
    std::filesystem::create_directory(directory);
    restart();
  }
  ~ControllerFixture() override { std::filesystem::remove_all(directory); }

  // Whatever has not been saved is lost, and so are the responses that have not been read.
  void restart(bool daemons_return = true) {
    handler.reset();
    responses = {};
    database.reset();
    database.emplace(Database::open(directory / "queue.db").value());
    const auto command = [this](NodeId node, const proto::NodeCommand& sent, auto&&...) {
      nodes->send_command(node, sent);
    };
    manager.emplace(inventory, database->load(), database->next_job_id(), now,
                    JobManager::Actions{
                        command, command, [this](const Job& job) { handler->on_job_change(job); },
                        [this](Job& job, int signal) { handler->signal_steps(job, signal); }});
    nodes.emplace(*manager, proto::DaemonConfig(), inventory.all(),
                  NodeManager::Actions{
                      [this](ClientId daemon, const proto::RpcResponse& response) {
                        if (response.has_command())
                          commands_.emplace_back(daemon, response.command());
                      },
                      [this](const auto& config) { started_daemons.push_back(config.node()); }});
    handler.emplace(*manager, *database, *nodes, responses);
    if (!daemons_return) return;
    for (const NodeId node : inventory.all()) register_daemon(node);
    run();
  }

  // The daemon's ClientId is its node's number.
  void register_daemon(NodeId node, const std::string& incarnation = "first") {
    proto::NodeRegistration registration;
    registration.set_node(inventory[node].name);
    registration.set_incarnation(incarnation);
    for (const auto& [id, report] : node_jobs[node]) *registration.add_jobs() = report;
    nodes->on_registration(ClientId{number(node)}, registration, {"127.0.0.1", "127.0.0.1"});
  }

  // Runs the controller's cycle until the daemons have nothing more to report.
  void run(Duration later = {}) {
    manager->advance_to(now += later);
    do {
      for (; !commands_.empty(); commands_.pop_front()) obey(commands_.front());
      nodes->process_timers();
      handler->process_timers();
      manager->process_timers(true);
      ASSERT_TRUE(database->save(manager->unsaved()));
      manager->on_saved();
    } while (!commands_.empty());
  }

  // Returns the last response to the client, or an empty one.
  proto::RpcResponse call(proto::RpcRequest& rpc, ClientId client = user) {
    if (rpc.token().empty()) rpc.set_token(random_hex(8));
    rpc.set_caller("alice@login");
    handler->on_request(client, rpc);
    run();
    return take_response(client);
  }

  proto::RpcResponse take_response(ClientId client) {
    proto::RpcResponse last;
    std::erase_if(responses.entries, [&](const auto& entry) {
      if (entry.first == client) last = entry.second;
      return entry.first == client;
    });
    return last;
  }

  // A batch job of so many ranks on one node.
  static proto::RpcRequest batch_job(std::uint32_t ranks, const std::string& array = "") {
    proto::RpcRequest rpc;
    rpc.mutable_submit()->set_array(array);
    rpc.mutable_submit()->mutable_script()->add_command("job.sh");
    proto::Job& job = *rpc.mutable_submit()->mutable_job();
    job.set_is_batch(true);
    job.mutable_request()->set_ranks(ranks);
    job.mutable_request()->set_min_nodes(1);
    job.mutable_request()->set_max_nodes(1);
    return rpc;
  }
  std::uint32_t submit(proto::RpcRequest rpc) { return call(rpc).accepted(); }

  proto::RpcResponse request_step(ClientId client, std::uint32_t job, std::uint32_t ranks,
                                  const std::function<void(proto::StepRequest&)>& more = {}) {
    proto::RpcRequest rpc;
    rpc.mutable_step()->set_job(std::to_string(job));
    rpc.mutable_step()->set_token(std::to_string(number(client)));
    rpc.mutable_step()->mutable_request()->set_ranks(ranks);
    if (more) more(*rpc.mutable_step());
    return call(rpc, client);
  }
  void complete_step(ClientId client, std::uint32_t job, const JobResult& result) {
    proto::RpcRequest rpc;
    rpc.mutable_completion()->set_job(job);
    rpc.mutable_completion()->set_step_token(std::to_string(number(client)));
    *rpc.mutable_completion()->mutable_step_result() = result;
    EXPECT_TRUE(call(rpc, client).has_done());
  }

  void end_script(std::uint32_t job, int wait_status) {
    const NodeId node = *inventory.find(stored(job).nodes(0).name());
    end_on_node(node, node_jobs[node].at(job), client::script_result(wait_status));
    run();
  }

  proto::Job stored(std::uint32_t job) { return database->jobs(job, job + 1).at(0); }
  std::string ending_of(std::uint32_t job) { return client::describe(end_of(stored(job))); }
  std::vector<std::string> states(std::uint32_t first, std::uint32_t count) {
    std::vector<std::string> all;
    for (const proto::Job& job : database->jobs(first, first + count))
      all.push_back(client::state_of(job));
    return all;
  }
  static std::string cpus_of(const proto::NodeAllocation& node) {
    return load_ranges<Cpu>(node.resources().cpus()).to_string();
  }

  const std::filesystem::path directory =
      std::filesystem::temp_directory_path() / ("ramify-test-" + random_hex(8));
  const sched::Inventory inventory{{{.name = "n1", .total = {.cores = 8}, .sockets = 2},
                                    {.name = "n2", .total = {.cores = 8}, .sockets = 2}}};
  Time now{std::chrono::hours(1)};
  ResponseQueue responses;
  std::optional<Database> database;
  std::optional<JobManager> manager;
  std::optional<NodeManager> nodes;
  std::optional<RpcHandler> handler;

  std::map<NodeId, std::map<std::uint32_t, proto::NodeJobStatus>> node_jobs;
  std::vector<std::string> started_daemons;
  std::vector<ClientId> stopped_daemons;
  std::vector<int> script_signals;

 private:
  void obey(const std::pair<ClientId, proto::NodeCommand>& sent) {
    const auto& [daemon, command] = sent;
    const NodeId node{static_cast<std::uint32_t>(daemon)};
    if (command.has_shut_down()) stopped_daemons.push_back(daemon);
    if (command.has_signal()) script_signals.push_back(command.signal().number());
    if (command.has_forget()) node_jobs[node].erase(command.forget());
    if (command.has_end())
      end_on_node(node, node_jobs[node].at(command.end().job()), command.end().result());
    if (!command.has_start()) return;
    proto::NodeJobStatus& report = node_jobs[node][command.start().job()];
    report.set_job(command.start().job());
    report.set_restarts(command.restarts());
    manager->on_job_status(node, report);
  }

  void end_on_node(NodeId node, proto::NodeJobStatus& report, const JobResult& result) {
    if (report.clean()) return;
    *report.mutable_result() = result;
    report.set_clean(true);
    manager->on_job_status(node, report);
  }

  std::deque<std::pair<ClientId, proto::NodeCommand>> commands_;
};

}  // namespace ramify::controller
