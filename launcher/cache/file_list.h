#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <set>
#include <utility>

#include "base/error.h"
#include "launcher/cache/messages.pb.h"

// Lists of files, by which a copy is packed and a cached one is checked.
namespace ramify::cache {

using Path = std::filesystem::path;
using File = proto::FileList::File;

inline constexpr std::size_t max_files = 5'000'000;

using Inodes = std::set<std::pair<dev_t, ino_t>>;

// Follows `root` if it is a symbolic link, but none within it. Within it, it leaves out `omitted`
// and what is neither a file, a folder nor a link. An error names the file.
Result<proto::FileList> list_files(const Path& root, const Inodes& omitted = {});
std::uint64_t total_size(const proto::FileList& list);

// Drops "." and a slash at the end. It resolves ".." as the kernel does, through symbolic links.
Path without_dots(const Path& path);
Path path_of(const Path& root, const File& file);
File describe(const struct stat& info);
// Whether the file at that path still has its type and, if it is regular, its mode, size and time.
bool is_unchanged(const Path& path, const File& file);

// Removes even what lies in folders that are not writable.
void remove_tree(const Path& root);

}  // namespace ramify::cache
