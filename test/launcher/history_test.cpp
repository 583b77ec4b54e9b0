#include "launcher/controller/history.h"

#include <nlohmann/json.hpp>

#include "sched/retention.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class HistoryTest : public ControllerFixture {
 protected:
  proto::Job ended_job(std::uint32_t id, JobResult::Reason reason = JobResult::SUCCEEDED) const {
    proto::Job job;
    job.set_id(id);
    job.set_name("common");
    job.set_state(proto::Job::ENDED);
    job.set_submitted(store_time(now - 20min));
    job.set_started(store_time(now - 20min));
    job.set_ended(store_time(now - 10min));
    job.add_nodes()->set_name("n1");
    *job.mutable_result() = make_result(reason);
    return job;
  }
  // One record for tasks that were cancelled together, with the indexes 0, 2, 4 and so on.
  proto::Job cancelled_array(std::uint32_t id, std::uint32_t count) const {
    proto::Job job = ended_job(id, JobResult::CANCELLED_BY_USER);
    job.clear_nodes();
    job.clear_started();
    job.mutable_task()->set_first_job(id);
    job.mutable_task()->set_end_job(id + count);
    job.mutable_task()->set_following(count - 1);
    job.mutable_task()->set_stride(2);
    return job;
  }
  void store(const Records& records) {
    ASSERT_TRUE(database->save(records));
    restart();
  }

  std::vector<RpcResponse> pages_of(RpcRequest rpc) {
    std::vector<RpcResponse> pages;
    rpc.mutable_page();
    do {
      *rpc.mutable_page() = pages.emplace_back(call(rpc)).next_page();
    } while (pages.back().has_next_page());
    return pages;
  }
  static RpcRequest listing(const std::vector<std::string>& names = {}) {
    RpcRequest rpc;
    rpc.mutable_list_jobs()->set_all(names.empty());
    rpc.mutable_list_jobs()->mutable_jobs()->Add(names.begin(), names.end());
    return rpc;
  }
  // Gives the ids that are listed, or the error.
  std::string listed(const RpcRequest& rpc) {
    RangeSet<JobId> ids;
    for (const RpcResponse& page : pages_of(rpc)) {
      if (page.has_error()) return page.error();
      for (const auto& entry : page.listing().jobs()) {
        EXPECT_FALSE(ids.intersects(ids_of(entry.job())));
        ids.insert(ids_of(entry.job()));
      }
    }
    return ids.to_string();
  }
  std::string listed_with(const std::function<void(proto::HistoryFilter&)>& set) {
    RpcRequest rpc = listing();
    set(*rpc.mutable_list_jobs()->mutable_filter());
    return listed(rpc);
  }
  // Returns how many jobs went.
  std::uint64_t prune(bool dry_run = false) {
    RpcRequest rpc;
    rpc.mutable_prune()->set_ended_by(store_time(now));
    rpc.mutable_prune()->set_dry_run(dry_run);
    std::uint64_t jobs = 0;
    for (const RpcResponse& page : pages_of(rpc)) {
      EXPECT_EQ(page.error(), "");
      jobs += page.pruned().jobs();
    }
    return jobs;
  }
  void skip_days(int days) {
    now += std::chrono::days(days);
    run(1s);
  }
  std::int64_t rows_in(std::string_view table) {
    return database->sql().query(fmt::format("SELECT count(*) FROM {}", table)).only_number();
  }
};

