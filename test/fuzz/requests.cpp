// Feeds a controller the requests of faulty commands and the reports of faulty daemons, between
// disconnections, restarts and the passing of time.

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "launcher/controller/controller.h"
#include "sched/config.h"
#include "test/fuzz/mutation.h"
#include "test/fuzz/valid_requests.h"
#include "test/launcher/fake_daemon.h"

namespace ramify::fuzz {
namespace {

using namespace std::chrono_literals;
using controller::ClientId;
using controller::FakeDaemon;
using proto::RpcRequest;
using sched::NodeId;

const sched::Inventory& small_cluster() {
  static const auto config = sched::read_config("", [](const auto&) -> Result<std::string> {
    return "SlurmdTimeout=10\n"
           "NodeName=n1 Sockets=2 CoresPerSocket=2 RealMemory=1000 Features=fast Gres=gpu:2\n"
           "NodeName=n[2-3] Sockets=1 CoresPerSocket=2 ThreadsPerCore=2 RealMemory=1000\n"
           "PartitionName=all Nodes=ALL Default=YES\n"
           "PartitionName=shared Nodes=n[2-3] OverSubscribe=FORCE:2 MaxMemPerCPU=300\n";
  });
  return config.value().inventory;
}

// A controller on a database in memory, and the product's daemons around it.
class FuzzedCluster {
 public:
  FuzzedCluster() {
    for (const NodeId node : inventory_.all()) daemons_.try_emplace(node, inventory_[node].name);
    restart();
  }

  void take_event(std::string_view& input) {
    const std::uint8_t choice = take_byte(input);
    const auto node = static_cast<NodeId>(take_byte(input) % inventory_.size());
    switch (choice % 16) {
      case 0: disconnect(take_one_of(input, commands_), take_byte(input) % 2 > 0); break;
      case 2: daemons_.at(node).end(1 + take_byte(input) % 6, take_result(input)); break;
      case 3: take_outage(node, input); break;
      case 4: now_ += take_one_of(input, std::array<Duration, 5>{1s, 3s, 25s, 1h, -10s}); break;
      case 1:
      case 5: take_report(node, input); break;
      default: {
        RpcRequest request = take_request(input, now_);
        mutate(request, input);
        if (choice % 16 == 15 && choice > 127) return call_as_first_release(std::move(request));
        // Most commands have a connection of their own. The others' may be lost, or used again.
        call(std::move(request), choice % 16 < 9 ? take_one_of(input, commands_) : new_client());
      }
    }
    if (choice < 208) settle();
  }

  // Whatever has happened, an administrator can empty the cluster and use it again.
  void require_recovery() {
    settle();
    restart();
    for (const NodeId node : inventory_.all()) replace_daemon(node);
    RpcRequest request;
    request.mutable_cancel();
    call(request, new_client());
    request.mutable_drain()->set_hosts("n[1-3]");
    call(request, new_client());
    for (const auto& reservation : std::vector(controller_->jobs().reservations().all())) {
      request.set_unreserve(reservation.name);
      call(request, new_client());
    }
    now_ += 5s;
    settle();
    require(controller_->jobs().queue().jobs().empty(), "every job can be cancelled");
    require(database_.load().running_steps.empty(), "no step outlives its job");

    const std::uint32_t id = controller_->jobs().queue().next_id();
    for (const proto::Job& job : database_.jobs(1, id)) {
      require(controller::has_ended(job) && !client::state_of(job).empty(),
              "every stored job has a known end");
    }
    request.mutable_submit()->mutable_job()->mutable_request()->set_min_nodes(
        inventory_.all().size());
    request.mutable_submit()->mutable_job()->mutable_request()->set_exclusive(true);
    call(request, new_client());
    settle();
    const controller::Job* job = controller_->jobs().queue().find(sched::JobId{id});
    require(job && job->is_ready(), "a new job gets all the nodes");
  }

 private:
  ClientId new_client() { return ClientId{++last_client_}; }

  void restart() {
    const auto send = [this](ClientId client, const proto::RpcResponse& response) {
      for (const auto& [node, daemon] : daemons_) {
        if (daemon.link == client) to_daemons_.emplace_back(node, response);
      }
    };
    const auto ignore = [](const auto&...) {};
    to_daemons_.clear();
    controller_.emplace(controller::Controller::Setup{inventory_, {}, inventory_.all()}, database_,
                        now_,
                        controller::Controller::Actions{
                            {send, ignore, ignore, ignore}, ignore, ignore, ignore, ignore});
    for (const NodeId node : inventory_.all()) connect(node);
  }

