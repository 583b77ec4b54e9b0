#include "launcher/farm/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/text.h"

namespace ramify::farm {
namespace {

constexpr std::size_t max_tail_size = std::size_t{16} * 1024;

// /tmp is often in memory, and /var/tmp on a disk.
std::string spool_directory() {
  return getenv_or("TMPDIR", access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp");
}

Fd make_unnamed_file(const std::string& directory) {
  std::string path = directory + "/ramify-output-XXXXXX";
  Fd file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
}

}  // namespace

Status Spool::append(std::string_view data) {
  if (data.empty()) return {};
  size_ += data.size();
  ends_line_ = data.ends_with('\n');
  if (tail_.size() + data.size() <= max_tail_size) {
    tail_ += data;
    return {};
  }
  return write_out(data);
}

Status Spool::write_out(std::string_view data) {
  if (!file_) file_ = make_unnamed_file(spool_directory());
  int error = file_ ? write_all(file_.get(), tail_) : errno;
  if (error == 0) error = write_all(file_.get(), data);
  tail_.clear();
  if (error == 0) return {};
  return fail("cannot keep tasks or their output in {}: {}. Set TMPDIR to a folder with room",
              quote(spool_directory()), errno_text(error));
}

Result<Fd> Spool::to_file() && {
  Result<Fd> file =
      !file_ ? make_memory_file(tail_) : write_out("").map([this] { return std::move(file_); });
  if (file) lseek(file->get(), 0, SEEK_SET);
  return file;
}

int Spool::copy_to(int fd) const {
  if (file_) lseek(file_.get(), 0, SEEK_SET);
  for (ReadResult block; file_ && !block.ended;) {
    block = read_some(file_.get());
    if (const int error = block.error ? block.error : write_all(fd, block.data)) return error;
  }
  return write_all(fd, tail_);
}

}  // namespace ramify::farm
