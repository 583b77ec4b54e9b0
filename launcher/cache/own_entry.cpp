#include "launcher/cache/own_entry.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os/executable.h"
#include "base/os/loader_variables.h"
#include "base/step_result.h"
#include "base/version.h"
#include "launcher/spec/brought_ramify.h"

namespace ramify::cache {
namespace {

Result<Entry> commit_arrival(const Cache& cache, const Path& prefix, const std::string& key) {
  auto draft = list_files(prefix).and_then(
      [&](const proto::FileList& files) { return cache.begin(total_size(files)); });
  if (!draft) return draft;
  if (rename(prefix.c_str(), draft->data().c_str()) != 0)
    return fail(cache.explain({errno_text()}));
  return cache.commit(std::move(*draft), key, fmt::format("Ramify {}", version()));
}

Result<Entry> find_or_commit(const Cache& cache, const std::string& key) {
  const Path prefix = os::own_executable().parent_path().parent_path();
  const bool has_just_arrived = prefix.parent_path() == cache.directory();
  if (has_just_arrived) {
    auto entry = commit_arrival(cache, prefix, key);
    remove_tree(prefix);
    return entry;
  }
  if (auto entry = cache.find(key)) return std::move(*entry);
  return fail("its copy in {} has just been removed or changed. Start again",
              quote(cache.directory().native()));
}

// The lock is left open for the new program.
Error execute_from(const Entry& entry, const std::string& role) {
  const std::string executable = entry.data() / "bin/ramify";
  fcntl(entry.lock().get(), F_SETFD, 0);
  const Error error =
      os::execute(executable, {executable, role}, os::HiddenLoaderVariables(environ).entries());
  return {fmt::format("cannot run {}: {}", quote(executable), error.message)};
}

}  // namespace

int run_from_cache(Words arguments) {
  if (arguments.size() < 3) return print_error({"'ramify from-cache' is for Ramify's own use"});
  const auto entry =
      Settings::parse(arguments[0], arguments[1])
          .and_then(Cache::open)
          .and_then([&](const Cache& cache) { return find_or_commit(cache, arguments[2]); });
  if (entry && arguments.size() == 3) return 0;
  print_error(entry ? execute_from(*entry, arguments[3]) : entry.error());
  return spec::not_brought_status;
}

std::optional<Entry> hold_own_entry() {
  const auto folder = spec::entry_of(os::own_executable());
  if (!folder) return std::nullopt;
  const auto cache = Cache::open({.directory = folder->parent_path().parent_path()});
  return cache ? cache->find(folder->filename()) : std::nullopt;
}

}  // namespace ramify::cache
