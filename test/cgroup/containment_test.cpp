#include <cstdlib>
#include <fstream>

#include "cgroup/cgroup.h"
#include "cgroup/process_table.h"
#include "test/support.h"

namespace ramify::cgroup {
namespace {

TEST(Homes, AreFoundInBothHierarchies) {
  const ParentCgroups homes = ParentCgroups::parse(
      "5:cpu,memory:/batch/job:7\n1:name=systemd:/x\n0::/user.slice\n",
      "36 32 0:33 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,cpu,memory\n"
      "42 32 0:39 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  EXPECT_EQ(homes.v1_memory->path(), "/sys/fs/cgroup/memory/batch/job:7");
  EXPECT_EQ(homes.v2->path(), "/sys/fs/cgroup/unified/user.slice");
}

TEST(Homes, FollowAMountOfOnlyAPart) {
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

  std::vector<pid_t> below(pid_t ancestor, const std::set<pid_t>& spared = {}) const {
    std::vector<pid_t> pids;
    for (const Process& process : ProcessTable(root).descendants_of(ancestor, spared))
      pids.push_back(process.pid);
    return pids;
  }

  std::string root;
};

TEST_F(FakeProc, DescendantsAreTheLivingOnesThatAreNotSpared) {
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

}  // namespace
}  // namespace ramify::cgroup
