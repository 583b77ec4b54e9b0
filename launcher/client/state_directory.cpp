#include "launcher/client/state_directory.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/abstract_socket.h"
#include "base/bytes.h"
#include "base/duration.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/size.h"
#include "launcher/spec/slurm.h"
#include "tree/net/crypto.h"

namespace ramify::client {
namespace {

constexpr const char* endpoint_name = "contact";
constexpr const char* last_config_name = "last-setup";
constexpr Duration publication_timeout = std::chrono::seconds(15);

std::filesystem::path normalize(std::string_view path) {
  return (std::filesystem::absolute(path) / "").lexically_normal().parent_path();
}

// A queue within another manager's job has nothing to do with one outside, or in its next job.
std::string suffix_for_outer_job(std::span<const std::string> environment) {
  if (find_variable(environment, "SLURM_CLUSTER_NAME") == spec::ramify_cluster_name) return "";
  for (const auto& [id, hosts] :
       {std::pair("SLURM_JOB_ID", "SLURM_JOB_NODELIST"), std::pair("PBS_JOBID", "PBS_NODEFILE"),
        std::pair("LSB_JOBID", "LSB_MCPU_HOSTS"), std::pair("JOB_ID", "PE_HOSTFILE")}) {
    std::string job(find_variable(environment, id).value_or(""));
    std::ranges::replace(job, '/', '_');
    if (!job.empty() && find_variable(environment, hosts)) return "-job-" + job;
  }
  return "";
}

}  // namespace

StateDirectory::StateDirectory(const std::optional<std::string>& option,
                               std::span<const std::string> environment) {
  const std::string_view inherited = find_variable(environment, directory_variable).value_or("");
  const std::string_view named = option ? std::string_view(*option) : inherited;
  was_named_ = !named.empty();
  // The default is not under $HOME: that is often on NFS, where SQLite's log does not work.
  const std::string default_path =
      fmt::format("/var/tmp/ramify-{}{}", getuid(), suffix_for_outer_job(environment));
  path_ = normalize(was_named_ ? named : default_path);
  is_found_by_default_ = path_ == normalize(inherited.empty() ? default_path : inherited);
  if (inherited.empty() || !is_found_by_default_) return;
  allocation_ = find_variable(environment, allocation_variable).value_or("");
  endpoint_copy_ = find_variable(environment, endpoint_variable).value_or("");
}

Result<std::optional<proto::ControllerEndpoint>> StateDirectory::find_endpoint() const {
  if (auto found = read_endpoint(); !found || *found) return found;
  const Fd holder = connect_to_holder();
  if (!holder) return std::nullopt;
  pollfd hangup{.fd = holder.get(), .events = POLLIN};
  poll(&hangup, 1, static_cast<int>(publication_timeout.count()));
  return read_endpoint();
}

Result<std::optional<proto::ControllerEndpoint>> StateDirectory::read_endpoint() const {
  proto::ControllerEndpoint endpoint;
  const auto copy = read_file(endpoint_copy_, mebibyte);
  if (copy && deserialize(*copy, endpoint) && endpoint.directory() == path_) return endpoint;

  const std::filesystem::path path = path_ / endpoint_name;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) {
    return fail("cannot read {}: {}. A cluster serves only the user who started it", path.native(),
                errno_text());
  }
  // Otherwise another user could plant a cluster here, and read the jobs that are sent to it.
  if (info.st_uid != getuid()) {
    return fail("{} is another user's. A cluster serves only the user who started it",
                path.native());
  }
  const auto bytes = read_to_end(file.get(), mebibyte);
  if (!bytes || !deserialize(*bytes, endpoint) || endpoint.port() == 0)
    return fail("{} is damaged. Remove it, and run 'ramify up'", path.native());
  return endpoint;
}

Result<proto::ControllerEndpoint> StateDirectory::endpoint() const {
  auto found = find_endpoint();
  if (!found) return fail(found.error());
  if (*found) return std::move(**found);
  return fail(ErrorCode::unreachable, "no cluster is up in {}. Start one with 'ramify up'{}",
              path_.native(), was_named_ ? "" : ", or name its directory in RAMIFY_CLUSTER");
}

bool StateDirectory::has_controller() const {
  const Fd file(open(pid_file().c_str(), O_RDONLY | O_CLOEXEC));
  struct flock held{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  struct stat info{};
  const bool is_locked = file && fstat(file.get(), &info) == 0 && info.st_uid == getuid() &&
                         fcntl(file.get(), F_OFD_GETLK, &held) == 0 && held.l_type != F_UNLCK;
  return is_locked || connect_to_holder();
}

bool StateDirectory::is_held_for(const proto::ControllerEndpoint& endpoint) const {
  // A controller accepts nothing while it starts, so its backlog may be full.
  if (const Fd holder = connect_to_holder(); !holder && errno != EAGAIN) return false;
  const auto published = read_endpoint().value_or(std::nullopt);
  return published && published->secret() == endpoint.secret();
}

// Containers may share the socket names of their host, and have different directories at one path.
std::string StateDirectory::socket_name() const {
  std::error_code unreadable;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path_, unreadable);
  struct stat info{};
  stat(nearest_existing(path_).c_str(), &info);
  return fmt::format("ramify/controller/{}/{:x}/{:x}", getuid(), info.st_dev,
                     tree::net::digest((unreadable ? path_ : resolved).native()));
}

Fd StateDirectory::connect_to_holder() const {
  const AbstractAddress address(socket_name());
  Fd socket = open_local_socket();
  if (!address.connect_socket(socket)) return {};
  ucred holder{};
  socklen_t size = sizeof holder;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &holder, &size) == 0 &&
      holder.uid == getuid())
    return socket;
  errno = EACCES;
  return {};
}

Status StateDirectory::create() const {
  std::error_code error;
  std::filesystem::create_directories(path_.parent_path(), error);
  struct stat info{};
  if ((mkdir(path_.c_str(), S_IRWXU) != 0 && errno != EEXIST) || stat(path_.c_str(), &info) != 0) {
    return fail("cannot make the state directory {}: {}. Choose another with --state",
                path_.native(), errno_text());
  }
  if (!S_ISDIR(info.st_mode) || info.st_uid != getuid() || (info.st_mode & S_IWOTH)) {
    return fail(
        "{} is not a directory of your own that others cannot write. Choose one with --state",
        path_.native());
  }
  return {};
}

Status StateDirectory::publish(const proto::ControllerEndpoint& endpoint) const {
  const std::filesystem::path path = path_ / endpoint_name;
  const std::string bytes = endpoint.SerializeAsString();
  if (read_file(path, mebibyte) == bytes) return {};
  return replace_file(path, bytes, S_IRUSR | S_IWUSR).map_error([&](const Error& error) {
    return Error{fmt::format("cannot write {}: {}. Check that disk", path.native(), error.message)};
  });
}

proto::ClusterConfig StateDirectory::last_config() const {
  proto::ClusterConfig config;
  const std::string bytes = read_file(path_ / last_config_name, mebibyte).value_or("");
  return deserialize(bytes, config) ? config : proto::ClusterConfig();
}

void StateDirectory::unpublish(const proto::ClusterConfig& config) const {
  std::ignore =
      replace_file(path_ / last_config_name, config.SerializeAsString(), S_IRUSR | S_IWUSR);
  unlink((path_ / endpoint_name).c_str());
  unlink(pid_file().c_str());
}

std::filesystem::path nearest_existing(std::filesystem::path path) {
  while (access(path.c_str(), F_OK) != 0 && path.has_relative_path()) path = path.parent_path();
  return path;
}

}  // namespace ramify::client