TEST_F(HistoryTest, EachFilterFindsTheOneJobThatMeetsIt) {
  Records records;
  for (std::uint32_t id = 1; id <= 2100; id += 7) records.jobs.push_back(ended_job(id));
  proto::Job& rare = records.jobs[200] = ended_job(1401, JobResult::TIME_LIMIT);
  rare.set_name("It's RARE");
  rare.set_partition("debug");
  rare.set_submitter("bob@login");
  rare.set_submitted(store_time(now - 50min));
  rare.set_ended(store_time(now - 1min));
  rare.set_time_limit_ms(60'000);
  rare.mutable_request()->set_constraint("IB&gpu");
  rare.mutable_metadata()->set_account("Physics");
  rare.mutable_metadata()->set_qos("high");
  rare.mutable_metadata()->set_wckey("key");
  rare.add_nodes()->set_name("n2");
  store_ranges(RangeSet<Cpu>({0, 4}), *rare.mutable_nodes(1)->mutable_resources()->mutable_cpus());
  store(records);

  const std::vector<std::function<void(proto::HistoryFilter&)>> filters{
      [](auto& filter) { filter.add_names("it's rare"); },
      [](auto& filter) { filter.add_states("TIMEOUT"); },
      [](auto& filter) { filter.add_partitions("debug"); },
      [](auto& filter) { filter.add_users("bob"); },
      [](auto& filter) { filter.add_accounts("physics"); },
      [](auto& filter) { filter.add_qos("high"); },
      [](auto& filter) { filter.add_wckeys("key"); },
      [](auto& filter) {
        for (int i = 2; i < 2000; ++i) filter.add_hosts(fmt::format("n{}", i));
      },
      [](auto& filter) { filter.set_feature("ib"); },
      [](auto& filter) { filter.mutable_nodes()->set_min(2); },
      [](auto& filter) { filter.mutable_cpus()->set_min(4); },
      [](auto& filter) { filter.mutable_time_limit_ms()->set_max(60'000); },
      [&](auto& filter) { filter.mutable_times()->set_min(store_time(now - 5min)); },
      [&](auto& filter) { filter.mutable_times()->set_max(store_time(now - 30min)); }};
  for (std::size_t i = 0; i < filters.size(); ++i) EXPECT_EQ(listed_with(filters[i]), "1401") << i;
  EXPECT_EQ(listed_with([](auto& filter) { filter.add_names("' OR 1 --"); }), "");

  RpcRequest rpc = listing();
  rpc.mutable_list_jobs()->set_only_recent(true);
  EXPECT_EQ(listed(rpc), "1401");
  rpc.mutable_list_jobs()->set_only_accounts(true);
  EXPECT_THAT(call(rpc).listing().accounts(), ElementsAre("", "Physics"));
}

TEST_F(HistoryTest, ALongListingComesInPagesAndHasEachJobOnce) {
  Records records;
  for (std::uint32_t id = 1; id <= 300; ++id)
    records.jobs.emplace_back(ended_job(id))
        .mutable_metadata()
        ->set_extra(std::string(16'000, 'x'));
  store(records);
  submit(batch_job(1));
  EXPECT_EQ(pages_of(listing()).size(), 3U);
  EXPECT_EQ(listed(listing()), "1-301");
  EXPECT_EQ(listed(listing({"301", "7", "7", "2"})), "2,7,301");
}

TEST_F(HistoryTest, ASearchSkipsBlocksAndEndsItsPageIfItCannot) {
  Records records;
  for (std::uint32_t block = 0; block < 150; ++block) {
    records.jobs.emplace_back(ended_job(block * ids_per_block + 1)).set_name("wanted");
    records.jobs.emplace_back(ended_job(block * ids_per_block + 2)).add_nodes()->set_name("n2");
  }
  records.jobs.back().set_name("wanted");
  store(records);
  RpcRequest rpc = listing();
  proto::HistoryFilter& filter = *rpc.mutable_list_jobs()->mutable_filter();
  filter.add_names("wanted");
  filter.mutable_nodes()->set_min(2);
  EXPECT_EQ(pages_of(rpc).size(), 2U);
  EXPECT_EQ(listed(rpc), std::to_string(records.jobs.back().id()));
  filter.mutable_nodes()->set_min(3);
  EXPECT_EQ(pages_of(rpc).size(), 1U);
}

TEST_F(HistoryTest, TheStepsAndTheLogOfOneJobSpanPages) {
  Records records{.jobs = {ended_job(1)}};
  records.jobs[0].set_next_step(140);
  for (std::uint32_t number = 0; number < 140; ++number) {
    JobStep step;
    step.set_number(number);
    step.set_name(std::string(16'000, 'x'));
    records.ended_steps.push_back({JobId{1}, 0, step});
    records.events.push_back({JobId{1}, now, std::to_string(number), step.name()});
  }
  store(records);
  RpcRequest rpc = listing({"1"});
  rpc.mutable_list_jobs()->set_with_steps(true);
  std::uint32_t next = 0;
  for (const RpcResponse& page : pages_of(rpc)) {
    EXPECT_LT(page.listing().jobs(0).ended_steps_size(), 140);
    for (const JobStep& step : page.listing().jobs(0).ended_steps())
      ASSERT_EQ(step.number(), next++);
  }
  EXPECT_EQ(next, 140U);

  rpc.set_log("1");
  std::vector<std::string> subjects;
  for (const RpcResponse& page : pages_of(rpc)) {
    for (const auto& line : nlohmann::json::parse(page.json())) subjects.push_back(line["subject"]);
  }
  ASSERT_EQ(subjects.size(), 141U);
  EXPECT_EQ(subjects.back(), "1.139");
}

TEST_F(HistoryTest, EachRunOfARequeuedJobHasItsOwnSteps) {
  submit(batch_job(1));
  for (const ClientId step : {ClientId{1}, ClientId{2}}) {
    request_step(step, 1, 1);
    complete_step(step, 1, make_result(JobResult::SUCCEEDED));
  }
  end_script(1, 0);
  RpcRequest requeue;
  requeue.mutable_requeue()->mutable_jobs()->add_jobs("1");
  call(requeue);
  run(2s);
  request_step(ClientId{3}, 1, 1);

  RpcRequest rpc = listing({"1"});
  rpc.mutable_list_jobs()->set_with_steps(true);
  rpc.mutable_list_jobs()->set_with_earlier_runs(true);
  const RpcResponse response = call(rpc);
  std::vector<std::string> runs;
  for (const auto& entry : response.listing().jobs()) {
    runs.push_back(fmt::format("{} {} {}", client::state_of_run(entry.job()),
                               entry.ended_steps_size(), entry.job().steps_size()));
  }
  EXPECT_THAT(runs, ElementsAre("requeued 2 0", "running 0 1"));
}

TEST_F(HistoryTest, ARecordOfManyTasksIsNarrowedToThoseThatAreNamed) {
  store(
      {.jobs = {cancelled_array(1, 5000)}, .events = {{JobId{1}, now, "", "was cancelled", 5000}}});
  EXPECT_EQ(database->next_job_id(), 5001U);
  EXPECT_EQ(listed(listing({"1_6000", "1_2", "4000"})), "2,3001,4000");
  EXPECT_EQ(listed(listing({"1", "1_6000"})), "1-5000");
  EXPECT_THAT(listed(listing({"1_3"})), HasSubstr("there is no job 1_3"));
  EXPECT_EQ(database->events_of(JobId{3001}).at(0).text, "was cancelled");

  proto::Job task = stored(3001);
  *task.mutable_result() = make_result(JobResult::SUCCEEDED);
  store({.jobs = {task}});
  EXPECT_EQ(rows_in("jobs"), 3);
  EXPECT_EQ(stored_failures(database->sql(), {2, 4000}).to_string(), "2-3000,3002-3999");
  EXPECT_EQ(listed_with([](auto& filter) { filter.add_states("cancelled"); }), "1-3000,3002-5000");
}

TEST_F(HistoryTest, PruningForgetsEverythingOfAJobButItsId) {
  submit(batch_job(1));
  request_step(ClientId{1}, 1, 1);
  complete_step(ClientId{1}, 1, make_result(JobResult::SUCCEEDED));
  end_script(1, 0);
  EXPECT_EQ(prune(true), 1U);
  EXPECT_EQ(listed(listing()), "1");
  EXPECT_EQ(prune(), 1U);
  for (const char* table : {"jobs", "scripts", "events", "ended_steps", "history", "blocks",
                            "block_values", "block_sizes", "submissions"})
    EXPECT_EQ(rows_in(table), 0) << table;
  restart();
  EXPECT_EQ(listed(listing({"1"})), "job 1 has been pruned from the history");
  EXPECT_THAT(listed(listing({"2"})), HasSubstr("there is no job 2"));
  RpcRequest lenient = listing({"1", "2"});
  lenient.mutable_list_jobs()->set_skips_unknown(true);
  EXPECT_THAT(call(lenient).listing().pruned_jobs(), ElementsAre("1"));
  EXPECT_EQ(submit(batch_job(1)), 2U);
}

TEST_F(HistoryTest, PruningSparesWhatTheQueueNeedsAcrossARestart) {
  submit(batch_job(1));
  submit(batch_job(1));
  submit(batch_job(1, "1-2"));
  for (const std::uint32_t job : {1, 2, 3}) end_script(job, 256);
  RpcRequest dependent = batch_job(1);
  dependent.mutable_submit()->set_dependencies("afternotok:1,afterany:3");
  EXPECT_EQ(submit(dependent), 5U);
  EXPECT_EQ(prune(), 1U);
  EXPECT_EQ(listed(listing()), "1,3-5");
  restart();
  end_script(4, 0);
  EXPECT_EQ(state_of(stored(5)), "running");
}

TEST_F(HistoryTest, AJobIsNotRequeuedOnceItsDependencyIsPruned) {
  submit(batch_job(1));
  end_script(1, 256);
  skip_days(1);
  RpcRequest dependent = batch_job(1);
  dependent.mutable_submit()->set_dependencies("afterok:1");
  EXPECT_EQ(submit(dependent), 2U);
  RpcRequest older;
  older.mutable_prune()->set_ended_by(store_time(now - 1h));
  pages_of(older);
  RpcRequest requeue;
  requeue.mutable_requeue()->mutable_jobs()->add_jobs("2");
  EXPECT_THAT(call(requeue).error(), HasSubstr("depends on job 1, which has been pruned"));
  EXPECT_EQ(state_of(stored(2)), "cancelled");
}

TEST_F(HistoryTest, ADamagedRecordFailsOnlyTheRequestsThatMeetIt) {
  submit(batch_job(1));
  end_script(1, 0);
  database->sql().execute("UPDATE jobs SET record = x'ff' WHERE id = 1");
  EXPECT_THAT(listed(listing({"1"})), HasSubstr("is damaged"));
  RpcRequest dependent = batch_job(1);
  dependent.mutable_submit()->set_dependencies("afterok:1");
  EXPECT_THAT(call(dependent).error(), HasSubstr("is damaged"));
  EXPECT_EQ(submit(batch_job(1)), 2U);
}

TEST_F(HistoryTest, ALargeArrayIsPrunedInSlicesAndWorksBetweenThem) {
  Records records;
  for (std::uint32_t offset = 0; offset < 1500; ++offset)
    records.jobs.push_back(client::tasks_of(cancelled_array(1, 1500), offset));
  for (int i = 0; i < 21'000; ++i) records.events.push_back({JobId{1}, now, "", "a line"});
  store(records);
  database->sql().checkpoint();
  const auto size = file_size(directory / "queue.db");

  RpcRequest rpc;
  rpc.mutable_prune()->set_ended_by(store_time(now));
  EXPECT_EQ(call(rpc).pruned().jobs(), 0U);
  EXPECT_EQ(call(rpc).pruned().jobs(), 1000U);
  EXPECT_EQ(listed(listing({"1"})), "1001-1500");
  EXPECT_EQ(listed(listing({"1_2400"})), "1201");
  EXPECT_EQ(listed(listing({"1_2"})), "job 1_2 has been pruned from the history");
  EXPECT_EQ(prune(), 500U);
  EXPECT_LT(file_size(directory / "queue.db"), size / 4);
  EXPECT_EQ(file_size(directory / "queue.db-wal"), 0U);
}

TEST_F(HistoryTest, AScriptGoesAWeekAfterItsLastTaskAndTheJobOnlyWithPurgeJobAfter) {
  submit(batch_job(1, "1-2"));
  end_script(1, 0);
  skip_days(8);
  end_script(2, 0);
  skip_days(6);
  EXPECT_TRUE(database->has_script(stored(1)));
  skip_days(2);
  EXPECT_FALSE(database->has_script(stored(1)));

  controller.reset();
  inventory = sched::Inventory({inventory[n1], inventory[n2]}, {},
                               {.purge_job_after = std::chrono::days(10)});
  restart();
  run(1s);
  EXPECT_EQ(listed(listing()), "1-2");
  skip_days(3);
  EXPECT_EQ(listed(listing()), "");
}

TEST(Retention, HasTheUnitsOfSlurmdbd) {
  EXPECT_EQ(sched::parse_retention("12hours"), 12h);
  EXPECT_EQ(sched::parse_retention("1Day"), 24h);
  EXPECT_EQ(sched::parse_retention("6"), std::chrono::months(6));
  for (const char* text : {"", "days", "-1", "3m", "1.5days", "99999999months"})
    EXPECT_EQ(sched::parse_retention(text), std::nullopt) << text;
}

}  // namespace
}  // namespace ramify::controller
