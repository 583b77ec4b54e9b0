#include "launcher/cache/receiver.h"

#include <utility>

#include "base/random.h"
#include "base/text.h"

namespace ramify::cache {
namespace {

using proto::Copy;

// A host's own library may be another release, as it would be for a program that is not copied.
bool has_source(const Copy& copy) {
  struct stat info{};
  if (copy.use() == Copy::FOR_RANKS || copy.is_always_needed() ||
      stat(copy.source().c_str(), &info) != 0)
    return false;
  std::error_code unreadable;
  if (S_ISDIR(info.st_mode)) return !is_empty(Path(copy.source()), unreadable);
  return copy.use() != Copy::IMAGE || (describe(info).size() == copy.size() &&
                                       describe(info).modified_ns() == copy.modified_ns());
}

}  // namespace

Result<std::vector<std::uint32_t>> Receiver::find_missing() {
  for (std::uint32_t index = 0; index < copies_.size(); ++index) {
    const auto is_needed = is_missing(index);
    if (!is_needed) return fail(is_needed.error());
    if (*is_needed) missing_.insert(index);
  }
  return std::vector(missing_.begin(), missing_.end());
}

Result<bool> Receiver::is_missing(std::uint32_t index) {
  const Copy& copy = copies_[index];
  if (copy.use() == Copy::TO_TARGET) {
    if (std::error_code absent; !copy.keeps_existing() || !exists(target_of(copy), absent))
      return true;
    return fail(target_exists, "{}", target_of(copy).native());
  }
  if (has_source(copy)) return false;
  if (!cache_) {
    auto opened = Cache::open(settings_);
    if (!opened) return fail(opened.error());
    cache_ = std::move(*opened);
  }
  auto entry = cache_->find(copy.digest());
  if (entry) entries_.emplace(index, std::move(*entry));
  return !entry;
}

Status Receiver::receive(std::uint32_t index, std::string_view block) {
  if (!missing_.contains(index)) return {};
  const Copy& copy = copies_[index];
  if (Status begun = transfer_ ? Status() : begin(copy); !begun) return begun;
  if (const Status fed = transfer_->unpacker.feed(block); !fed)
    return fail(explain(copy, fed.error()));
  return transfer_->unpacker.is_done() ? complete(index) : Status();
}

Status Receiver::begin(const Copy& copy) {
  if (copy.use() == Copy::TO_TARGET) {
    const Path path = target_of(copy).parent_path() / (".ramify-" + random_hex(6));
    transfer_.emplace(Transfer{std::nullopt, path, Unpacker(path)});
    return {};
  }
  return cache_->begin(copy.size()).map([this](Entry draft) {
    const Path path = draft.data();
    transfer_.emplace(Transfer{std::move(draft), path, Unpacker(path)});
  });
}

Status Receiver::complete(std::uint32_t index) {
  const Copy& copy = copies_[index];
  if (transfer_->draft) {
    auto entry = cache_->commit(std::move(*transfer_->draft), copy.digest(), copy.source());
    if (!entry) return fail(entry.error());
    entries_.emplace(index, std::move(*entry));
  } else if (rename(transfer_->path.c_str(), target_of(copy).c_str()) != 0) {
    return fail(explain(copy, {errno_text()}));
  }
  transfer_.reset();
  missing_.erase(index);
  return {};
}

Result<Placed> Receiver::place(const Path& step_directory) {
  Placed placed;
  for (std::uint32_t index = 0; index < copies_.size(); ++index) {
    const Copy& copy = copies_[index];
    if (copy.use() == Copy::IMAGE) {
      placed.image = copy.source();
      placed.image_digest = copy.digest();
    }
    const auto entry = entries_.find(index);
    if (entry == entries_.end()) continue;
    if (const Status done = place(copy, entry->second, step_directory, placed); !done)
      return fail(done.error());
  }
  return placed;
}

Status Receiver::place(const Copy& copy, const Entry& entry, const Path& step_directory,
                       Placed& placed) {
  if (copy.use() == Copy::IMAGE) {
    placed.image = entry.data();
  } else if (copy.use() == Copy::PLUGINS) {
    placed.variables.push_back(fmt::format("{}={}", copy.name(), entry.data().native()));
  } else if (copy.use() == Copy::LIBRARY) {
    placed.libraries = step_directory / "lib";
    std::error_code error;
    create_directory(Path(placed.libraries), error);
    create_symlink(entry.data(), Path(placed.libraries) / copy.name(), error);
    if (error) return fail("cannot write to {}: {}", placed.libraries, error.message());
    return cache_->check_can_execute();
  } else {
    if (!folder_) {
      auto made = WorkFolder::make(*cache_, owner_);
      if (!made) return fail(made.error());
      folder_ = std::move(*made);
    }
    placed.folder = folder_->path();
    if (const Status added = folder_->add(entry, copy.name()); !added)
      return fail(explain(copy, added.error()));
    if (copy.is_executed()) return cache_->check_can_execute();
  }
  return {};
}

std::optional<Path> Receiver::remove() {
  if (transfer_) remove_tree(transfer_->draft ? transfer_->draft->folder() : transfer_->path);
  transfer_.reset();
  missing_.clear();
  const auto kept = folder_ && folder_->tidy() ? std::optional(folder_->path()) : std::nullopt;
  folder_.reset();
  entries_.clear();
  if (cache_) cache_->shrink_to(cache_->limit());
  return kept;
}

Path Receiver::target_of(const Copy& copy) const {
  std::string target = copy.name();
  for (std::size_t at = 0; (at = target.find("%N", at)) != npos; ++at)
    target.replace(at, 2, owner_.host);
  std::error_code absent;
  const bool is_folder = target.ends_with('/') || is_directory(Path(target), absent);
  return is_folder ? target / Path(copy.source()).filename() : Path(target);
}

Error Receiver::explain(const Copy& copy, const Error& cause) const {
  if (copy.use() != Copy::TO_TARGET) return cache_->explain(cause);
  return {fmt::format("cannot write {}: {}. Any older file there is as it was",
                      quote(target_of(copy).native()), cause.message)};
}

}  // namespace ramify::cache
