#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "tree/net/bootstrap.h"
#include "tree/net/link.h"

namespace ramify::tree::net {

enum class Medium { network, pipe };

// The parent's side of making a link. It invites the child over the starter's pipe, dials all of
// the child's addresses at once, and keeps the first that proves the secret, or else the pipe.
// The pipe never stands in for a fabric that was asked for.
class Dialer {
 public:
  struct Events {
    std::function<void(std::unique_ptr<Link>, Medium)> on_linked;
    // With no error, the pipe closed and the starter knows why.
    std::function<void(std::optional<Error>)> on_failed;
  };

  // `opening` is the invitation, as the starter takes it.
  Dialer(EventLoop& loop, Fd bootstrap_pipe, const BootstrapRequest& request,
         std::string_view encoded_request, Events events);

  // What came over the pipe in place of a greeting.
  std::string_view login_text() const { return has_reply_ ? "" : scanner_.rest(); }
  // Lets go of every descriptor. Safe at any time.
  void close();

 private:
  using Attempts = std::list<std::unique_ptr<Link>>;

  void read_reply();
  void dial(const BootstrapReply& reply);
  void give_up_on_network();
  void attempt(std::unique_ptr<ByteStream> stream, Medium medium);

  EventLoop& loop_;
  Credentials credentials_;
  std::optional<FabricSettings> fabric_;
  Events events_;
  std::optional<FdWatcher> pipe_;
  ReplyScanner scanner_;
  bool has_reply_ = false;
  std::string dialled_;
  Attempts attempts_;
  Timer timeout_;
};

}  // namespace ramify::tree::net
