// Daemons of other versions than the controller, and nodes that have lost theirs at 'ramify down'.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/text.h"
#include "base/version.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class UpgradeTest : public ControllerFixture {
 protected:
  static proto::HostStatus host_with(std::string_view daemon_version, bool is_replaced) {
    proto::HostStatus host;
    host.mutable_executable()->set_version(std::string(daemon_version));
    host.mutable_executable()->set_is_replaced(is_replaced);
    return host;
  }

  void connect(NodeId node, const proto::HostStatus& host) {
    FakeDaemon& daemon = daemons.at(node);
    daemon.link = ClientId{++last_link};
    proto::NodeRegistration registration;
    registration.set_incarnation(daemon.incarnation);
    *registration.mutable_host() = host;
    daemon.state.on_connected(registration);
    run();
  }

  // From here on only n1 takes jobs.
  void upgrade_controller() {
    manager->drain(inventory.named_or_all("n2").value(), "unused");
    run();
    restart(false);
    register_daemon(n2);
  }

  void exec_daemon(const proto::HostStatus& host) {
    controller->on_disconnect(daemons.at(n1).link.value(), {"the link closed"});
    run();
    EXPECT_EQ(outage(), "upgrading: its daemon is being replaced");
    EXPECT_TRUE(nodes->awaited().contains(n1));
    daemons.erase(n1);
    daemons.try_emplace(n1, "n1", random_hex(4));
    connect(n1, host);
  }

  bool is_told_to_replace() { return daemons.at(n1).state.wants_replacement(); }
  std::string outage() {
    const auto found = manager->node_table().outage(n1);
    return found ? fmt::format("{}: {}", found->state, found->reason) : "";
  }

  std::uint64_t last_link = 5000;
};

TEST_F(UpgradeTest, ABusyDaemonTakesJobsAndIsReplacedBetweenTwo) {
  submit(batch_job(4));
  upgrade_controller();
  connect(n1, host_with("0.0.9", true));
  submit(batch_job(4));
  submit(batch_job(8));
  end_script(1, 0);
  EXPECT_THAT(states(1, 3), ElementsAre("completed", "running", "pending"));
  EXPECT_FALSE(is_told_to_replace());
  EXPECT_TRUE(nodes->awaited().empty());

  end_script(2, 0);
  EXPECT_THAT(states(2, 2), ElementsAre("completed", "pending"));
  EXPECT_TRUE(is_told_to_replace());
  exec_daemon(host_with(version(), false));
  EXPECT_THAT(states(3, 1), ElementsAre("running"));
  EXPECT_THAT(started_daemons, IsEmpty());
}

TEST_F(UpgradeTest, ANewFileOfTheSameVersionCountsOnlyForANewController) {
  connect(n1, host_with(version(), true));
  EXPECT_FALSE(is_told_to_replace());
  upgrade_controller();
  connect(n1, host_with(version(), true));
  EXPECT_TRUE(is_told_to_replace());
}

TEST_F(UpgradeTest, ADaemonFromAnotherPathIsReplacedAndKeptIfThatFails) {
  upgrade_controller();
  proto::HostStatus host = host_with(version(), false);
  host.mutable_executable()->set_path("/earlier/ramify");
  connect(n1, host);
  ASSERT_TRUE(is_told_to_replace());
  daemons.at(n1).state.on_replacement_failed("cannot run it");
  submit(batch_job(1));
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
}

TEST_F(UpgradeTest, AHostWithTheWrongVersionSaysSoAndRecoversWhenItIsMended) {
  upgrade_controller();
  connect(n1, host_with("0.0.8", true));
  exec_daemon(host_with("0.0.9", false));
  submit(batch_job(1));
  run(1min);
  EXPECT_THAT(outage(), StartsWith("incompatible: "));
  EXPECT_THAT(outage(), HasSubstr(fmt::format("is 0.0.9, but the controller is {}.", version())));
  EXPECT_FALSE(is_told_to_replace());
  EXPECT_THAT(states(1, 1), ElementsAre("pending"));

  nodes->on_host_status(n1, host_with("0.0.9", true));
  run();
  exec_daemon(host_with(version(), false));
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
}

TEST_F(UpgradeTest, ADaemonThatDoesNotReturnIsStartedAnew) {
  upgrade_controller();
  connect(n1, host_with("0.0.9", true));
  controller->on_disconnect(daemons.at(n1).link.value(), {"the link closed"});
  run(10s);
  EXPECT_THAT(outage(), StartsWith("down: its daemon left to be replaced"));
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
}

// The bytes here were encoded with the schema of release 0.1.0.
class FirstReleaseTest : public UpgradeTest {
 protected:
  static constexpr ClientId old_daemon{7000}, old_command{7001};
  static constexpr std::string_view hello_with_job_1 = "12110a026e311205666972737420072a020801";
  static constexpr std::string_view hello_anew = "120d0a026e311205616761696e2007";
  static constexpr std::string_view script_exited_with_3 =
      "1a350801122f080110031a276661696c65643a206974732073637269707420657869746564207769746820737461"
      "747573203320011801";
  static constexpr std::string_view step_in_job_1 = "0a036140624a0d0a01311201731a0228012a0170";
  static constexpr std::string_view cancel_job_1 = "0a0361406262030a0131";
  static constexpr std::string_view submit_allocation = "0a03614062420d0a0b1a01743206180120012801";

