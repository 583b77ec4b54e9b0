#pragma once

#include <string>

#include "base/fd.h"
#include "launcher/cache/file_list.h"

// The stream in which files travel: four bytes of length, a FileList without its times, and then
// the contents of each regular file. Their digest is the SHA-256 of that stream. All of this
// blocks.
namespace ramify::cache {

class Packer {
 public:
  Packer(Path root, proto::FileList list);

  // Appends up to `limit` bytes of the stream, and fewer only at its end. It fails if a file is not
  // as the list has it, before that file's last byte is given.
  Status read(std::string& out, std::size_t limit);
  bool is_done() const { return header_sent_ == header_.size() && next_ == list_.files_size(); }

 private:
  Status read_file(std::string& out, std::size_t limit);
  void skip_empty_files();

  Path root_;
  proto::FileList list_;
  std::string header_;
  std::size_t header_sent_ = 0;
  int next_ = 0;
  Fd file_;
  std::uint64_t file_sent_ = 0;
};

Result<std::string> digest_of(const Path& root, const proto::FileList& list);

// Writes a stream's files to `root`, which must not exist, and never anywhere else.
class Unpacker {
 public:
  explicit Unpacker(Path root) : root_(std::move(root)) {}

  // An error gives only the cause.
  Status feed(std::string_view bytes);
  bool is_done() const { return has_list_ && next_ == list_.files_size(); }

 private:
  Status read_header(std::string_view& bytes);
  Status begin_file(const File& file);
  Status write_file(std::string_view& bytes);

  Path root_;
  std::string header_;
  bool has_list_ = false;
  proto::FileList list_;
  int next_ = 0;
  Fd file_;
  std::uint64_t file_written_ = 0;
};

}  // namespace ramify::cache
