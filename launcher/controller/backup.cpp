#include "launcher/controller/backup.h"

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

#include "launcher/controller/database.h"
#include "launcher/controller/schema.h"

namespace ramify::controller {
namespace {

// A controller would start again a job that it takes to be pending, or to be missing on its node.
Status make_safe_to_restore(const std::filesystem::path& copy) {
  auto database = Database::open(copy);
  if (!database) return fail(database.error());
  Records queue = database->load();
  Records changes{.nodes = std::move(queue.nodes)};
  for (proto::NodeRecord& node : changes.nodes) node.clear_incarnation();
  const Time now = client::wall_clock();
  for (proto::Job& job : queue.jobs) {
    if (!is_pending(job) || !job.is_batch() || job.held()) continue;
    job.set_held(true);
    changes.events.push_back({JobId{job.id()}, now, "", "was held in this backup of the queue",
                              client::task_count(job)});
    changes.jobs.push_back(std::move(job));
  }
  return database->save(changes);
}

}  // namespace

Status back_up(const client::StateDirectory& directory, const std::filesystem::path& file) {
  std::ignore = directory.find_endpoint();  // A controller puts back a directory that was removed.
  std::error_code absent;
  if (!exists(directory.database(), absent))
    return fail("there is no queue in {}. Name its directory with --state",
                directory.path().native());
  const std::filesystem::path target = absolute(file);
  if (equivalent(target.parent_path(), directory.path(), absent))
    return fail("{} is in the state directory. Keep a backup elsewhere", file.native());
  if (exists(target, absent) && !is_regular_file(target, absent))
    return fail("{} is not a regular file. Name the file to write", file.native());

  // An earlier backup is replaced only by a whole one.
  const std::string partial = fmt::format("{}.partial-{}", target.native(), getpid());
  Status copied = reading_database([&]() -> Status {
    SqlConnection source(directory.database());
    check_format(source);
    return source.copy_to(partial).and_then([&] { return make_safe_to_restore(partial); });
  });
  if (copied && std::rename(partial.c_str(), target.c_str()) != 0)
    copied = fail("cannot write {}: {}", file.native(), errno_text());
  for (const char* suffix : {"", "-wal", "-shm"}) unlink((partial + suffix).c_str());
  return copied;
}

}  // namespace ramify::controller
