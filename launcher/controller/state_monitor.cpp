#include "launcher/controller/state_monitor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/file.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/text.h"

namespace ramify::controller {
namespace {

constexpr std::chrono::seconds restore_interval{2};
// Each attempt may copy a large database, and stalls the controller.
constexpr std::chrono::seconds restore_retry_interval{30};

std::optional<ino_t> inode_of(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 ? std::optional(info.st_ino) : std::nullopt;
}

}  // namespace

StateMonitor::StateMonitor(EventLoop& loop, const ControllerConfig& config, StateLock& lock,
                           Database& database, proto::ControllerEndpoint endpoint)
    : config_(config),
      lock_(lock),
      database_(database),
      endpoint_(std::move(endpoint)),
      timer_(loop) {
  if (config.mode != ControllerMode::shutdown_only) note_database_files();
  if (lock.name_socket())
    listener_.emplace(loop, duplicate(lock.name_socket().get()), [this](Fd) { restore(); });
  timer_.after(restore_interval, [this] { on_timer(); });
}

void StateMonitor::on_timer() {
  restore();
  timer_.after(last_error_.empty() ? restore_interval : restore_retry_interval,
               [this] { on_timer(); });
}

void StateMonitor::restore() {
  if (!is_published_) return;
  const Status restored = restore_files().and_then([&] { return restore_database(); });
  const std::string error = restored ? "" : restored.error().message;
  if (std::exchange(last_error_, error) != error && !restored) write_log(error);
}

Status StateMonitor::restore_files() {
  if (Status renewed = lock_.renew(); !renewed) return renewed;
  if (config_.mode != ControllerMode::foreground) open_log(config_.directory);
  if (!inode_of(config_.directory.next_job_file())) set_next_job(std::exchange(saved_next_job_, 0));
  return config_.directory.publish(endpoint_);
}

void StateMonitor::note_database_files() {
  database_files_.clear();
  for (const char* suffix : {"", "-wal", "-shm"}) {
    const std::string path = config_.directory.database().native() + suffix;
    if (const auto inode = inode_of(path)) database_files_[path] = *inode;
  }
  // A database that was removed just after it was opened must be put back too.
  database_files_.try_emplace(config_.directory.database().native(), ino_t{0});
}

Status StateMonitor::restore_database() {
  const auto is_gone = [](const auto& file) { return inode_of(file.first) != file.second; };
  const auto gone = std::ranges::find_if(database_files_, is_gone);
  if (gone == database_files_.end()) return {};
  const std::string path = config_.directory.database();
  const std::string copy = path + ".new";
  if (const Status copied = database_.sql().copy_to(copy); !copied) {
    return fail("{} was removed, and the queue will be lost with this controller: {}", gone->first,
                copied.error().message);
  }
  write_log(fmt::format("{} was removed or replaced, so the queue is written anew", gone->first));
  const std::string aside = path + ".replaced";
  if (inode_of(path) != database_files_[path] && rename(path.c_str(), aside.c_str()) == 0)
    write_log(fmt::format("the file that was in its place is now {}", aside));
  database_.close();
  for (const char* suffix : {"-wal", "-shm"}) unlink((path + suffix).c_str());
  checked(rename(copy.c_str(), path.c_str()), "cannot put the queue's database back");
  auto reopened = Database::open(path);
  if (!reopened) throw std::runtime_error(reopened.error().message);
  database_ = std::move(*reopened);
  note_database_files();
  return {};
}

// The file is overwritten in place, which needs no room on the disk. A number never gets shorter.
void StateMonitor::set_next_job(std::uint32_t id) {
  if (id <= saved_next_job_) return;
  const Fd file(open(config_.directory.next_job_file().c_str(), O_WRONLY | O_CREAT | O_CLOEXEC,
                     S_IRUSR | S_IWUSR));
  if (file && write_all(file.get(), fmt::format("{}\n", id)) == 0) saved_next_job_ = id;
}

void StateMonitor::unpublish() {
  restore();
  is_published_ = false;
  config_.directory.unpublish(endpoint_.cluster());
}

std::uint32_t lowest_unused_job_id(const client::StateDirectory& directory) {
  const std::string text = read_file(directory.next_job_file(), mebibyte).value_or("");
  return parse_number<std::uint32_t>(trim(text)).value_or(1);
}

void open_log(const client::StateDirectory& directory) {
  if (is_at_path(STDERR_FILENO, directory.log())) return;
  const Fd log(
      open(directory.log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (log) dup2(log.get(), STDERR_FILENO);
}

void write_log(const std::string& text) {
  print_error({fmt::format("{}: {}", client::format_time(client::wall_clock()), text)});
}

}  // namespace ramify::controller
