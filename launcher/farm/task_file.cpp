#include "launcher/farm/task_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "launcher/farm/spool.h"

namespace ramify::farm {
namespace {

// Returns an empty block at the end of the file.
Result<std::string> wait_for_block(const TaskFile& file) {
  constexpr std::size_t block_size = std::size_t{8} * 1024;
  for (;;) {
    const ReadResult result = read_some(file.fd->get(), block_size);
    if (result.error) return fail("cannot read {}: {}", file.name, errno_text(result.error));
    if (result.ended || !result.data.empty()) return std::string(result.data);
    pollfd input{.fd = file.fd->get(), .events = POLLIN};
    poll(&input, 1, -1);
  }
}

Result<TaskFile> count_and_copy(const TaskFile& file) {
  std::uint64_t count = 0;
  Spool copy;
  TaskParser parser(file.name, [&](std::uint64_t, std::string_view) { ++count; });
  for (bool has_ended = false; !has_ended;) {
    const Status parsed = wait_for_block(file).and_then([&](const std::string& block) {
      has_ended = block.empty();
      return parser.feed(block).and_then([&] { return copy.append(block); });
    });
    if (!parsed) return fail(parsed.error());
  }
  return std::move(copy).to_file().map(
      [&](Fd fd) { return TaskFile{file.name, std::make_shared<Fd>(std::move(fd)), count}; });
}

}  // namespace

Result<TaskFile> TaskFile::open(const std::string& path) {
  const bool is_input = path == "-";
  Fd fd = is_input ? duplicate(STDIN_FILENO) : Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!fd || fstat(fd.get(), &info) != 0)
    return fail("cannot read the tasks in {}: {}", quote(path), errno_text());
  TaskFile file{is_input ? "standard input" : path, std::make_shared<Fd>(std::move(fd))};
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode)) return file;
  return count_and_copy(file);
}

TaskReader::TaskReader(EventLoop& loop, const TaskFile& file, Events events)
    : file_(file), events_(std::move(events)), parser_(file.name, events_.on_task), worker_(loop) {}

void TaskReader::read_block() {
  if (has_ended_ || std::exchange(is_reading_, true)) return;
  worker_.run(
      [this, file = file_] { return [this, block = wait_for_block(file)] { on_read(block); }; });
}

void TaskReader::on_read(const Result<std::string>& block) {
  const Status parsed = block.and_then([&](const std::string& text) { return parser_.feed(text); });
  is_reading_ = false;
  has_ended_ = !parsed || block->empty();
  if (!parsed) events_.on_failed(parsed.error());
  events_.on_block_read();
}

}  // namespace ramify::farm
