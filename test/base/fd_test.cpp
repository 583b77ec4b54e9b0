#include "base/fd.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/syscalls.h"

namespace ramify {
namespace {

// Makes this process's kernel look like one that lacks the call.
void remove_system_call(std::uint32_t number) {
  std::array<sock_filter, 4> filter{{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, number},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{filter.size(), filter.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) _exit(2);
}

// Exits with 0 if exactly the descriptors from 100 up get closed.
[[noreturn]] void try_close_from(const std::vector<std::uint32_t>& missing_calls) {
  for (const std::uint32_t number : missing_calls) remove_system_call(number);
  constexpr int end = 600;  // More than one read of /proc/self/fd lists.
  for (int fd = 99; fd < end; ++fd) dup2(STDERR_FILENO, fd);
  close_from(100);
  for (int fd = 99; fd < end; ++fd) {
    if ((fcntl(fd, F_GETFD) >= 0) != (fd == 99)) _exit(1);
  }
  _exit(0);
}

TEST(CloseFrom, WorksOnAnyKernel) {
  const auto succeeds = testing::ExitedWithCode(0);
  EXPECT_EXIT(try_close_from({}), succeeds, "");
  EXPECT_EXIT(try_close_from({SYS_close_range}), succeeds, "");
  EXPECT_EXIT(try_close_from({SYS_close_range, SYS_getdents64}), succeeds, "");
}

}  // namespace
}  // namespace ramify
