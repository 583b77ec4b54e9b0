// Reloads: what a changed file does to the queue, and the order in which a controller acts.

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "launcher/controller/local_disk.h"
#include "launcher/controller/reconnect_wait.h"
#include "launcher/controller/reload_manager.h"
#include "launcher/controller/setup_review.h"
#include "sched/config.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// Job 1 runs on n1 and n2, with CPUs 2 and 3, GPU 1 and 600M of each. Job 2 waits for 4 CPUs.
Result<std::vector<std::string>> review_file(const std::string& text, bool force = false) {
  Records queue;
  proto::Job& running = queue.jobs.emplace_back();
  running.set_id(1);
  running.set_state(proto::Job::RUNNING);
  for (const char* name : {"n1", "n2"}) {
    NodeAllocation& node = *running.add_nodes();
    node.set_name(name);
    store_ranges(CpuSet({2, 4}), *node.mutable_resources()->mutable_cpus());
    store_ranges(RangeSet<GpuIndex>({1, 2}), *node.mutable_resources()->mutable_gpus());
    node.mutable_resources()->set_memory(std::uint64_t{600} << 20U);
  }
  proto::Job& pending = queue.jobs.emplace_back();
  pending.set_id(2);
  pending.mutable_request()->set_ranks(4);
  pending.mutable_request()->set_max_nodes(1);
  const auto read = [&](const std::filesystem::path& path) -> Result<std::string> {
    if (path != "conf") return fail("absent");
    return text;
  };
  return review_setup(sched::read_config("conf", read).value().inventory, queue, force);
}

TEST(SetupReview, AFileThatKeepsWhatJobsHoldNeedsNoWord) {
  EXPECT_THAT(review_file("NodeName=n[1-2] CPUs=4 RealMemory=600 Gres=gpu:2").value(), IsEmpty());
  EXPECT_THAT(review_file("NodeName=n[1-9] CPUs=8 Gres=gpu:4 State=DRAIN").value(), IsEmpty());
}

TEST(SetupReview, TakingAwayWhatAJobHoldsNeedsForce) {
  for (const auto& [file, conflict] : std::vector<std::pair<std::string, std::string>>{
           {"NodeName=n3 CPUs=4", "removing n[1-2] ends job 1"},
           {"NodeName=n[1-2] CPUs=3 Gres=gpu:2", "n1 loses CPU 3, under job 1"},
           {"NodeName=n[1-2] CPUs=8 CpuSpecList=2 Gres=gpu:2", "n1 loses CPU 2, under job 1"},
           {"NodeName=n[1-2] CPUs=4 Gres=gpu:1", "n1 loses GPU 1, under job 1"},
           {"NodeName=n[1-2] CPUs=4 Gres=gpu:2 RealMemory=500", "n1 has 500"}}) {
    EXPECT_THAT(review_file(file).error().message, HasSubstr(conflict));
    EXPECT_THAT(review_file(file, true).value().front(), StartsWith(conflict));
  }
}

TEST(SetupReview, NamesThePendingJobsThatNoLongerFit) {
  EXPECT_THAT(review_file("NodeName=n[1-2] CPUs=3 Gres=gpu:2", true).value().back(),
              StartsWith("job 2 no longer fits, and will wait: "));
}

TEST(LocalDisk, OnlyNetworkFileSystemsAreNamed) {
  constexpr std::uint32_t fuse = 0x65735546;
  EXPECT_EQ(network_file_system(0x6969, ""), "NFS");
  EXPECT_EQ(network_file_system(0x0bd00bd0, ""), "Lustre");
  EXPECT_EQ(network_file_system(fuse, "fuse.sshfs"), "sshfs");
  EXPECT_EQ(network_file_system(fuse, "fuse.fuse-overlayfs"), "");
  EXPECT_EQ(network_file_system(0xef53, ""), "");
}

class Reloads : public testing::Test {
 protected:
  void request(std::uint64_t client, const std::string& file = "") {
    RpcRequest rpc;
    rpc.set_token(std::to_string(client));
    rpc.mutable_reload()->set_file(file);
    reloads.on_request(ClientId{client}, rpc);
  }