  void connect(NodeId node) {
    FakeDaemon& daemon = daemons_.at(node);
    daemon.link = new_client();
    daemon.outbox.clear();
    proto::NodeRegistration registration;
    registration.set_incarnation(daemon.incarnation);
    daemon.state.on_connected(registration);
  }

  void replace_daemon(NodeId node) {
    daemons_.erase(node);
    daemons_.try_emplace(node, inventory_[node].name, std::to_string(++last_client_));
    connect(node);
  }

  void call(RpcRequest request, ClientId client) {
    if (request.token().empty()) request.set_token(std::to_string(++last_client_));
    controller_->advance_to(now_);
    controller_->on_request(client, std::move(request));
  }

  void call_as_first_release(RpcRequest request) {
    request.set_caller("alice@login");
    controller_->on_request(new_client(), std::move(request));
  }

  void disconnect(ClientId client, bool is_silent) {
    controller_->on_disconnect(client,
                               {"lost", is_silent ? ErrorCode::timed_out : ErrorCode::other});
  }

  void take_outage(NodeId node, std::string_view& input) {
    switch (take_byte(input) % 6) {
      case 0: restart(); break;
      case 1: replace_daemon(node); break;
      case 2:
        if (const auto link = std::exchange(daemons_.at(node).link, {})) disconnect(*link, true);
        break;
      default: connect(node);
    }
  }

  void take_report(NodeId node, std::string_view& input) {
    const FakeDaemon& daemon = daemons_.at(node);
    proto::NodeJobStatus status;
    status.set_job(1 + take_byte(input) % 4);
    if (!daemon.jobs.empty()) status = take_one_of(input, daemon.jobs).second;
    const std::uint8_t choice = take_byte(input);
    if (choice > 127) *status.mutable_result() = take_result(input);
    if (choice % 3 == 0) status.add_events()->set_drains_node(choice > 239);
    if (choice % 5 == 0) {
      status.add_ended_steps()->set_token("a");
      *status.mutable_ended_steps(0)->mutable_result() = take_result(input);
      status.add_running_steps()->mutable_usage()->set_memory(choice);
      status.mutable_usage()->set_user_us(choice);
      status.set_result_is_clients(choice > 127);
    }
    RpcRequest report;
    switch (choice % 16) {
      case 0: report.set_shutting_down("it was told to"); break;
      case 1: report.mutable_offer_accepted()->set_job(status.job()); break;
      case 2: report.mutable_adopted()->set_client(number(commands_[0])); break;
      case 3: report.mutable_daemon_started()->set_node("n2"); break;
      case 4: report.mutable_host_status()->set_load(1); break;
      case 7: report.set_replacement_failed("it is missing"); break;
      case 5:
      case 6:
        report.mutable_registration()->set_node(inventory_[node].name);
        report.mutable_registration()->set_incarnation(daemon.incarnation);
        report.mutable_registration()->set_protocol(choice > 63 ? 1 : 0);
        *report.mutable_registration()->add_jobs() = status;
        break;
      default: *report.mutable_job_status() = status;
    }
    mutate(report, input);
    call(std::move(report), daemon.link.value_or(commands_[0]));
  }

  // Returns whether there were any messages.
  bool deliver_messages() {
    bool had_any = !to_daemons_.empty();
    for (const auto& [node, response] : std::exchange(to_daemons_, {}))
      daemons_.at(node).state.on_response(response);
    for (auto& [node, daemon] : daemons_) {
      for (RpcRequest& report : std::exchange(daemon.outbox, {})) {
        if (daemon.link) controller_->on_request(*daemon.link, std::move(report));
        had_any = true;
      }
    }
    return had_any;
  }

  void settle() {
    controller_->advance_to(now_);
    for (int turns = 0;
         deliver_messages() || controller_->run_cycle() <= now_ || !to_daemons_.empty();)
      require(++turns < 10'000, "the controller comes to rest");
    require(controller_->jobs().save_error().empty(), "all that it decides can be saved");
  }

  const sched::Inventory& inventory_ = small_cluster();
  const std::array<ClientId, 2> commands_{ClientId{1}, ClientId{2}};
  std::uint64_t last_client_ = commands_.size();
  sched::Time now_{std::chrono::years(56)};
  controller::Database database_ = controller::Database::open(":memory:").value();
  std::optional<controller::Controller> controller_;
  std::map<NodeId, FakeDaemon> daemons_;
  std::deque<std::pair<NodeId, proto::RpcResponse>> to_daemons_;
};

}  // namespace

CorpusAction requests(std::string_view input) {
  FuzzedCluster cluster;
  while (!input.empty()) cluster.take_event(input);
  cluster.require_recovery();
  return CorpusAction::keep;
}

}  // namespace ramify::fuzz