  RpcResponse send(ClientId client, std::string_view hex) {
    RpcRequest request;
    EXPECT_TRUE(deserialize(from_hex(hex).value(), request));
    controller->on_request(client, request, {"127.0.0.1", "127.0.0.1"});
    run();
    return take_response(client);
  }

  void upgrade_under_job_1() {
    submit(batch_job(1));
    upgrade_controller();
    send(old_daemon, hello_with_job_1);
  }
};

TEST_F(FirstReleaseTest, ItsDaemonFinishesItsJobTakesNoOtherAndIsRestartedOnce) {
  upgrade_under_job_1();
  submit(batch_job(1));
  EXPECT_THAT(outage(), StartsWith("upgrading: upgrade pending: its daemon is of an older"));
  EXPECT_EQ(manager->node_table()[n1].software.version, "0.1.0");
  EXPECT_TRUE(send(old_daemon, script_exited_with_3).command().has_shut_down());
  EXPECT_EQ(ending_of(1), "job 1 failed: its script exited with status 3");
  EXPECT_EQ(stored(1).result().reason(), JobResult::SCRIPT_FAILED);

  controller->on_disconnect(old_daemon, {"the link closed"});
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  EXPECT_TRUE(send(ClientId{7002}, hello_anew).has_done());
  run(1min);
  EXPECT_THAT(outage(), HasSubstr("is 0.1.0, but the controller is"));
  EXPECT_THAT(states(2, 1), ElementsAre("pending"));
}

TEST_F(FirstReleaseTest, ItsLauncherIsGrantedAStepAndReportsItsEnd) {
  upgrade_under_job_1();
  // The lease and the parts: job 1 has the first CPU of n1, at 127.0.0.1 port 7.
  EXPECT_THAT(to_hex(send(old_command, step_in_job_1).verbatim()),
              HasSubstr("0a17080122130a093132372e302e302e3110071a040a020001"
                        "120c0a026e3110011a040a020001"));
  EXPECT_TRUE(send(old_command, "0a0361406252110801120173220a080110031a046f6f7073").has_done());
  EXPECT_EQ(format_result("1", stored(1).step_failure()), "failed in step 1.0: oops");
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
}

TEST_F(FirstReleaseTest, ItsLauncherAndDaemonAreToldOfACancellationInWords) {
  upgrade_under_job_1();
  send(old_command, step_in_job_1);
  EXPECT_TRUE(send(ClientId{7002}, cancel_job_1).has_done());
  // The kind, the status 143, and "job 1 was cancelled by a@b".
  EXPECT_THAT(to_hex(take_response(old_command).verbatim()),
              testing::MatchesRegex(
                  "42..0802108f011a1a6a6f622031207761732063616e63656c6c656420627920614062.*"));
  EXPECT_EQ(take_response(old_daemon).command().end().result().why(), "was cancelled by a@b");
}

TEST_F(FirstReleaseTest, ItsAllocationIsClaimedAgainByItsTokenAndEndsWithItsResult) {
  EXPECT_EQ(send(old_command, submit_allocation).started().id(), 1U);
  restart();
  EXPECT_EQ(send(old_command, submit_allocation).started().id(), 1U);
  send(old_command, "0a03614062521008011801220a080110031a046f6f7073");
  EXPECT_EQ(ending_of(1), "job 1 failed: oops");
  EXPECT_EQ(stored(1).result().status(), 3);
}

TEST_F(FirstReleaseTest, ALauncherThatDoesNotFitTheDaemonsIsRefusedBeforeItsStepBegins) {
  submit(batch_job(1));
  EXPECT_THAT(send(old_command, step_in_job_1).error(),
              StartsWith("this command is of Ramify 0.1.0"));
  upgrade_controller();
  send(old_daemon, hello_with_job_1);
  EXPECT_TRUE(request_step(user, 1, 1).has_needs_first_release());
  EXPECT_EQ(stored(1).next_step(), 0U);
}

TEST_F(FirstReleaseTest, ItsSinfoIsRefusedWithAdvice) {
  EXPECT_THAT(send(old_command, "0a03614062da0100").error(), HasSubstr("Run it again with"));
}

class CleaningTest : public ControllerFixture {
 protected:
  // n1 is silent when the cluster goes down, and the daemon of n2 leaves as it is told to.
  CleaningTest() {
    cut_off(n1);
    RpcRequest down;
    down.mutable_down();
    call(down);
    controller->on_disconnect(daemons.at(n2).link.value(), {"the link closed"});
    run();
  }

  std::vector<std::string> answers() {
    std::vector<std::string> texts;
    texts.reserve(responses.size());
    for (const auto& [client, response] : responses)
      texts.push_back(response.has_done() ? "done" : response.notice());
    return texts;
  }
};

TEST_F(CleaningTest, DownWaitsUntilANodeWithoutADaemonIsClean) {
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  EXPECT_THAT(answers(), IsEmpty());
  proto::DaemonStartResult result;
  result.set_node("n1");
  nodes->on_start_result(std::nullopt, result);
  run();
  EXPECT_THAT(answers(), ElementsAre("done"));
}

TEST_F(CleaningTest, DownNamesANodeThatGivesNoAnswer) {
  run(10s);
  EXPECT_THAT(
      answers(),
      ElementsAre("jobs may be left on n1 until the next 'ramify up': no answer came in 10s",
                  "done"));
}

}  // namespace
}  // namespace ramify::controller
