#include "launcher/step/user_terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace ramify::step {

// Output keeps its processing, so that Ramify's own lines still begin at the margin.
UserTerminal::UserTerminal() {
  tcgetattr(STDIN_FILENO, &saved_);
  termios raw = saved_;
  cfmakeraw(&raw);
  raw.c_oflag = saved_.c_oflag;
  tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

UserTerminal::~UserTerminal() { tcsetattr(STDIN_FILENO, TCSADRAIN, &saved_); }

std::optional<proto::WindowSize> UserTerminal::window_size() {
  winsize window{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0) return std::nullopt;
  proto::WindowSize size;
  size.set_rows(window.ws_row);
  size.set_columns(window.ws_col);
  return size;
}

}  // namespace ramify::step
