#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "launcher/client/messages.pb.h"

namespace ramify::node {

// The file from which a node daemon was started, and the daemon's move to another.
class DaemonExecutable {
 public:
  explicit DaemonExecutable(std::string path) : path_(std::move(path)), file_(identify(path_)) {}

  proto::ExecutableStatus status() const;

  // Makes this process a new daemon, of the executable that `config` names. That one does not take
  // `ignored` for orphans. This returns only if it fails.
  static Error replace(proto::DaemonConfig config, const std::set<pid_t>& ignored);

 private:
  // The inode, and the time of modification in case its number has been used again.
  using FileId = std::optional<std::tuple<ino_t, std::int64_t, std::int64_t>>;
  static FileId identify(const std::string& path);

  std::string path_;
  FileId file_;
};

// Executes "ramify node" in this process, with `config` on its standard input. It returns only if
// that fails.
Error execute_daemon(const std::string& path, const proto::DaemonConfig& config,
                     const std::vector<std::string>& environment);

}  // namespace ramify::node
