// What 'scontrol update', 'suspend' and 'resume' do to a job, from their words to the stored
// record.

#include <chrono>
#include <string>

#include "base/environment.h"
#include "launcher/cmd/slurm/scontrol_update.h"
#include "launcher/controller/job_start.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class JobUpdateTest : public ControllerFixture {
 protected:
  // Returns the error, if there is one.
  std::string update(const std::string& job, std::string_view settings) {
    proto::RpcRequest rpc;
    rpc.mutable_update()->mutable_jobs()->add_jobs(job);
    for (const std::string_view each : words(settings)) {
      const std::string_view key = variable_name(each);
      const Status read = cmd::slurm::read_job_setting(*rpc.mutable_update(), key,
                                                       std::string(each.substr(key.size() + 1)));
      if (!read) return read.error().message;
    }
    return call(rpc).error();
  }

  std::string suspend(const std::string& job, bool suspended) {
    proto::RpcRequest rpc;
    rpc.mutable_update()->mutable_jobs()->add_jobs(job);
    rpc.mutable_update()->set_suspended(suspended);
    return call(rpc).error();
  }

  void submit_after(const std::string& dependencies, const std::string& array = "") {
    proto::RpcRequest rpc = batch_job(1, array);
    rpc.mutable_submit()->set_dependencies(dependencies);
    ASSERT_EQ(call(rpc).error(), "");
  }
};

TEST_F(JobUpdateTest, APendingJobStartsWithItsNewRequest) {
  submit(batch_job(8));
  submit(batch_job(6));
  submit(batch_job(8));
  EXPECT_THAT(update("3", "Name=kept NumTasks=99"), HasSubstr("can never run"));
  EXPECT_EQ(stored(3).name(), "");
  EXPECT_EQ(update("3", "ExcNodeList=n2 numtasks=2"), "");
  EXPECT_THAT(states(3, 1), ElementsAre("pending"));
  EXPECT_EQ(update("3", "ExcNodeList="), "");
  EXPECT_EQ(cpus_of(stored(3).nodes(0)), "6-7");
  EXPECT_THAT(update("3", "NumTasks=1"), HasSubstr("has started already"));
}

TEST_F(JobUpdateTest, AScriptGetsTheVariablesOfItsNewRequest) {
  submit(batch_job(8));
  submit(batch_job(8));
  submit(batch_job(2));
  EXPECT_EQ(update("3", "TasksPerNode=2"), "");
  proto::Job job = stored(3);
  job.mutable_request()->set_memory_per_cpu(10U << 20U);  // These nodes have no memory to give.
  job.set_has_slurm_variables(true);
  job.add_nodes()->set_name("n1");
  proto::BatchScript script;
  script.add_environment("SLURM_MEM_PER_NODE=99");
  script.add_environment("SLURM_NTASKS_PER_NODE=1");
  proto::JobStart start;
  add_script(start, job, script);
  EXPECT_THAT(start.script().environment(),
              testing::UnorderedElementsAre("SLURM_MEM_PER_CPU=10", "SLURM_NTASKS_PER_NODE=2"));
}

TEST_F(JobUpdateTest, NumCpusIsDividedAmongTheTasks) {
  proto::ResourceRequest request;
  request.set_ranks(4);
  proto::JobUpdate change;
  EXPECT_FALSE(cmd::slurm::read_cpu_total(change, request, "6"));
  ASSERT_TRUE(cmd::slurm::read_job_setting(change, "NumTasks", "2"));
  ASSERT_TRUE(cmd::slurm::read_cpu_total(change, request, "6"));
  EXPECT_EQ(change.request().cpus_per_rank(), 3U);
}

TEST_F(JobUpdateTest, AnArraysCommentIsShort) {
  proto::RpcRequest rpc = batch_job(1, "1-2");
  rpc.mutable_submit()->mutable_job()->mutable_metadata()->set_comment(std::string(5000, 'x'));
  EXPECT_THAT(call(rpc).error(), HasSubstr("each task has a copy"));
  submit(batch_job(1, "1-2"));
  EXPECT_THAT(update("1", fmt::format("Comment={:x<5000}", "")), HasSubstr("each task has a copy"));
}

TEST_F(JobUpdateTest, KeysMayBeShortened) {
  submit(batch_job(1));
  EXPECT_EQ(update("1", "acc=lab TimeL=5"), "");
  EXPECT_EQ(stored(1).metadata().account(), "lab");
  EXPECT_EQ(update("1", "Acount=x"), "did you mean Account?");
  EXPECT_THAT(update("1", "Num=1"), HasSubstr("cannot be changed"));
}

TEST_F(JobUpdateTest, ATimeLimitChangesByAnAmount) {
  submit(batch_job(1));
  EXPECT_THAT(update("1", "TimeLimit=+5"), HasSubstr("no time limit"));
  for (const char* setting : {"TimeLimit=10", "TimeLimit+=5", "TimeLimit=-1", "TimeLimit=+2"})
    EXPECT_EQ(update("1", setting), "");
  EXPECT_EQ(Duration(stored(1).deadline() - stored(1).started()), 16min);
  EXPECT_THAT(update("1", "TimeLimit-=16"), HasSubstr("no time at all"));
}

TEST_F(JobUpdateTest, DependenciesChangeButNeverFormACycle) {
  submit(batch_job(1));
  submit_after("afterok:1");
  submit_after("afterok:2", "1-2");
  EXPECT_THAT(update("2", "Dependency=afterany:3"), HasSubstr("wait for itself"));
  EXPECT_EQ(update("3_2", "Dependency="), "");
  restart();
  EXPECT_THAT(states(2, 3), ElementsAre("pending", "pending", "running"));
  EXPECT_EQ(update("2", "Dependency=afternotok:3_2"), "");
  end_script(4, 0);
  run();
  EXPECT_THAT(states(2, 3), ElementsAre("cancelled", "cancelled", "completed"));
}

TEST_F(JobUpdateTest, ADependencyThatIsLostAlreadyStillGetsAnId) {
  end_script(submit(batch_job(1)), 0);
  submit_after("afternotok:1");
  EXPECT_THAT(ending_of(2), HasSubstr("rules out afternotok:1"));
}

TEST_F(JobUpdateTest, ASuspendedJobUsesNoneOfItsTimeAndStartsNoStep) {
  submit(batch_job(1));
  EXPECT_THAT(suspend("1", false), HasSubstr("only a suspended job"));
  EXPECT_EQ(update("1", "TimeLimit=10"), "");
  run(4min);
  EXPECT_EQ(suspend("1", true), "");
  restart();
  const ClientId launcher{7};
  EXPECT_FALSE(request_step(launcher, 1, 1).has_grant());
  run(1h);
  EXPECT_THAT(states(1, 1), ElementsAre("suspended"));
  EXPECT_EQ(client::time_suspended(stored(1), now), 1h);
  EXPECT_EQ(suspend("1", false), "");
  EXPECT_TRUE(take_response(launcher).has_grant());
  run(5min);
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  run(1min);
  EXPECT_THAT(ending_of(1), HasSubstr("time limit of 10m"));
}

}  // namespace
}  // namespace ramify::controller
