#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/cache/packing.h"
#include "launcher/cache/work_folder.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::cache {

// Where a host has a step's copies.
struct Placed {
  std::string folder;                  // Of those that are for the ranks, if there are any.
  std::string libraries;               // A folder for the loader, if the host lacks any library.
  std::vector<std::string> variables;  // NAME=VALUE, which lead to plug-ins.
  std::string image;
  std::string image_digest;
};

// Finds, receives and places a step's copies on one host. All of this blocks.
class Receiver {
 public:
  // The message says that a target exists, and the copy is not to replace it.
  static constexpr ErrorCode target_exists = ErrorCode::refused;

  Receiver(std::vector<proto::Copy> copies, Settings settings, WorkFolder::Owner owner)
      : copies_(std::move(copies)), settings_(std::move(settings)), owner_(std::move(owner)) {}

  // Returns the indexes of the copies that must be sent.
  Result<std::vector<std::uint32_t>> find_missing();
  // Takes the next part of one copy's stream. It ignores a copy that is not missing.
  Status receive(std::uint32_t index, std::string_view block);
  bool has_all() const { return missing_.empty(); }
  Result<Placed> place(const Path& step_directory);
  // Removes what is incomplete, and the copies. Returns the folder, if the ranks have left files in
  // it.
  std::optional<Path> remove();

 private:
  struct Transfer {
    std::optional<Entry> draft;  // Unset for a target, which is written beside its place.
    Path path;
    Unpacker unpacker;
  };

  Result<bool> is_missing(std::uint32_t index);
  Status begin(const proto::Copy& copy);
  Status complete(std::uint32_t index);
  Status place(const proto::Copy& copy, const Entry& entry, const Path& step_directory,
               Placed& placed);
  Path target_of(const proto::Copy& copy) const;
  Error explain(const proto::Copy& copy, const Error& cause) const;

  std::vector<proto::Copy> copies_;
  Settings settings_;
  WorkFolder::Owner owner_;
  std::optional<Cache> cache_;
  std::set<std::uint32_t> missing_;
  std::optional<Transfer> transfer_;
  std::map<std::uint32_t, Entry> entries_;
  std::optional<WorkFolder> folder_;
};

}  // namespace ramify::cache
