#include <sqlite3.h>

#include <fstream>

#include "base/file.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class DatabaseTest : public ControllerFixture {
 protected:
  // Runs SQL as another program would.
  void execute(const char* sql) const {
    sqlite3* connection = nullptr;
    sqlite3_open((directory / "queue.db").c_str(), &connection);
    EXPECT_EQ(sqlite3_exec(connection, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(connection);
  }
};

TEST_F(DatabaseTest, LoadsOnlyLiveJobsAndKeepsTheScriptOfOneThatHasEnded) {
  submit(batch_job(1, "1-2"));
  end_script(1, 0);
  const Records loaded = database->load();
  ASSERT_EQ(loaded.jobs.size(), 1U);
  EXPECT_EQ(loaded.nodes.size(), 2U);
  EXPECT_EQ(database->next_job_id(), 3U);
  EXPECT_EQ(database->script_of(loaded.jobs[0]).command(0), "job.sh");
  end_script(2, 0);
  EXPECT_TRUE(database->has_script(loaded.jobs[0]));
  EXPECT_EQ(database->events_of(JobId{2}).back().text, "ended: completed, status 0");
}

TEST_F(DatabaseTest, AFailedSaveChangesNothingAndLosesNoResponse) {
  submit(batch_job(1));
  proto::Job renamed = stored(1);
  renamed.set_name("renamed");
  const Records records{.jobs = {renamed}, .events = {{JobId{1}, now, "", "refused"}}};
  database->add_response("token", proto::RpcResponse());
  execute("CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no'); END");
  EXPECT_FALSE(database->save(records));
  EXPECT_EQ(stored(1).name(), "");
  EXPECT_TRUE(database->find_response("token"));
  EXPECT_FALSE(Database::open(directory / "queue.db")->find_response("token"));

  execute("DROP TRIGGER refuse");
  EXPECT_TRUE(database->save(records));
  EXPECT_EQ(stored(1).name(), "renamed");
  EXPECT_TRUE(Database::open(directory / "queue.db")->find_response("token"));
}

TEST_F(DatabaseTest, KeepsOnlyTheLatestResponses) {
  database->add_response("oldest", proto::RpcResponse());
  ASSERT_TRUE(database->save({}));
  for (int i = 0; i < 10'000; ++i) database->add_response(std::to_string(i), proto::RpcResponse());
  ASSERT_TRUE(database->save({}));
  EXPECT_FALSE(database->find_response("oldest"));
  EXPECT_TRUE(database->find_response("0"));
}

TEST_F(DatabaseTest, RefusesANewerOrAForeignFileAndLeavesIt) {
  execute("PRAGMA user_version = 4");
  EXPECT_THAT(Database::open(directory / "queue.db").error().message,
              HasSubstr("has format version 4"));
  const std::string text(4096, 'x');
  std::ofstream(directory / "other.db") << text;
  EXPECT_THAT(Database::open(directory / "other.db").error().message, HasSubstr("is damaged"));
  EXPECT_EQ(read_file(directory / "other.db"), text);
}

// RHEL 8 has SQLite 3.26, which knows neither RETURNING, sqlite_schema, nor an upsert without a
// conflict target.
TEST_F(DatabaseTest, UsesNoSyntaxOfRecentSqliteReleases) {
  static std::string executed;
  const auto trace = +[](sqlite3* connection, char**, const void*) {
    const auto record = +[](unsigned, void*, void*, void* sql) {
      executed += static_cast<const char*>(sql);
      return 0;
    };
    return sqlite3_trace_v2(connection, SQLITE_TRACE_STMT, record, nullptr);
  };
  sqlite3_auto_extension(reinterpret_cast<void (*)()>(trace));
  restart();
  sqlite3_reset_auto_extension();
  submit(batch_job(1));
  end_script(1, 0);
  RpcRequest rpc;
  rpc.mutable_list_jobs()->set_all(true);
  call(rpc);
  rpc.mutable_prune()->set_ended_by(store_time(now));
  call(rpc);
  EXPECT_THAT(executed, HasSubstr("INSERT INTO jobs"));
  EXPECT_THAT(executed, testing::Not(ContainsRegex("ON CONFLICT DO|RETURNING|sqlite_schema")));
}

}  // namespace
}  // namespace ramify::controller