  std::vector<std::string> take_errors() {
    std::vector<std::string> errors;
    for (const auto& [client, response] : std::exchange(responses.entries, {}))
      errors.push_back(fmt::format("{}: {}", number(client), response.reloaded().error()));
    return errors;
  }

  ResponseQueue responses;
  std::vector<std::string> checked;
  std::optional<proto::ReloadState> replaced;
  ReloadManager reloads{responses,
                        {.check = [this](const auto& wanted) { checked.push_back(wanted.file()); },
                         .replace = [this](auto state) { replaced = std::move(state); },
                         .log = [](const auto&) {}}};
};

TEST_F(Reloads, OnlyEqualRequestsThatPrecedeTheCheckShareIt) {
  request(1, "a");
  request(2, "b");
  request(3, "a");
  reloads.advance({});
  request(4, "a");
  reloads.on_request(std::nullopt, {});
  reloads.on_checked({});
  reloads.advance({});
  EXPECT_THAT(checked, ElementsAre("a"));
  EXPECT_THAT(replaced.value().tokens(), ElementsAre("1", "3"));
  EXPECT_TRUE(replaced.value().repeats());
}

TEST_F(Reloads, AFailedCheckLetsJobsStartBeforeTheNextOne) {
  request(1, "a");
  request(2, "b");
  reloads.advance({});
  EXPECT_TRUE(reloads.is_active());
  proto::ReloadResult result;
  result.set_error("a:1: bad");
  reloads.on_checked(result);
  EXPECT_TRUE(reloads.advance({}));
  EXPECT_FALSE(reloads.is_active());
  EXPECT_THAT(take_errors(), ElementsAre("1: nothing was reloaded: a:1: bad"));
  reloads.advance({});
  EXPECT_THAT(checked, ElementsAre("a", "b"));
  EXPECT_FALSE(replaced);
}

TEST_F(Reloads, AnObstacleEndsThemAllEvenDuringACheck) {
  request(1);
  reloads.advance({});
  request(2);
  reloads.advance(fail("down"));
  reloads.on_checked({});
  reloads.advance({});
  EXPECT_THAT(take_errors(),
              ElementsAre("2: nothing was reloaded: down", "1: nothing was reloaded: down"));
  EXPECT_FALSE(replaced);
}

TEST(ReconnectWait, LaunchersAreServedBeforeThoseWhoMaySignalThem) {
  const Time start{std::chrono::hours(1)};
  ReconnectWait wait;
  wait.expect_node("n1");
  wait.expect_step("token");
  wait.begin(start);
  RpcRequest rpc;
  rpc.mutable_cancel();
  wait.hold(ClientId{1}, rpc);
  wait.hold(ClientId{2}, rpc);
  wait.on_disconnect(ClientId{2});
  wait.on_registration("n1");
  EXPECT_FALSE(wait.is_over(start));
  EXPECT_TRUE(wait.is_over(start + std::chrono::seconds(2)));
  rpc.mutable_step()->set_token("token");
  wait.hold(ClientId{3}, rpc);
  EXPECT_TRUE(wait.is_over(start));
  EXPECT_THAT(wait.release(), ElementsAre(testing::Key(ClientId{3}), testing::Key(ClientId{1})));
  EXPECT_FALSE(wait.is_active());
}

using ReloadedController = ControllerFixture;

TEST_F(ReloadedController, AWaitForAllJobsIsStillForThoseThatItFirstFound) {
  submit(batch_job(1));
  submit(batch_job(1));
  proto::RpcRequest wait;
  wait.mutable_wait();
  call(wait, ClientId{10});
  end_script(1, W_EXITCODE(3, 0));
  submit(batch_job(1));
  restart();
  EXPECT_FALSE(call(wait).has_waited());
  end_script(2, 0);
  EXPECT_EQ(take_response(user).waited().result().status(), 3);
}

}  // namespace
}  // namespace ramify::controller
