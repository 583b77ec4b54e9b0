#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <filesystem>

#include "base/random.h"
#include "launcher/controller/controller.h"
#include "test/launcher/fake_daemon.h"

namespace ramify::controller {

// A controller without sockets or a clock, on a real database. Its nodes are n1 and n2, each with
// two sockets of four CPUs.
class ControllerFixture : public testing::Test {
 protected:
  static constexpr ClientId user{100};
  static constexpr NodeId n1{0}, n2{1};

  ControllerFixture() {
    std::filesystem::create_directory(directory);
    for (const NodeId node : inventory.all()) daemons.try_emplace(node, inventory[node].name);
    restart();
  }
  ~ControllerFixture() override { std::filesystem::remove_all(directory); }

  // Whatever has not been saved is lost, and so are the responses that have not been read.
  void restart(bool daemons_return = true) {
    controller.reset();
    responses.clear();
    commands_.clear();
    database.reset();
    database.emplace(Database::open(directory / "queue.db").value());
    const NodeManager::Actions to_nodes{
        .send = std::bind_front(&ControllerFixture::on_send, this),
        .disconnect = [](ClientId) {},
        .start_daemon = [this](const auto& config) { started_daemons.push_back(config.node()); },
        .probe = [this](NodeId node, const auto&) { probed_nodes.push_back(node); }};
    controller.emplace(Controller::Setup{inventory, {}, inventory.all()}, *database, now,
                       Controller::Actions{to_nodes, [](const auto&) {}, [] {}});
    manager = &controller->jobs();
    nodes = &controller->nodes();
    for (auto& [node, daemon] : daemons) daemon.link.reset();
    if (!daemons_return) return;
    for (const NodeId node : inventory.all()) register_daemon(node);
    run();
  }

  // The daemon connects anew.
  void register_daemon(NodeId node) {
    FakeDaemon& daemon = daemons.at(node);
    daemon.link = ClientId{++last_link_};
    daemon.is_cut_off = false;
    daemon.outbox.clear();
    proto::NodeRegistration registration;
    registration.set_incarnation(daemon.incarnation);
    daemon.state.on_connected(registration);
    deliver_reports(daemon);
  }
  void replace_daemon(NodeId node) {
    daemons.erase(node);
    daemons.try_emplace(node, inventory[node].name, random_hex(4));
    register_daemon(node);
  }
  // Both ends notice that the node's link has fallen silent.
  void cut_off(NodeId node) {
    const Error silence{"it was silent", ErrorCode::timed_out};
    daemons.at(node).is_cut_off = true;
    daemons.at(node).state.on_disconnect(silence, daemons_now());
    controller->on_disconnect(daemons.at(node).link.value(), silence);
  }

  // Lets the time pass, and runs the controller's cycles until no message is under way.
  void run(Duration later = {}) {
    for (const Time end = now + later;; now = std::min(end, std::max(due_, now + Duration(1)))) {
      controller->advance_to(now);
      for (auto& [node, daemon] : daemons) daemon.state.on_deadline(daemons_now());
      while (deliver_messages() || (due_ = controller->run_cycle()) <= now || !commands_.empty()) {
      }
      if (now == end) return;
    }
  }

  // Returns the last response to the client, or an empty one.
  proto::RpcResponse call(proto::RpcRequest& rpc, ClientId client = user) {
    if (rpc.token().empty()) rpc.set_token(random_hex(8));
    rpc.set_caller("alice@login");
    controller->on_request(client, rpc);
    run();
    return take_response(client);
  }

  proto::RpcResponse take_response(ClientId client) {
    proto::RpcResponse last;
    std::erase_if(responses, [&](const auto& entry) {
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
    daemons.at(node).end(job, client::script_result(wait_status));
    run();
  }

  proto::Job stored(std::uint32_t job) { return database->jobs(job, job + 1).at(0); }
  std::string ending_of(std::uint32_t job) { return client::describe(end_of(stored(job))); }
  std::vector<std::string> states(std::uint32_t first, std::uint32_t count) {
    std::vector<std::string> all;
    for (const proto::Job& job : database->jobs(first, first + count))
      all.insert(all.end(), client::task_count(job), client::state_of(job));
    return all;
  }
  static std::string cpus_of(const proto::NodeAllocation& node) {
    return load_ranges<Cpu>(node.resources().cpus()).to_string();
  }

  const std::filesystem::path directory =
      std::filesystem::temp_directory_path() / ("ramify-test-" + random_hex(8));
  sched::Inventory inventory{{{.name = "n1", .total = {.cores = 8}, .sockets = 2},
                              {.name = "n2", .total = {.cores = 8}, .sockets = 2}}};
  Time now{std::chrono::hours(1)};
  std::vector<std::pair<ClientId, proto::RpcResponse>> responses;
  std::optional<Database> database;
  std::optional<Controller> controller;
  JobManager* manager = nullptr;
  NodeManager* nodes = nullptr;

  std::map<NodeId, FakeDaemon> daemons;
  std::vector<std::string> started_daemons;
  std::vector<NodeId> probed_nodes;

 private:
  TimePoint daemons_now() const { return TimePoint(now.time_since_epoch()); }

  void on_send(ClientId client, const proto::RpcResponse& response) {
    for (const auto& [node, daemon] : daemons) {
      if (daemon.link == client) return commands_.push_back({node, response});
    }
    responses.emplace_back(client, response);
  }

  void deliver_reports(FakeDaemon& daemon) {
    for (const RpcRequest& report : std::exchange(daemon.outbox, {})) {
      if (daemon.link && !daemon.is_cut_off)
        controller->on_request(*daemon.link, report, {"127.0.0.1", "127.0.0.1"});
    }
  }

  // Returns whether there were any commands.
  bool deliver_messages() {
    const auto commands = std::exchange(commands_, {});
    for (const auto& [node, command] : commands) {
      if (!daemons.at(node).is_cut_off) daemons.at(node).state.on_response(command);
    }
    for (auto& [node, daemon] : daemons) deliver_reports(daemon);
    return !commands.empty();
  }

  std::deque<std::pair<NodeId, proto::RpcResponse>> commands_;
  std::uint64_t last_link_ = 1000;
  Time due_;
};

}  // namespace ramify::controller
