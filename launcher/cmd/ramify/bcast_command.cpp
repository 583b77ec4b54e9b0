#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/step_result.h"
#include "launcher/cmd/broadcast.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/ramify/commands.h"

namespace ramify::cmd::native {
namespace {

Status receive(const std::filesystem::path& path, std::uint64_t size, mode_t mode) {
  auto file = AtomicFile::begin(path, mode);
  if (!file) return fail(file.error());
  for (ReadResult block; !(block = read_some(STDIN_FILENO)).ended; size -= block.data.size()) {
    if (Status written = file->append(block.data); !written) return written;
  }
  if (size != 0) return fail("the source changed its size while it was sent");
  return file->commit();
}

}  // namespace

int bcast_command(Words arguments) {
  std::optional<std::string> job;
  ClusterCommand bcast("bcast", "Copy a file to every node of this job, or else of the cluster.",
                       "SOURCE TARGET");
  bcast.parser().option("--job", "JOB", read_text(job), "Copy to this job's nodes");
  return bcast.run(arguments, 2, 2, [&](const auto& paths) {
    return broadcast({paths[0], paths[1], job.value_or(bcast.directory().allocation())},
                     bcast.directory(), bcast.caller());
  });
}

// "ramify receive TARGET NAME SIZE MODE replace|keep" is the rank that writes the file on one node.
int receive_command(Words arguments) {
  const char* host = std::getenv("RAMIFY_HOST");
  if (!host || arguments.size() != 5)
    return print_error({"'ramify receive' is for Ramify's own use"});
  std::string target = arguments[0];
  for (std::size_t at = 0; (at = target.find("%N", at)) != npos; ++at) target.replace(at, 2, host);
  std::filesystem::path path = target;
  if (std::error_code absent; target.ends_with('/') || is_directory(path, absent))
    path /= arguments[1];

  if (std::error_code absent; arguments[4] == "keep" && exists(path, absent)) {
    return print_result({EEXIST, fmt::format("{} exists on {}. To replace it, use --force",
                                             quote(path.native()), host)});
  }
  const Status received = receive(path, std::stoull(arguments[2]), std::stoi(arguments[3]));
  if (received) return 0;
  return print_error({fmt::format("cannot write {} on {}: {}. Any older file there is as it was",
                                  quote(path.native()), host, received.error().message)});
}

}  // namespace ramify::cmd::native
