#include "launcher/client/request_check.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "launcher/node/command_check.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using RequestCheckTest = ControllerFixture;

TEST_F(RequestCheckTest, WhatIsTooLargeOrMalformedIsRefusedAndLeavesNothing) {
  using Rpc = RpcRequest&;
  const auto job = [](Rpc rpc) { return rpc.mutable_submit()->mutable_job(); };
  const auto script = [](Rpc rpc) { return rpc.mutable_submit()->mutable_script(); };
  const std::string long_text(5000, 'x');
  const std::vector<std::pair<std::function<void(Rpc)>, std::string>> faults{
      {[&](Rpc rpc) { script(rpc)->set_text(std::string(17 * mebibyte, 'x')); }, "at most 16 MiB"},
      {[&](Rpc rpc) { script(rpc)->add_environment(std::string(9 * mebibyte, 'x')); },
       "Unset the largest"},
      {[&](Rpc rpc) { script(rpc)->clear_command(); }, "no command"},
      {[&](Rpc rpc) { job(rpc)->set_state(proto::Job::RUNNING); }, "not for a user"},
      {[&](Rpc rpc) { job(rpc)->add_nodes(); }, "not for a user"},
      {[&](Rpc rpc) { job(rpc)->add_steps(); }, "not for a user"},
      {[&](Rpc rpc) { job(rpc)->mutable_task(); }, "not for a user"},
      {[&](Rpc rpc) { job(rpc)->mutable_result(); }, "not for a user"},
      {[&](Rpc rpc) { job(rpc)->set_not_before(INT64_MAX); }, "too far away"},
      {[&](Rpc rpc) { job(rpc)->set_warning_lead_ms(INT64_MAX); }, "too far away"},
      {[&](Rpc rpc) { job(rpc)->mutable_warning()->set_number(-1); }, "signal"},
      {[&](Rpc rpc) { job(rpc)->mutable_request()->add_components()->add_components(); }, "nested"},
      {[&](Rpc rpc) { rpc.set_token(long_text); }, "token"},
      {[&](Rpc rpc) { rpc.mutable_step()->set_program(long_text); },
       "the step's name has 5000 bytes"},
      {[&](Rpc rpc) { rpc.mutable_drain()->set_reason(long_text); }, "the reason has 5000 bytes"},
      {[&](Rpc rpc) { rpc.mutable_reserve()->set_end(INT64_MAX); }, "needs a name"},
      {[&](Rpc rpc) { rpc.mutable_update()->set_time_limit_change_ms(INT64_MIN); }, "too far away"},
      {[&](Rpc rpc) { rpc.mutable_update()->mutable_request()->add_components(); }, "components"},
      {[&](Rpc rpc) {
         for (int i = 0; i <= 250'000; ++i) rpc.mutable_cancel()->add_jobs();
       },
       "in several parts"}};
  for (const auto& [spoil, words] : faults) {
    RpcRequest rpc = batch_job(1);
    spoil(rpc);
    EXPECT_THAT(call(rpc).error(), HasSubstr(words));
  }
  EXPECT_EQ(submit(batch_job(1)), 1U);
}

TEST_F(RequestCheckTest, AResultOfAnUnknownKindIsAFailure) {
  submit(batch_job(1));
  JobResult result;
  result.set_kind(static_cast<JobResult::Kind>(99));
  result.set_status(INT32_MIN);
  result.set_why(std::string(mebibyte, 'x'));
  daemons.at(n1).end(1, result);
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("failed"));
  EXPECT_EQ(stored(1).result().status(), 255);
  EXPECT_EQ(stored(1).result().why().size(), 64 * kibibyte);
}

TEST_F(RequestCheckTest, ANodeGetsNoMoreJobsThanItsDaemonHasDescriptorsFor) {
  for (auto& [node, daemon] : daemons) {
    RpcRequest rpc;
    rpc.mutable_registration()->set_node(inventory[node].name);
    rpc.mutable_registration()->set_incarnation(daemon.incarnation);
    rpc.mutable_registration()->set_protocol(1);
    rpc.mutable_registration()->set_max_jobs(1);
    call(rpc, *daemon.link);
  }
  submit(batch_job(1, "1-3"));
  EXPECT_EQ(manager->queue().running().size(), 2U);
  EXPECT_THAT(manager->node_table().outage(n1).value().reason, HasSubstr("ulimit -Hn"));
  end_script(1, 0);
  EXPECT_THAT(states(1, 3), ElementsAre("completed", "running", "running"));
}

TEST(NormalizeCommand, AStartThatCannotBeCarriedOutEndsItsJob) {
  proto::NodeCommand command;
  command.mutable_start()->set_time_left_ms(INT64_MAX);
  EXPECT_EQ(node::normalize_command(command).kind_case(), proto::NodeCommand::KIND_NOT_SET);
  command.mutable_start()->set_job(7);
  EXPECT_EQ(Duration(node::normalize_command(command).start().time_left_ms()),
            std::chrono::years(100));
  command.mutable_start()->mutable_script();
  EXPECT_EQ(node::normalize_command(command).end().job(), 7U);
  EXPECT_EQ(node::normalize_command(command).end().result().reason(), JobResult::START_FAILED);
}

}  // namespace
}  // namespace ramify::controller
