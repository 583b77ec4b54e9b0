// Opening a queue database of an earlier format, also when that is interrupted.

#include <sqlite3.h>
#include <sys/resource.h>

#include <csignal>

#include "launcher/controller/history.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

// A copy of the file that release 0.1.0 wrote.
class MigrationTest : public ControllerFixture {
 protected:
  MigrationTest() {
    copy_file(std::filesystem::path(RAMIFY_TEST_FOLDER) / "e2e/release-0.1.0/state/queue.db", path);
  }
  std::int64_t version() const {
    return SqlConnection(path).query("PRAGMA user_version").only_number();
  }
  void expect_to_migrate() const {
    Database migrated = Database::open(path).value();
    EXPECT_EQ(version(), 3);
    EXPECT_EQ(migrated.sql().query("PRAGMA auto_vacuum").only_number(), 2);
    EXPECT_EQ(migrated.next_job_id(), 13U);
    RangeSet<JobId> failed;
    for (const proto::Job& job : migrated.jobs(1, 13)) {
      if (has_failed(job)) failed.insert(ids_of(job));
      if (!has_ended(job)) continue;
      EXPECT_EQ(migrated.ended_steps_of(JobId{job.id()}, job.restarts()).size(), job.next_step());
    }
    EXPECT_FALSE(failed.empty());
    EXPECT_EQ(stored_failures(migrated.sql(), {1, 13}), failed);
  }

  const std::filesystem::path path = directory / "old.db";
};

TEST_F(MigrationTest, ReadingTheQueueLeavesTheFormat) {
  const std::int64_t before = version();
  EXPECT_FALSE(Database::read_queue(path).value().jobs.empty());
  EXPECT_EQ(version(), before);
  expect_to_migrate();
}

TEST_F(MigrationTest, AFullDiskLeavesTheOldFormat) {
  const auto open_on_small_disk = [&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{40'000, 40'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    const auto opened = Database::open(path);
    _exit(!opened && opened.error().message.ends_with("Make room on that disk") ? 0 : 1);
  };
  EXPECT_EXIT(open_on_small_disk(), testing::ExitedWithCode(0), "");
  EXPECT_LT(version(), 3);
  expect_to_migrate();
}

TEST_F(MigrationTest, AKillBeforeTheCommitLeavesTheOldFormat) {
  // The cache is too small for the transaction, so its pages are in the log by then.
  const auto die_at_commit = +[](sqlite3* connection, char**, const void*) {
    sqlite3_commit_hook(connection, [](void*) { return raise(SIGKILL); }, nullptr);
    return sqlite3_exec(connection, "PRAGMA cache_size = 1", nullptr, nullptr, nullptr);
  };
  const auto open_and_die = [&] {
    sqlite3_auto_extension(reinterpret_cast<void (*)()>(die_at_commit));
    std::ignore = Database::open(path);
  };
  EXPECT_EXIT(open_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_LT(version(), 3);
  expect_to_migrate();
}

}  // namespace
}  // namespace ramify::controller
