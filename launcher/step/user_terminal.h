#pragma once

#include <termios.h>

#include <optional>

#include "launcher/spec/messages.pb.h"

namespace ramify::step {

// The terminal on the launcher's standard input, while a rank has a terminal that stands for it.
// It is in raw mode for as long as this object lives, which leaves line editing, Ctrl-C and Ctrl-Z
// to the rank's terminal.
class UserTerminal {
 public:
  UserTerminal();
  UserTerminal(const UserTerminal&) = delete;
  UserTerminal& operator=(const UserTerminal&) = delete;
  ~UserTerminal();

  // Returns nothing if the terminal does not know its size.
  static std::optional<proto::WindowSize> window_size();

 private:
  termios saved_{};
};

}  // namespace ramify::step
