#include "launcher/controller/state_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <thread>
#include <utility>

#include "base/abstract_socket.h"
#include "base/duration.h"
#include "base/file.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

// A process that exits releases its locks one by one, and a cleaner holds a directory's briefly.
constexpr std::chrono::seconds release_timeout{5};
constexpr std::chrono::seconds predecessor_timeout{60};

Status retry_for(Duration time, const std::function<Status()>& attempt) {
  for (const TimePoint deadline = Clock::now() + time;; std::this_thread::sleep_for(Duration(5))) {
    Status done = attempt();
    if (done || done.error().code != ErrorCode::refused || Clock::now() > deadline) return done;
  }
}

tl::unexpected<Error> fail_as_held(const client::StateDirectory& directory) {
  return fail(ErrorCode::refused, "another controller holds {}", directory.path().native());
}

// Any user may take a name, so one that is not this user's must not keep a controller from
// starting.
Result<Fd> claim_socket_name(const client::StateDirectory& directory) {
  const AbstractAddress address(directory.socket_name());
  for (int attempt = 0; attempt < 200; ++attempt) {
    Fd socket = open_local_socket();
    if (address.bind_socket(socket) && listen(socket.get(), SOMAXCONN) == 0) return socket;
    const Fd holder = directory.connect_to_holder();
    if (holder) return fail_as_held(directory);
    if (errno != ECONNREFUSED) break;
    std::this_thread::sleep_for(Duration(5));  // The holder is about to listen, or has just exited.
  }
  return Fd();
}

Status stop_predecessor(const client::StateDirectory& directory, pid_t pid) {
  if (find_controller_process(directory) == pid) kill(pid, SIGTERM);
  return retry_for(predecessor_timeout, [&]() -> Status {
    if (find_controller_process(directory) != pid) return {};
    return fail(ErrorCode::refused, "the controller, process {}, has not exited {} after SIGTERM",
                pid, format_duration(predecessor_timeout));
  });
}

}  // namespace

Result<StateLock> StateLock::acquire(const client::StateDirectory& directory, pid_t predecessor) {
  if (const Status created = directory.create(); !created) return fail(created.error());
  auto name = claim_socket_name(directory);
  if (!name) return fail(name.error());
  StateLock lock(directory, {});
  lock.name_socket_ = std::move(*name);
  return retry_for(release_timeout, [&] { return lock.lock_directory(); })
      .and_then([&] { return predecessor ? stop_predecessor(directory, predecessor) : Status(); })
      .and_then([&] { return retry_for(release_timeout, [&] { return lock.lock_pid_file(); }); })
      .map([&] { return std::move(lock); });
}

StateLock::StateLock(client::StateDirectory directory,
                     const proto::Handover::Descriptors& inherited)
    : directory_(std::move(directory)),
      name_socket_(inherit_descriptor(inherited.name_socket())),
      directory_lock_(inherit_descriptor(inherited.directory())),
      pid_file_(inherit_descriptor(inherited.pid_file())) {}

Status StateLock::lock_directory() {
  const std::filesystem::path& path = directory_.path();
  Fd opened(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened) return fail("cannot read {}: {}. Check that directory", path.native(), errno_text());
  // Some network file systems have no flock, and 'ramify down' must work there.
  if (flock(opened.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return fail_as_held(directory_);
  directory_lock_ = std::move(opened);
  return {};
}

Status StateLock::lock_pid_file() {
  const std::filesystem::path path = directory_.pid_file();
  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) return fail("cannot write {}: {}. Check that directory", path.native(), errno_text());
  const struct flock whole_file{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_OFD_SETLK, &whole_file) != 0) return fail_as_held(directory_);
  // The pid is only for people, so a full disk is left for the database to report.
  if (ftruncate(file.get(), 0) == 0) write_all(file.get(), fmt::format("{}\n", getpid()));
  pid_file_ = std::move(file);
  return {};
}

Status StateLock::renew() {
  if (!is_at_path(directory_lock_.get(), directory_.path())) {
    Status locked = directory_.create().and_then([&] { return lock_directory(); });
    if (!locked) return locked;
  }
  return is_at_path(pid_file_.get(), directory_.pid_file()) ? Status() : lock_pid_file();
}

void StateLock::describe(proto::Handover::Descriptors& descriptors) const {
  descriptors.set_name_socket(std::max(name_socket_.get(), 0));
  descriptors.set_directory(directory_lock_.get());
  descriptors.set_pid_file(pid_file_.get());
}

std::optional<pid_t> find_controller_process(const client::StateDirectory& directory) {
  std::error_code gone;
  const std::string log = std::filesystem::weakly_canonical(directory.log(), gone);
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end;
       entry.increment(gone)) {
    const auto pid = parse_number<pid_t>(entry->path().filename().native());
    if (!pid) continue;
    const std::string errors = std::filesystem::read_symlink(entry->path() / "fd/2", gone);
    if (errors != log && errors != log + " (deleted)") continue;
    // In a container, the same path may be another directory.
    const auto its_directory = entry->path() / "root" / directory.path().relative_path();
    const bool is_same = equivalent(its_directory, directory.path(), gone) ||
                         (!exists(its_directory, gone) && !exists(directory.path(), gone));
    if (is_same && read_file(entry->path() / "comm") == "ramify-control\n") return pid;
  }
  return std::nullopt;
}

Fd inherit_descriptor(int fd) {
  return fd > 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 ? Fd(fd) : Fd();
}

}  // namespace ramify::controller
