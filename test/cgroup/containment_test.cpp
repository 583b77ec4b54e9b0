#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "cgroup/cgroup.h"
#include "cgroup/memory_limit.h"
#include "cgroup/process_set.h"
#include "cgroup/process_table.h"
#include "test/support.h"

namespace ramify::cgroup {
namespace {

TEST(ParentCgroups, AreFoundInBothHierarchies) {
  const ParentCgroups parents = ParentCgroups::parse(
      "5:cpu,memory:/batch/job:7\n1:name=systemd:/x\n0::/user.slice\n",
      "36 32 0:33 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,cpu,memory\n"
      "42 32 0:39 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  EXPECT_EQ(parents.v1_memory->path(), "/sys/fs/cgroup/memory/batch/job:7");
  EXPECT_EQ(parents.v2->path(), "/sys/fs/cgroup/unified/user.slice");
}

TEST(ParentCgroups, FollowAMountOfOnlyAPart) {
  const char* mounts = "42 32 0:39 /docker/abc /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n";
  EXPECT_EQ(ParentCgroups::parse("0::/docker/abc\n", mounts).v2->path(), "/sys/fs/cgroup");
  EXPECT_FALSE(ParentCgroups::parse("0::/docker/abcd\n", mounts).v2);
  EXPECT_FALSE(ParentCgroups::parse("0::/docker/abc\n", mounts).v1_memory);
}

class FakeProc : public testing::Test {
 protected:
  FakeProc() : root(testing::TempDir() + "proc.XXXXXX") { EXPECT_TRUE(mkdtemp(root.data())); }
  ~FakeProc() override { std::filesystem::remove_all(root); }

  void write(pid_t pid, const char* file, const std::string& text) const {
    std::filesystem::create_directory(fmt::format("{}/{}", root, pid));
    std::ofstream(fmt::format("{}/{}/{}", root, pid, file)) << text;
  }

  void add(pid_t pid, pid_t parent, char state = 'S', const char* name = "x",
           int threads = 1) const {
    write(pid, "stat",
          fmt::format(
              "{} ({}) {} {} {} 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 {} 0 9 9 10 9 1 1 1 0 0 0 0 6 0 0\n",
              pid, name, state, parent, pid, threads));
  }

  std::vector<pid_t> below(pid_t ancestor, const std::set<pid_t>& excluded = {}) const {
    std::vector<pid_t> pids;
    for (const Process& process : ProcessTable(root).descendants_of(ancestor, excluded))
      pids.push_back(process.pid);
    return pids;
  }

  std::string root;
};

TEST_F(FakeProc, DescendantsAreTheLivingOnesThatAreNotExcluded) {
  add(10, 1);
  add(30, 10, 'S', "a) R 1 (b");
  add(20, 30);
  add(40, 10, 'Z');
  add(50, 20, 'Z', "first thread gone", 2);
  add(60, 10);
  add(70, 60);
  EXPECT_THAT(below(10, {60}), ElementsAre(30, 20, 50));
}

TEST_F(FakeProc, ASurvivorIsDescribedWithWhatItWaitsIn) {
  add(71, 1, 'D', "solver");
  write(71, "wchan", "nfs_wait_bit_killable");
  const ProcessTable table(root);
  EXPECT_THAT(
      table.describe_survivor(*table.find(71)),
      HasSubstr(
          "process 71 (solver) outlived SIGKILL in state D, waiting in nfs_wait_bit_killable."));
}

TEST_F(FakeProc, ASurvivorIsDescribedByItsStuckThread) {
  add(71, 1, 'Z', "solver", 3);
  add(72, 1, 'S', "idler", 3);
  add(73, 1, 'D', "writer", 3);
  write(73, "wchan", "nfs_wait_bit");
  std::filesystem::create_directory(root + "/71/task");
  for (const char* thread : {"/71", "/72", "/73"}) {
    std::filesystem::create_directory_symlink(root + thread, root + "/71/task" + thread);
  }
  const ProcessTable table(root);
  EXPECT_THAT(
      table.describe_survivor(*table.find(71)),
      HasSubstr("process 71 (solver) outlived SIGKILL in state D, waiting in nfs_wait_bit."));
}

TEST_F(FakeProc, MappedFilesAreNotAProcesssOwnMemory) {
  add(71, 1);
  write(71, "smaps_rollup", "Pss: 900 kB\nPss_Anon: 100 kB\nPss_File: 780 kB\nPss_Shmem: 20 kB\n");
  const ProcessTable table(root);
  EXPECT_EQ(table.own_bytes(*table.find(71)), 120 * 1024);
}

TEST(Role, IsDeclaredAndDoesNotFollowFromTheName) {
  const auto check = [] {
    const auto role = [] { return ProcessTable().role_of(getpid()); };
    prctl(PR_SET_NAME, "ramify-keeper");
    if (role() != Role::none) _exit(1);
    for (const Role declared : {Role::keeper, Role::daemon, Role::none}) {
      declare_role(declared);
      if (role() != declared) _exit(2);
    }
    _exit(0);
  };
  EXPECT_EXIT(check(), testing::ExitedWithCode(0), "");
}

// Ordinary directories stand for a job's cgroup and a step's.
class FakeCgroups : public FakeProc {
 protected:
  Cgroup step(bool is_v1, const char* parent = "job_7") const {
    const Cgroup cgroup = Cgroup(root, is_v1).child(parent).child("step_0");
    std::filesystem::create_directories(cgroup.path());
    return cgroup;
  }
  static void set(const Cgroup& cgroup, const char* file, const char* text) {
    std::ofstream(cgroup.path() / file) << text;
  }
};

TEST_F(FakeCgroups, AKillIsPutDownToTheNearestLimitOfOursThatWasReached) {
  for (const std::string_view parent : {"job_7", "user.slice"}) {
    const Cgroup cgroup = step(false, parent.data());
    set(cgroup, "memory.max", "50");
    set(cgroup.parent(), "memory.max", "100");
    set(cgroup.parent(), "memory.events", "oom 1\noom_kill 1\n");
    set(cgroup, "memory.events", "oom 0\noom_kill 0\n");
    EXPECT_FALSE(cgroup.oom_kill());
    set(cgroup, "memory.events", "oom 0\noom_kill 1\n");
    EXPECT_EQ(cgroup.oom_kill()->limit, parent == "job_7" ? 100 : 0);
    set(cgroup, "memory.events", "oom 1\noom_kill 1\n");
    EXPECT_EQ(cgroup.oom_kill()->limit, 50);
    EXPECT_EQ(cgroup.oom_kill()->peak, 50);  // This kernel keeps no peak.
  }
}

TEST_F(FakeCgroups, AProcesssPeakCountsOnlyWhereTheKernelKeepsNoRecord) {
  EXPECT_EQ(judge_exit(std::nullopt, 100, 101)->peak, 101);
  EXPECT_TRUE(judge_exit(step(false), 100, 101));
  EXPECT_FALSE(judge_exit(std::nullopt, 100, 100));
  EXPECT_FALSE(judge_exit(std::nullopt, 0, 101));
  EXPECT_FALSE(judge_exit(step(true), 100, 101));
}

using Round = KillSchedule::Round;

// When each kind of round first comes, in milliseconds, if rounds are `interval` apart.
std::map<Round, long> first_rounds(KillSchedule schedule, bool has_keepers, Duration interval) {
  std::map<Round, long> first;
  for (Duration time{}; !first.contains(Round::give_up); time += interval)
    first.emplace(schedule.next(TimePoint(time), has_keepers), time.count());
  return first;
}

TEST(KillSchedule, SparesKeepersOnlyAtFirst) {
  using testing::Pair;
  const KillSchedule schedule(Duration(1000));
  EXPECT_THAT(first_rounds(schedule, true, Duration(100)),
              ElementsAre(Pair(Round::spare_keepers, 0), Pair(Round::kill_all, 1000),
                          Pair(Round::give_up, 3000)));
  EXPECT_THAT(first_rounds(schedule, false, Duration(100)),
              ElementsAre(Pair(Round::kill_all, 0), Pair(Round::give_up, 3000)));
}

TEST(KillSchedule, NeverGivesUpOnAKeeperThatItHasNotKilled) {
  for (const Duration interval : {Duration(20), Duration(240), Duration(5000)}) {
    const KillSchedule schedule(Duration(2000), Duration(200));
    EXPECT_TRUE(first_rounds(schedule, true, interval).contains(Round::kill_all));
  }
}

TEST(KillSchedule, DoesNotCountTimeForWhichTheCallerWasStopped) {
  KillSchedule schedule(Duration::zero());
  schedule.next(TimePoint(), false);
  EXPECT_EQ(schedule.next(TimePoint(std::chrono::hours(1)), false), Round::kill_all);
}

}  // namespace
}  // namespace ramify::cgroup
