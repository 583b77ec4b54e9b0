#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "base/fd.h"
#include "launcher/client/job_record.h"

namespace ramify::client {

inline constexpr std::string_view directory_variable = "RAMIFY_CLUSTER";
// Names a job's own copy of the endpoint file, since its nodes need not share the state directory.
inline constexpr std::string_view endpoint_variable = "RAMIFY_CONTACT";
inline constexpr std::string_view allocation_variable = "RAMIFY_ALLOCATION";

// The directory in which a cluster keeps its queue, and the file that tells how to reach it.
class StateDirectory {
 public:
  // The one that --state names, or else RAMIFY_CLUSTER, or else the user's own.
  StateDirectory(const std::optional<std::string>& option,
                 std::span<const std::string> environment);

  const std::filesystem::path& path() const { return path_; }
  bool was_named() const { return was_named_; }
  // Whether a command with no --state would use this directory.
  bool is_found_by_default() const { return is_found_by_default_; }
  // The job of this cluster that the caller runs in, as "17" or "17_3". Empty if there is none.
  const std::string& allocation() const { return allocation_; }

  // Returns nothing if no cluster was started here, or if it was taken down. If the file is missing
  // although a controller holds the directory, this waits until the controller has written it.
  Result<std::optional<proto::ControllerEndpoint>> find_endpoint() const;
  // Like find_endpoint(), but it never waits.
  Result<std::optional<proto::ControllerEndpoint>> read_endpoint() const;
  // Like find_endpoint(), but a missing endpoint is an error.
  Result<proto::ControllerEndpoint> endpoint() const;
  bool has_endpoint() const {
    return find_endpoint().map([](const auto& found) { return found.has_value(); }).value_or(true);
  }
  bool has_controller() const;
  // Whether a controller on this machine holds the directory, and answers at `endpoint` or soon
  // will.
  bool is_held_for(const proto::ControllerEndpoint& endpoint) const;
  // What the cluster served before it last went down.
  proto::ClusterConfig last_config() const;

  // The controller listens on this abstract Unix socket, which no cleaner of files can remove. For
  // each connection it puts back the files that are missing, and then hangs up.
  std::string socket_name() const;
  // The result is unset, with errno set, unless a process of this user listens there.
  Fd connect_to_holder() const;

  // Only the controller calls these three.
  Status create() const;
  Status publish(const proto::ControllerEndpoint& endpoint) const;
  void unpublish(const proto::ClusterConfig& config) const;
  std::filesystem::path database() const { return path_ / "queue.db"; }
  std::filesystem::path log() const { return path_ / "controller.log"; }
  std::filesystem::path pid_file() const { return path_ / "controller.pid"; }
  std::filesystem::path next_job_file() const { return path_ / "next-job"; }

 private:
  std::filesystem::path path_;
  bool was_named_;
  bool is_found_by_default_;
  std::string allocation_;
  std::string endpoint_copy_;
};

// The path itself if it exists, or else the nearest directory above it that does.
std::filesystem::path nearest_existing(std::filesystem::path path);

}  // namespace ramify::client
