#include "launcher/cache/packing.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>
#include <utility>

#include "base/bytes.h"
#include "base/size.h"
#include "base/text.h"
#include "tree/net/crypto.h"

namespace ramify::cache {
namespace {

constexpr std::size_t length_size = sizeof(std::uint32_t);

// Each file must lie directly in a folder that the list has made, and so not behind a link.
bool stays_within_root(const proto::FileList& list) {
  std::set<std::string> folders;
  for (bool is_first = true; const File& file : list.files()) {
    const Path path = file.path();
    const bool fits = std::exchange(is_first, false)
                          ? path.empty()
                          : folders.contains(path.parent_path()) && path.has_filename() &&
                                path.filename() != ".." && file.path().find('\0') == npos;
    if (!fits) return false;
    if (S_ISDIR(file.mode())) folders.insert(path);
  }
  return !list.files().empty();
}

}  // namespace

Packer::Packer(Path root, proto::FileList list) : root_(std::move(root)), list_(std::move(list)) {
  proto::FileList timeless = list_;
  for (File& file : *timeless.mutable_files()) {
    file.clear_modified_ns();
    file.clear_changed_ns();
  }
  append_integer(header_, static_cast<std::uint32_t>(timeless.ByteSizeLong()));
  timeless.AppendToString(&header_);
  skip_empty_files();
}

Status Packer::read(std::string& out, std::size_t limit) {
  const std::size_t end = out.size() + limit;
  const std::string_view header = std::string_view(header_).substr(header_sent_, limit);
  out += header;
  header_sent_ += header.size();
  while (out.size() < end && !is_done()) {
    if (const Status was_read = read_file(out, end - out.size()); !was_read) {
      return fail("cannot read {}: {}", quote(path_of(root_, list_.files(next_)).native()),
                  was_read.error().message);
    }
  }
  return {};
}

Status Packer::read_file(std::string& out, std::size_t limit) {
  const File& listed = list_.files(next_);
  if (!file_) file_ = Fd(open(path_of(root_, listed).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file_) return fail("{}", errno_text());
  const std::size_t start = out.size();
  out.resize(start + std::min<std::uint64_t>(limit, listed.size() - file_sent_));
  const ssize_t size = ::read(file_.get(), &out[start], out.size() - start);
  if (size < 0) return fail("{}", errno_text());
  out.resize(start + size);
  file_sent_ += size;
  if (size > 0 && file_sent_ < listed.size()) return {};

  struct stat info{};
  if (size == 0 || fstat(file_.get(), &info) != 0 || describe(info).size() != listed.size() ||
      describe(info).modified_ns() != listed.modified_ns())
    return fail("it has changed meanwhile. Start again once it is complete");
  file_ = Fd();
  file_sent_ = 0;
  ++next_;
  skip_empty_files();
  return {};
}

void Packer::skip_empty_files() {
  while (next_ < list_.files_size() && list_.files(next_).size() == 0) ++next_;
}

Result<std::string> digest_of(const Path& root, const proto::FileList& list) {
  tree::net::Sha256 hash;
  std::string block;
  for (Packer packer(root, list); !packer.is_done(); block.clear()) {
    if (const Status was_read = packer.read(block, 256 * kibibyte); !was_read)
      return fail(was_read.error());
    hash.add(block);
  }
  return hash.finish();
}

Status Unpacker::feed(std::string_view bytes) {
  if (Status was_read = has_list_ ? Status() : read_header(bytes); !was_read) return was_read;
  while (has_list_ && !is_done() && (!file_ || !bytes.empty())) {
    if (Status done = file_ ? write_file(bytes) : begin_file(list_.files(next_)); !done)
      return done;
  }
  if (!bytes.empty()) return fail("the stream is longer than its files");
  return {};
}

Status Unpacker::read_header(std::string_view& bytes) {
  const auto missing = [this] {
    std::string_view header = header_;
    return length_size + (header.size() < length_size ? 0 : take_integer<std::uint32_t>(header)) -
           header_.size();
  };
  while (!bytes.empty() && missing() > 0) {
    const std::string_view part = bytes.substr(0, missing());
    header_ += part;
    bytes.remove_prefix(part.size());
  }
  if (missing() > 0) return {};
  has_list_ =
      deserialize(std::string_view(header_).substr(length_size), list_) && stays_within_root(list_);
  if (!has_list_) return fail("the list of files is malformed");
  return {};
}

// Folders stay open to their owner, who must be able to fill them and to remove them.
Status Unpacker::begin_file(const File& file) {
  const Path path = path_of(root_, file);
  const mode_t permissions = file.mode() & ACCESSPERMS;
  bool is_made = false;
  if (S_ISLNK(file.mode())) {
    is_made = symlink(file.link_target().c_str(), path.c_str()) == 0;
  } else if (S_ISDIR(file.mode())) {
    is_made = mkdir(path.c_str(), S_IRWXU) == 0 && chmod(path.c_str(), permissions | S_IRWXU) == 0;
  } else {
    file_ = Fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
    is_made = file_ && fchmod(file_.get(), permissions) == 0;
  }
  if (!is_made) return fail("{}", errno_text());
  if (file.size() == 0) file_ = Fd();
  if (!file_) ++next_;
  return {};
}

Status Unpacker::write_file(std::string_view& bytes) {
  const std::uint64_t size = list_.files(next_).size();
  const std::string_view part = bytes.substr(0, size - file_written_);
  if (const int error = write_all(file_.get(), part)) return fail("{}", errno_text(error));
  bytes.remove_prefix(part.size());
  if ((file_written_ += part.size()) < size) return {};
  // NFS reports a full disk only when a descriptor is closed.
  if (close(file_.release()) != 0) return fail("{}", errno_text());
  file_written_ = 0;
  ++next_;
  return {};
}

}  // namespace ramify::cache
