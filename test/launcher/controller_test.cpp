#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <deque>

#include "launcher/cmd/datetime.h"
#include "launcher/controller/bootstrap_planner.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/submission.h"
#include "tree/net/secure_channel.h"

namespace ramify::sched {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

// A JobManager with a model of the disk and of the node daemons. A crash loses unsent commands.
class FakeCluster {
 public:
  static constexpr std::uint32_t node_count = 3;

  FakeCluster() { restart(); }

  void submit(std::uint32_t nodes, std::uint32_t ranks_per_node, const std::string& array = "") {
    proto::Submission submission;
    submission.set_array(array);
    submission.mutable_job()->set_is_batch(true);
    Request& request = *submission.mutable_job()->mutable_request();
    request.set_min_nodes(nodes);
    request.set_max_nodes(nodes);
    request.set_ranks_per_node(ranks_per_node);
    const auto jobs = manager_->validate(submission, {}).value();
    for (const proto::Job& job : jobs) disk_[job.id()] = job;
    manager_->enqueue(jobs);
  }

  // A pass starts no task of an array that is at its throttle, or beyond it.
  void run_pass() {
    const auto before = running_by_array();
    manager_->advance_to(now_ += 1s);
    manager_->process_timers(true);
    for (const auto& [id, job] : manager_->queue().jobs()) {
      const proto::Job::ArrayTask& task = job.record().task();
      if (task.throttle() == 0 || !job.has_unsaved_start()) continue;
      const std::uint32_t were =
          before.contains(task.first_job()) ? before.at(task.first_job()) : 0;
      RC_ASSERT(running_by_array().at(task.first_job()) <= std::max(were, task.throttle()));
    }
  }

  void update_a_job(std::uint32_t pick) {
    const auto& jobs = manager_->queue().jobs();
    if (jobs.empty()) return;
    const auto& [id, job] = *std::next(jobs.begin(), static_cast<int>(pick % jobs.size()));
    if (job.is(proto::Job::ENDED)) return;
    proto::JobUpdate change;
    change.set_priority(static_cast<int>(pick % 3));
    change.set_time_limit_ms(Duration(1000h).count() * (pick % 2));
    if (job.record().has_task()) change.set_throttle(pick % 4);
    if (job.is(proto::Job::PENDING))
      change.set_not_before(client::store_time(now_ + pick % 5 * 1s));
    RC_ASSERT(manager_->update(id, change, "the test").has_value());
  }

  // Starts, grows or ends a step. The steps of a job hold only its CPUs, and each at most once.
  void change_a_step(std::uint32_t pick) {
    for (const auto& [id, job] : manager_->queue().jobs()) {
      if (!job.is_ready()) continue;
      const proto::Job& record = job.record();
      if (record.steps().empty() || pick % 3 == 0) {
        proto::StepRequest request;
        request.set_token(fmt::to_string(++tokens_));
        request.mutable_request()->set_ranks(1);
        RC_ASSERT(manager_->job_for_steps(id).start_step(request).has_value());
      } else if (pick % 3 == 1) {
        proto::GrowRequest request;
        request.set_step_token(record.steps(0).token());
        for (const auto& node : record.nodes()) (*request.mutable_cpus())[node.name()] = pick % 4;
        manager_->job_for_steps(id).grow_step(request);
      } else {
        manager_->job_for_steps(id).end_step(std::string(record.steps(0).token()), {});
      }
      check_steps(record);
    }
  }

  // The node's daemon is cut off and returns, or else it dies with its jobs and is started anew.
  void lose_node(NodeId node, bool daemon_dies) {
    fail_to_save();  // No event comes between a start and the attempt to save it.
    for (const JobId id : manager_->node_table()[node].jobs) lost_jobs_.insert(number(id));
    for (const auto& [id, job] : disk_) {
      if (std::ranges::count(job.nodes(), inventory_[node].name, &proto::NodeAllocation::name) > 0)
        lost_jobs_.insert(id);
    }
    manager_->on_node_down(node, "the test");
    std::erase_if(commands_, [&](const auto& entry) { return entry.first == node; });
    if (daemon_dies) {
      node_jobs_[node].clear();
      ++incarnations_[node];
    }
    register_daemon(node);
  }

  void requeue_a_job() {
    for (auto& [id, job] : manager_->queue().jobs()) {
      if (!job.run.is_dispatched || job.is(proto::Job::ENDED)) continue;
      proto::JobResult::Requeue terms;
      terms.set_token(fmt::to_string(++tokens_));
      RC_ASSERT(manager_->requeue(id, terms, "the test").has_value());
      return;
    }
  }

