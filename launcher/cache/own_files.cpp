#include "launcher/cache/own_files.h"

#include <fcntl.h>

#include <map>

#include "base/file.h"
#include "base/os/executable.h"
#include "base/text.h"
#include "launcher/spec/brought_ramify.h"
#include "launcher/spec/installation.h"
#include "tree/net/crypto.h"

namespace ramify::cache {
namespace {

using OwnMembers = std::map<std::string, OwnFiles::Member>;

// The archive lists its libraries here, since it may be unpacked into a prefix that holds others.
constexpr std::string_view bundled_list = "share/ramify/bundled-files";
constexpr std::size_t key_digits = 32;

std::vector<Path> paths_in(const Path& folder) {
  std::vector<Path> paths;
  std::error_code absent;
  for (std::filesystem::directory_iterator entry(folder, absent), end; entry != end;
       entry.increment(absent)) {
    if (!entry->path().filename().native().starts_with('.')) paths.push_back(entry->path());
  }
  return paths;
}

OwnMembers list_own_members() {
  const Path prefix = os::own_executable().parent_path().parent_path();
  // This is the running version, even if its file has been replaced.
  OwnMembers members{{"bin/ramify", {.source = "/proc/self/exe"}}};
  for (const Path& command : paths_in(spec::compat_directory().value_or(Path())))
    members["compat" / command.filename()].link_target = "../bin/ramify";
  for (const Path& library : paths_in(prefix / "lib/ramify")) {
    std::error_code no_link;
    const Path target = read_symlink(library, no_link);
    OwnFiles::Member& member = members["lib/ramify" / library.filename()];
    if (!target.has_parent_path()) member.link_target = target;
    member.source = library;
  }
  if (const auto bundled = read_file(prefix / bundled_list)) {
    members[std::string(bundled_list)].source = prefix / bundled_list;
    for (const std::string_view name : words(*bundled, "\n"))
      members[std::string(name)].source = prefix / name;
  }
  return members;
}

Status read_member(OwnFiles::Member& member) {
  const Fd file(open(member.source.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) return fail("{}", errno_text());
  member.is_executable = (info.st_mode & S_IXUSR) != 0;
  tree::net::Sha256 hash;
  ReadResult block;
  for (; !block.ended; block = read_some(file.get())) {
    hash.add(block.data);
    member.size += block.data.size();
  }
  if (block.error != 0) return fail("{}", errno_text(block.error));
  member.digest = hash.finish();
  return {};
}

}  // namespace

Result<OwnFiles> OwnFiles::find() {
  OwnFiles files;
  tree::net::Sha256 hash;
  for (auto& [name, member] : list_own_members()) {
    member.name = name;
    if (const Status was_read = member.link_target.empty() ? read_member(member) : Status();
        !was_read)
      return fail("cannot read {}: {}", quote(member.source.native()), was_read.error().message);
    hash.add(fmt::format("{}\n{}\n{}\n", name, member.link_target, member.digest));
    files.members.push_back(std::move(member));
  }
  files.key = fmt::format("{}{}", spec::brought_key_prefix, hash.finish().substr(0, key_digits));
  return files;
}

}  // namespace ramify::cache
