#include "launcher/resources/pbs_link.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/signals.h"
#include "base/random.h"
#include "base/text.h"

namespace ramify::resources {
namespace {

// Some file systems ignore the mode, and in a shared directory anybody may make a file of that
// name.
bool is_private(const Fd& file) {
  struct stat info{};
  return fstat(file.get(), &info) == 0 && info.st_uid == geteuid() &&
         (info.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

Status write_key(const std::string& path, const Secret& key) {
  Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  if (!file) return fail("{}", errno_text());
  int error = is_private(file) ? write_all(file.get(), tree::net::to_bytes(key)) : EPERM;
  // NFS reports a full quota only when the file is closed.
  if (close(file.release()) != 0 && error == 0) error = errno;
  if (error == 0) return {};
  unlink(path.c_str());
  return fail("{}", errno_text(error));
}

}  // namespace

Result<KeyFiles> KeyFiles::write(const Secret& key, std::span<const std::string> directories) {
  KeyFiles files;
  std::vector<std::string> failures;
  for (const std::string& directory : directories) {
    const std::string path = std::filesystem::path(directory) / (".ramify-key-" + random_hex(8));
    if (const Status written = write_key(path, key)) {
      files.paths_.push_back(path);
    } else {
      failures.push_back(fmt::format("{} ({})", directory, written.error().message));
    }
  }
  if (files.paths_.empty())
    return fail("cannot write a private file in {}", fmt::join(failures, " or "));
  return files;
}

Result<Secret> KeyFiles::read(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    const Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || !is_private(file)) continue;
    const auto bytes = read_to_end(file.get(), sizeof(Secret));
    if (bytes && bytes->size() == sizeof(Secret)) return tree::net::to_secret(*bytes);
  }
  return fail("cannot read {}. Launch from a directory that the job's nodes share",
              fmt::join(paths, " or "));
}

KeyFiles::~KeyFiles() {
  for (const std::string& path : paths_) unlink(path.c_str());
}

void PbsLink::try_connection(Fd socket) {
  constexpr std::size_t max_handshakes = 64;
  if (link_) return;
  if (handshakes_.size() == max_handshakes) handshakes_.pop_front();
  const bool is_task = credentials_.side == Credentials::Side::child;
  const auto handshake = handshakes_.emplace(handshakes_.end());
  *handshake = std::make_unique<Link>(
      loop_, tree::net::make_byte_stream(loop_, {std::move(socket)}), credentials_,
      Link::Handshake{
          .ends_at = is_task ? Link::HandshakeEnd::authenticated : Link::HandshakeEnd::first_frame,
          .on_success = [this, handshake] { on_connected(std::move(*handshake)); },
          .on_failure =
              [this, handshake, is_task] {
                handshakes_.erase(handshake);
                if (is_task && handshakes_.empty()) events_.lost();
              }});
}

// All messages go in one stream, so that the exit status cannot overtake the last output.
void PbsLink::send(Tag tag, std::string_view data) {
  mux_.send(tree::net::Stream::output, {Bytes(static_cast<char>(tag) + std::string(data))});
}

void PbsLink::on_connected(std::unique_ptr<Link> link) {
  link_ = std::move(link);
  handshakes_.clear();
  link_->attach(mux_, {.on_message = [this](const tree::net::Delivery& message) -> Status {
                         const std::string_view bytes = message.message.bytes.view();
                         if (!bytes.empty()) events_.received(Tag{bytes[0]}, bytes.substr(1));
                         return {};
                       },
                       .on_frames_taken = [] {},
                       .on_lost = [this](const Error&) { events_.lost(); }});
  events_.linked();
}

void PbsLink::Reader::drain() {
  while (!has_ended_) {
    const ReadResult block = read_some(source_.fd());
    if (block.data.empty() && !block.ended) {
      source_.when_readable([this] { drain(); });
      return;
    }
    has_ended_ = block.ended;
    link_.send(tag_, block.data);
  }
}

Result<spec::InvocationContext> begin_pbs_role(const char* process_name) {
  prctl(PR_SET_NAME, process_name);
  std::signal(SIGPIPE, SIG_IGN);
  os::ignore_stray_signals();
  return spec::InvocationContext::capture();
}

}  // namespace ramify::resources