  void save() {
    const controller::Records records = manager_->unsaved();
    for (const proto::Job& job : records.jobs) disk_[job.id()] = job;
    for (const proto::NodeRecord& node : records.nodes) nodes_on_disk_[node.name()] = node;
    manager_->on_saved();
  }

  void fail_to_save() { manager_->on_save_failed({"the disk is full"}); }

  void restart() {
    controller::Records saved;
    for (const auto& [id, job] : disk_) {
      if (job.state() != proto::Job::ENDED) saved.jobs.push_back(job);
    }
    for (const auto& [name, node] : nodes_on_disk_) saved.nodes.push_back(node);
    commands_.clear();
    manager_.emplace(inventory_, saved, static_cast<std::uint32_t>(disk_.size() + 1), now_,
                     controller::JobManager::Actions{
                         .command =
                             [this](NodeId node, const proto::NodeCommand& command) {
                               commands_.emplace_back(node, command);
                             },
                         .start_script =
                             [this](NodeId node, proto::NodeCommand command, const proto::Job&) {
                               command.mutable_start()->mutable_script();
                               commands_.emplace_back(node, command);
                             },
                         .on_change = [](const controller::Job&) {}});
    for (const NodeId node : {NodeId{2}, NodeId{0}, NodeId{1}}) register_daemon(node);
  }

  void deliver_a_command() {
    if (commands_.empty()) return;
    const auto [node, command] = commands_.front();
    commands_.pop_front();
    if (command.has_forget()) {
      forget(node, command.forget(), command.restarts() + 1);
    } else if (command.has_end()) {
      forget(node, command.end().job(), command.restarts());
      end(node, command.end().job(), command.restarts(), command.end().result());
    } else if (command.has_start()) {
      forget(node, command.start().job(), command.restarts());
      if (!node_jobs_[node].contains(command.start().job()))
        start(node, command.start(), command.restarts());
    }
  }

  void end_a_script() {
    for (auto& [node, node_jobs] : node_jobs_) {
      for (auto& [job, node_job] : node_jobs) {
        if (!node_job.has_script || node_job.record.clean()) continue;
        end(node, job, node_job.record.restarts(), {});
        return;
      }
    }
  }

  // With no controller to tell them otherwise, the nodes without the script run into the limit.
  void end_all_unheard() {
    for (auto& [node, node_jobs] : node_jobs_) {
      for (auto& [job, node_job] : node_jobs) {
        node_job.record.mutable_result()->set_kind(node_job.has_script ? proto::JobResult::COMPLETED
                                                                       : proto::JobResult::TIMEOUT);
        node_job.record.set_clean(true);
      }
    }
  }

  std::string state_of_job(std::uint32_t id) const { return client::state_of(disk_.at(id)); }
  bool is_at_rest() const { return commands_.empty() && manager_->queue().jobs().empty(); }

  void check_that_each_ran_once() {
    for (const auto& [id, job] : disk_) {
      RC_ASSERT(job.steps().empty());
      if (lost_jobs_.contains(id) && client::state_of(job) == "node_fail") continue;
      RC_ASSERT(runs_.contains({id, job.restarts()}));
      RC_ASSERT(client::state_of(job) == "completed");
    }
    for (const auto& [node, node_jobs] : node_jobs_) RC_ASSERT(node_jobs.empty());
  }

 private:
  struct NodeJob {
    proto::NodeJobStatus record;
    CpuSet cpus;
    bool has_script = false;
  };

  static Inventory make_inventory() {
    std::vector<Node> nodes(node_count, {.total = {.cores = 4, .memory = unlimited_memory}});
    for (std::uint32_t i = 0; i < node_count; ++i) nodes[i].name = fmt::format("n{}", i);
    return Inventory(std::move(nodes));
  }

  void register_daemon(NodeId node) {
    proto::NodeRegistration registration;
    registration.set_incarnation(std::to_string(incarnations_[node]));
    for (const auto& [job, node_job] : node_jobs_[node]) *registration.add_jobs() = node_job.record;
    manager_->on_registration(node, registration);
  }

  std::map<std::uint32_t, std::uint32_t> running_by_array() const {
    std::map<std::uint32_t, std::uint32_t> counts;
    for (const JobId id : manager_->queue().running())
      ++counts[manager_->queue().find(id)->record().task().first_job()];
    return counts;
  }

