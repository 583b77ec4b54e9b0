#include "launcher/resources/pbs_link.h"

#include <sys/prctl.h>

#include "base/file.h"
#include "base/os/signals.h"

namespace ramify::resources {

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
