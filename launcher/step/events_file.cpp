#include "launcher/step/events_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <utility>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::step {
namespace {

constexpr std::size_t max_buffered = 16 * mebibyte;
constexpr std::chrono::seconds flush_timeout{2};

bool writes_to(int fd, const std::string& path) {
  return is_at_path(fd, path) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

// Each write is small enough to be atomic on a pipe, which the ranks' output may share.
int write_lines(int fd, std::string_view lines) {
  while (!lines.empty()) {
    const std::size_t last = lines.rfind('\n', PIPE_BUF - 1);
    const std::string_view part = lines.substr(0, (last == npos ? lines.find('\n') : last) + 1);
    if (const int error = write_all(fd, part)) return error;
    lines.remove_prefix(part.size());
  }
  return 0;
}

}  // namespace

Result<Fd> open_events_file(const std::string& path) {
  // If a standard stream's file were opened again, the two offsets would overwrite each other.
  for (const int stream : {STDERR_FILENO, STDOUT_FILENO}) {
    if (writes_to(stream, path)) return duplicate(stream);
  }
  const bool is_inherited = path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
  Fd file = open_output(path, is_inherited ? OpenMode::append : OpenMode::truncate);
  if (!file) return fail("--events: cannot write {}: {}", quote(path), errno_text());
  return file;
}

EventsFile::EventsFile(EventLoop& loop, Fd file, std::function<void(std::string_view)> on_lost)
    : file_(std::make_shared<Fd>(std::move(file))),
      on_lost_(std::move(on_lost)),
      worker_(loop),
      timer_(loop) {}

void EventsFile::add(std::string_view line) {
  if (waiting_.size() > max_buffered && !done_)
    give_up(fmt::format("its reader is {} behind", format_size(max_buffered)));
  if (!file_ || done_) return;
  waiting_ += line;
  write_batch();
}

void EventsFile::finish(Callback done) {
  done_ = std::move(done);
  if (file_ && writing_) {
    timer_.after_running(flush_timeout, [this] { give_up("its reader did not catch up in time"); });
  } else {
    timer_.soon(done_);
  }
}

void EventsFile::write_batch() {
  if (writing_) return;
  if (waiting_.empty()) {
    if (done_) timer_.soon(done_);
    return;
  }
  writing_ = true;
  worker_.run([this, file = file_, batch = std::exchange(waiting_, {})] {
    return [this, error = write_lines(file->get(), batch)] {
      writing_ = false;
      if (file_) error ? give_up(errno_text(error)) : write_batch();
    };
  });
}

void EventsFile::give_up(std::string_view reason) {
  file_.reset();
  waiting_ = std::string();
  on_lost_(reason);
  if (done_) timer_.soon(done_);
}

}  // namespace ramify::step
