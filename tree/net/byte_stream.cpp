#include "tree/net/byte_stream.h"

#include "tree/net/tcp.h"

namespace ramify::tree::net {
namespace {

class FdStream final : public ByteStream {
 public:
  FdStream(EventLoop& loop, Duplex fds) : in_(loop, std::move(fds.in)) {
    if (fds.out) separate_out_.emplace(loop, std::move(fds.out));
  }

  ReadResult read() override { return read_some(in_.fd()); }
  std::optional<std::size_t> write(std::string_view bytes) override {
    return write_some(out().fd(), bytes);
  }
  void when_readable(Callback task) override { in_.when_readable(std::move(task)); }
  void when_writable(Callback task) override { out().when_writable(std::move(task)); }
  std::optional<bool> peer_is_reachable() override { return peer_acknowledges(in_.fd()); }
  std::optional<std::string> local_address() override {
    std::string address = net::local_address(in_.fd());
    return peer_acknowledges(in_.fd()).has_value() ? std::optional(address) : std::nullopt;
  }

 private:
  FdWatcher& out() { return separate_out_ ? *separate_out_ : in_; }

  FdWatcher in_;
  std::optional<FdWatcher> separate_out_;
};

}  // namespace

std::unique_ptr<ByteStream> make_byte_stream(EventLoop& loop, Duplex fds) {
  return std::make_unique<FdStream>(loop, std::move(fds));
}

}  // namespace ramify::tree::net
