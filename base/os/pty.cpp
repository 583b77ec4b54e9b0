#include "base/os/pty.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

namespace ramify::os {

Result<Pty> open_pty() {
  constexpr int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd master(open("/dev/ptmx", flags));
  if (!master && errno == ENOSPC) return fail("no pty is left. Raise the sysctl kernel.pty.max");
  std::array<char, 64> path{};
  const bool is_named = master && unlockpt(master.get()) == 0 &&
                        ptsname_r(master.get(), path.data(), path.size()) == 0;
  Fd slave(is_named ? open(path.data(), flags) : -1);
  if (!slave) return fail("cannot open a pty: {}. Check that /dev/pts is mounted", errno_text());
  return Pty{std::move(master), std::move(slave)};
}

Result<Pipe> open_raw_pty() {
  return open_pty().map([](Pty pty) {
    termios modes{};
    tcgetattr(pty.slave.get(), &modes);
    cfmakeraw(&modes);
    tcsetattr(pty.slave.get(), TCSANOW, &modes);
    return Pipe{std::move(pty.master), std::move(pty.slave)};
  });
}

void set_window_size(const Fd& master, std::uint32_t rows, std::uint32_t columns) {
  const winsize size{static_cast<std::uint16_t>(rows), static_cast<std::uint16_t>(columns)};
  ioctl(master.get(), TIOCSWINSZ, &size);
}

}  // namespace ramify::os