  static void check_steps(const proto::Job& job) {
    std::map<std::string, CpuSet> free;
    for (const auto& node : job.nodes())
      free[node.name()] = load_ranges<Cpu>(node.resources().cpus());
    for (const proto::JobStep& step : job.steps()) {
      for (const proto::NodeAllocation& node : step.nodes()) {
        const CpuSet held = load_ranges<Cpu>(node.resources().cpus());
        RC_ASSERT(!held.empty() && (held - free[node.name()]).empty());
        free[node.name()] = free[node.name()] - held;
      }
    }
  }

  void forget(NodeId node, std::uint32_t job, std::uint32_t runs) {
    std::erase_if(node_jobs_[node], [&](const auto& entry) {
      const proto::NodeJobStatus& record = entry.second.record;
      return record.job() == job && record.clean() && record.restarts() < runs;
    });
  }

  void start(NodeId node, const proto::JobStart& command, std::uint32_t run) {
    const CpuSet cpus = load_ranges<Cpu>(command.resources().cpus());
    RC_ASSERT(!cpus.empty());
    for (const auto& [job, other] : node_jobs_[node])
      RC_ASSERT(other.record.clean() || !other.cpus.intersects(cpus));
    NodeJob& node_job =
        node_jobs_[node][command.job()] = {.cpus = cpus, .has_script = command.has_script()};
    node_job.record.set_job(command.job());
    node_job.record.set_restarts(run);
    const bool is_repeat = command.has_script() && !runs_.emplace(command.job(), run).second;
    RC_ASSERT(!is_repeat);
    manager_->on_job_status(node, node_job.record);
  }

  void end(NodeId node, std::uint32_t job, std::uint32_t run, const proto::JobResult& result) {
    proto::NodeJobStatus& record = node_jobs_[node][job].record;
    if (record.has_result()) return;
    record.set_job(job);
    record.set_restarts(run);
    *record.mutable_result() = result;
    record.set_clean(true);
    manager_->on_job_status(node, record);
  }

