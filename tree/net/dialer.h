#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "tree/net/bootstrap.h"
#include "tree/net/link.h"

namespace ramify::tree::net {

enum class Medium { network, pipe };

// The parent's side of connecting to a child. It sends the request over the bootstrap pipe, dials
// all the addresses in the reply at once, and keeps the first connection that authenticates. If
// none does, the pipe itself becomes the link, unless the user asked for a fabric.
class Dialer {
 public:
  struct Events {
    std::function<void(std::unique_ptr<Link>, Medium)> on_linked;
    // The error is unset if the pipe closed. The launch method's exit then gives the reason.
    std::function<void(std::optional<Error>)> on_failed;
  };

  // `encoded_request` is the request in the form that the launch method expects.
  Dialer(EventLoop& loop, Fd bootstrap_pipe, const BootstrapRequest& request,
         std::string_view encoded_request, Events events);

  // The text that came over the pipe instead of a reply.
  std::string_view login_text() const { return has_reply_ ? "" : scanner_.rest(); }
  // Closes every descriptor. It may be called at any time.
  void close();

 private:
  void read_reply();
  void dial(const BootstrapReply& reply);
  void on_network_failed();
  void start_handshake(std::unique_ptr<ByteStream> stream, Medium medium);

  EventLoop& loop_;
  Credentials credentials_;
  std::optional<FabricSettings> fabric_;
  Events events_;
  std::optional<FdWatcher> pipe_;
  ReplyScanner scanner_;
  bool has_reply_ = false;
  std::string fabric_failures_;  // What was tried, for the error message.
  std::list<std::unique_ptr<Link>> attempts_;
  Timer timeout_;
};

}  // namespace ramify::tree::net
