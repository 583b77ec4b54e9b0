#include "launcher/step/input_source.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "tree/net/frame.h"

namespace ramify::step {
namespace {

constexpr Duration foreground_check_interval{200};

// With SIGTTIN blocked, reading the terminal from the background fails instead of stopping us.
ReadResult wait_for_input() {
  sigset_t background_read;
  sigemptyset(&background_read);
  sigaddset(&background_read, SIGTTIN);
  pthread_sigmask(SIG_BLOCK, &background_read, nullptr);
  for (;;) {
    const ReadResult result = read_some(STDIN_FILENO, tree::net::max_payload_size);
    if (result.ended || !result.data.empty()) return result;
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    poll(&input, 1, -1);
  }
}

bool is_dev_null(int fd) {
  struct stat info{};
  return fstat(fd, &info) == 0 && S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3);
}

bool in_background() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground >= 0 && foreground != getpgrp();
}

}  // namespace

InputSource::InputSource(EventLoop& loop, bool may_restart, std::function<void(int)> on_error)
    : on_error_(std::move(on_error)),
      worker_(loop),
      next_read_(loop),
      window_([this](std::size_t) {
        if (!next_read_.pending()) next_read_.soon([this] { send_blocks(); });
      }),
      keeps_input_(may_restart && !isatty(STDIN_FILENO)) {}

void InputSource::start(OnBlock on_block) {
  on_block_ = std::move(on_block);
  next_block_ = 0;
  send_blocks();
}

// The end is always kept, since it cannot be read again.
void InputSource::send_blocks() {
  while (on_block_ && window_.has_room() && next_block_ < blocks_.size())
    on_block_(window_.charge(blocks_[next_block_++]));
  if (!on_block_ || next_block_ < blocks_.size()) return;
  if (!(keeps_input_ && can_repeat())) {
    std::erase_if(blocks_, [](const Bytes& block) { return !block.empty(); });
    next_block_ = blocks_.size();
  }
  read_if_wanted();
}

void InputSource::read_if_wanted() {
  if (reading_ || !window_.has_room()) return;
  reading_ = true;
  if (is_dev_null(STDIN_FILENO)) {  // It cannot block, so it is not worth a thread.
    on_read("", 0);
    return;
  }
  worker_.run([this] {
    const ReadResult result = wait_for_input();
    return [this, block = std::string(result.data), error = result.error]() mutable {
      on_read(std::move(block), error);
    };
  });
}

void InputSource::on_read(std::string block, int error) {
  if (error == EIO && in_background()) {
    reading_ = false;
    next_read_.after(foreground_check_interval, [this] { send_blocks(); });
    return;
  }
  // nohup leaves standard input open for writing only, and a terminal may have hung up.
  if (error != 0 && error != EBADF && error != EIO) on_error_(error);
  reading_ = block.empty();
  size_read_ += block.size();
  blocks_.emplace_back(std::move(block));
  send_blocks();
}

}  // namespace ramify::step