  const Inventory inventory_ = make_inventory();
  Time now_{1h};
  std::optional<controller::JobManager> manager_;
  std::map<std::uint32_t, proto::Job> disk_;
  std::map<std::string, proto::NodeRecord> nodes_on_disk_;
  std::deque<std::pair<NodeId, proto::NodeCommand>> commands_;
  std::map<NodeId, std::map<std::uint32_t, NodeJob>> node_jobs_;
  std::set<std::pair<std::uint32_t, std::uint32_t>> runs_;  // Of scripts, as job and run.
  std::map<NodeId, int> incarnations_;
  std::set<std::uint32_t> lost_jobs_;  // They were on a node when it was lost.
  int tokens_ = 0;
};

RC_GTEST_PROP(JobManager, RunsEachJobOnceOnCpusOfItsOwnWheneverTheControllerDies, ()) {
  FakeCluster cluster;
  const auto act = [&](int action) {
    if (action == 0) cluster.run_pass();
    if (action == 1) cluster.save();
    if (action == 2) cluster.end_a_script();
    if (action == 3 || action == 4) cluster.deliver_a_command();
  };
  const bool loses_nodes = *rc::gen::arbitrary<bool>();
  for (const int action :
       *rc::gen::container<std::vector<int>>(200, rc::gen::resize(100, rc::gen::inRange(0, 12)))) {
    const std::uint32_t pick = *rc::gen::resize(100, rc::gen::inRange(0U, 600U));
    switch (action) {
      case 5:
        cluster.submit(*rc::gen::element(1U, 2U, 3U), *rc::gen::element(1U, 2U, 4U),
                       *rc::gen::element<std::string>("", "", "1-3", "1-4%2"));
        break;
      case 6: cluster.restart(); break;
      case 7: cluster.fail_to_save(); break;
      case 8: cluster.requeue_a_job(); break;
      case 9: cluster.update_a_job(pick); break;
      case 10: cluster.change_a_step(pick); break;
      case 11:
        if (loses_nodes) cluster.lose_node(NodeId{pick % 3}, pick % 2 == 0);
        break;
      default: act(action);
    }
  }
  for (int action = 0; !cluster.is_at_rest(); ++action) {
    RC_ASSERT(action < 20'000);
    act(action % 5);
  }
  cluster.check_that_each_ran_once();
}

TEST(JobManager, OnlyTheScriptsNodeSaysWhetherItEndedInTime) {
  FakeCluster cluster;
  cluster.submit(3, 1);
  cluster.run_pass();
  cluster.save();
  for (int node = 0; node < 3; ++node) cluster.deliver_a_command();
  cluster.end_all_unheard();
  cluster.restart();
  cluster.save();
  EXPECT_EQ(cluster.state_of_job(1), "completed");
}

TEST(BootstrapPlanner, SpreadsTheWorkOverDaemonsAndTakesBackWhatTheyCannotDo) {
  std::map<NodeId, controller::BootstrapPlanner::Helper> helpers;
  controller::BootstrapPlanner planner(
      [&](controller::BootstrapPlanner::Helper helper, NodeId node) { helpers[node] = helper; });
  for (std::uint32_t node = 0; node < 100; ++node) planner.want(NodeId{node}, false);
  EXPECT_EQ(helpers.size(), controller::BootstrapPlanner::fanout);

  planner.add_helper(NodeId{0});
  EXPECT_EQ(helpers.size(), 2 * controller::BootstrapPlanner::fanout);
  EXPECT_EQ(helpers.at(NodeId{16}), NodeId{0});

  EXPECT_FALSE(planner.on_result(NodeId{0}, NodeId{16}, false));
  EXPECT_TRUE(planner.on_result(std::nullopt, NodeId{0}, true));
  EXPECT_EQ(helpers.at(NodeId{16}), std::nullopt);
  EXPECT_TRUE(planner.on_result(std::nullopt, NodeId{16}, false));
  EXPECT_EQ(planner.wanted().size(), 98U);
}

TEST(Submission, Arrays) {
  EXPECT_THAT(controller::parse_array("3,1,8-20:4,1%2")->indexes, ElementsAre(1, 3, 8, 12, 16, 20));
  EXPECT_EQ(controller::parse_array("0-9%2")->throttle, 2U);
  for (const char* text : {"", "a", "5-1", "1-", "1-5:0", "1,,2", "1%x", "-1", "0-4294967295"}) {
    EXPECT_FALSE(controller::parse_array(text)) << text;
  }
}

TEST(Submission, Dependencies) {
  std::vector<std::string> spelled;
  const controller::DependencySpec all =
      controller::parse_dependencies("AfterOK:1:2_3,7,singleton").value();
  std::ranges::transform(all.list, std::back_inserter(spelled), controller::format_dependency);
  EXPECT_THAT(spelled, ElementsAre("afterok:1", "afterok:2_3", "afterany:7", "singleton"));
  EXPECT_TRUE(controller::parse_dependencies("afterok:1?afternotok:2")->one_is_enough);
  for (const char* text : {"afterok", "later:1", "singleton:1", "afterok:1,afterok:2?afterok:3"}) {
    EXPECT_FALSE(controller::parse_dependencies(text)) << text;
  }
}

TEST(Datetime, IsReadInLocalTime) {
  const Time noon = cmd::parse_datetime("2030-06-15T12:00", Time()).value();
  EXPECT_EQ(client::format_time(noon), "2030-06-15 12:00:00");
  const std::map<std::string, Duration> offsets{{"now", 0h},       {"+90m", 90min},
                                                {"NOW+1h", 1h},    {"18:00", 6h},
                                                {"11:00:00", 23h}, {"2030-06-16", 12h}};
  for (const auto& [text, offset] : offsets)
    EXPECT_EQ(cmd::parse_datetime(text, noon), noon + offset) << text;
  for (const char* text : {"", "soon", "25:00", "2030-02-30", "+", "12"})
    EXPECT_FALSE(cmd::parse_datetime(text, noon)) << text;
}

TEST(EncryptedMessage, OpensOnlyWholeAndWithItsSecret) {
  const tree::net::Secret secret = tree::net::random_secret();
  const std::string message = tree::net::encrypt_message(secret, "request");
  EXPECT_EQ(tree::net::decrypt_message(secret, message), "request");
  EXPECT_FALSE(tree::net::decrypt_message(tree::net::random_secret(), message));
  for (std::size_t i = 0; i < message.size(); ++i) {
    std::string altered = message;
    altered[i] = static_cast<char>(~altered[i]);
    EXPECT_FALSE(tree::net::decrypt_message(secret, altered));
    EXPECT_FALSE(tree::net::decrypt_message(secret, message.substr(0, i)));
  }
}

}  // namespace
}  // namespace ramify::sched
