#include "tree/net/fabric.h"

#include <arpa/inet.h>
#include <poll.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#undef count_of  // libfabric's macro would hide our function.

#include <array>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <utility>

#include "base/environment.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "tree/net/tcp.h"

namespace ramify::tree::net {
namespace {

// A failed call is thrown, to keep long set-up sequences readable. catch_errors() catches it.
struct FabricError : std::runtime_error {
  using runtime_error::runtime_error;
};

std::string libfabric_path() { return getenv_or("RAMIFY_LIBFABRIC", "libfabric.so.1"); }

// The functions of libfabric that are not inline, loaded with dlopen.
struct Libfabric : SharedLibrary {
  using SharedLibrary::SharedLibrary;

#define RAMIFY_IMPORT(name) decltype(fi_##name)* name = find<decltype(fi_##name)>("fi_" #name)
  RAMIFY_IMPORT(getinfo);
  RAMIFY_IMPORT(dupinfo);
  RAMIFY_IMPORT(freeinfo);
  RAMIFY_IMPORT(fabric);
  RAMIFY_IMPORT(strerror);
#undef RAMIFY_IMPORT
};

const Libfabric& libfabric(const FabricSettings& settings = {}) {
  static const Libfabric library = [&] {
    for (const std::string& entry : settings) {
      const std::size_t equals = entry.find('=');
      setenv(entry.substr(0, equals).c_str(), entry.substr(equals + 1).c_str(), 1);
    }
    // Otherwise the PSM libraries, which libfabric links, catch SIGINT, SIGTERM and crashes.
    for (const char* name : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}) setenv(name, "1", 1);
    return Libfabric(libfabric_path().c_str());
  }();
  if (!library.has_all_symbols()) {
    throw FabricError(
        fmt::format("cannot load {}. Install libfabric, or give its path in RAMIFY_LIBFABRIC",
                    libfabric_path()));
  }
  return library;
}

void check_call(long status, const char* call) {
  if (status < 0)
    throw FabricError(
        fmt::format("{} failed: {}", call, libfabric().strerror(static_cast<int>(-status))));
}

struct Close {
  void operator()(fi_info* info) const { libfabric().freeinfo(info); }
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Handle = std::unique_ptr<Object, Close>;

// Calls one of libfabric's constructors, whose last parameters are the new object and a context.
template <class Object>
Handle<Object> open_object(const char* call, auto constructor, auto... arguments) {
  Object* object = nullptr;
  check_call(constructor(arguments..., &object, nullptr), call);
  return Handle<Object>(object);
}

// The best provider for connecting to an address or, with FI_SOURCE, for listening on it.
Handle<fi_info> find_provider(const FabricSettings& settings, const char* address,
                              std::uint16_t port, std::uint64_t flags) {
  const Handle<fi_info> hints(libfabric(settings).dupinfo(nullptr));
  hints->caps = FI_MSG;
  hints->mode = FI_CONTEXT;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_MSG;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

  fi_info* found = nullptr;
  const int status = libfabric().getinfo(FI_VERSION(1, 9), address, std::to_string(port).c_str(),
                                         flags | FI_NUMERICHOST, hints.get(), &found);
  if (status == -FI_ENODATA) {
    const char* chosen = std::getenv("FI_PROVIDER");
    throw FabricError(fmt::format(
        "libfabric has no provider of connected endpoints{}. 'fi_info -t FI_EP_MSG' lists those "
        "that would do; name one in FI_PROVIDER, or unset that",
        chosen ? " with FI_PROVIDER=" + quote(chosen) : ""));
  }
  check_call(status, "fi_getinfo");
  return Handle<fi_info>(found);
}

std::shared_ptr<fid_fabric> open_fabric(const fi_info& info) {
  return open_object<fid_fabric>("fi_fabric", libfabric().fabric, info.fabric_attr);
}

Handle<fid_eq> open_event_queue(fid_fabric& fabric) {
  fi_eq_attr attributes{.wait_obj = FI_WAIT_FD};
  return open_object<fid_eq>("fi_eq_open", fi_eq_open, &fabric, &attributes);
}

// Calls back from the event loop when any of some queues may have events.
class QueueWatcher {
 public:
  QueueWatcher(EventLoop& loop, fid_fabric& fabric, std::vector<fid*> queues, Callback poll_queues)
      : fabric_(fabric),
        queues_(std::move(queues)),
        poll_queues_(std::move(poll_queues)),
        next_poll_(loop) {
    for (fid* queue : queues_) {
      int fd = -1;
      check_call(fi_control(queue, FI_GETWAIT, &fd), "FI_GETWAIT");
      watchers_.emplace_back(loop, duplicate(fd));
    }
    poll_soon();
  }

  // A queue's descriptor signals only the events that arrive after fi_trywait has succeeded. With
  // some providers, such as net, it is always ready, so an idle queue is polled on a timer instead.
  // `had_events` is whether the poll that has just finished found any.
  void wait(bool had_events) {
    constexpr int max_idle_polls = 200;
    constexpr Duration max_poll_interval{20};
    idle_polls_ = had_events ? 0 : std::min(idle_polls_ + 1, 2 * max_idle_polls);
    if (idle_polls_ > max_idle_polls) {
      next_poll_.after(std::min(Duration(idle_polls_ - max_idle_polls), max_poll_interval),
                       poll_queues_);
      return;
    }
    if (fi_trywait(&fabric_, queues_.data(), static_cast<int>(queues_.size())) != FI_SUCCESS) {
      poll_soon();
      return;
    }
    for (FdWatcher& watcher : watchers_) watcher.when_readable(poll_queues_);
  }

  void poll_soon() { next_poll_.soon(poll_queues_); }

 private:
  fid_fabric& fabric_;
  std::vector<fid*> queues_;
  Callback poll_queues_;
  std::vector<FdWatcher> watchers_;
  Timer next_poll_;
  int idle_polls_ = 0;
};

struct ConnectionEvent {
  std::uint32_t kind = 0;
  int error = 0;
  Handle<fi_info> request;
};

// A failed connection is reported as FI_SHUTDOWN.
std::optional<ConnectionEvent> next_event(fid_eq& queue) {
  ConnectionEvent event;
  std::array<std::uintptr_t, 64> buffer{};  // Has room for a peer's private data too.
  const ssize_t size = fi_eq_read(&queue, &event.kind, buffer.data(), sizeof buffer, 0);
  if (size == -FI_EAVAIL) {
    fi_eq_err_entry error{};
    fi_eq_readerr(&queue, &error, 0);
    return ConnectionEvent{FI_SHUTDOWN, error.err};
  }
  if (size < 0) return std::nullopt;
  if (event.kind == FI_CONNREQ)
    event.request.reset(reinterpret_cast<fi_eq_cm_entry*>(buffer.data())->info);
  return event;
}

// A byte stream that is sent as messages, through a few registered buffers in each direction.
class FabricStream final : public ByteStream {
 public:
  FabricStream(EventLoop& loop, std::shared_ptr<fid_fabric> fabric, fi_info& info);

  fid_ep* endpoint() const { return endpoint_.get(); }

  ReadResult read() override;
  std::optional<std::size_t> write(std::string_view bytes) override;
  void when_readable(Callback task) override { add_waiter(reader_, std::move(task)); }
  void when_writable(Callback task) override { add_waiter(writer_, std::move(task)); }
  std::optional<bool> peer_is_reachable() override;

 private:
  static constexpr std::size_t slots_each_way = 4;

  struct Slot {
    fi_context context;  // Must come first: a completion identifies its slot by this address.
    std::optional<std::size_t> received_size;
    std::array<char, std::size_t{64} * 1024> bytes;
  };
  struct Slots {
    std::array<Slot, slots_each_way> incoming;
    std::array<Slot, slots_each_way> outgoing;
  };
  struct Waiter {
    Callback task;
    Timer call;
  };

  void add_waiter(Waiter& waiter, Callback task);
  void post_receive(Slot& slot);
  bool read_completions();
  void read_error();
  void on_end(int error);
  void poll_queues();
  void wake_waiters();

  std::shared_ptr<fid_fabric> fabric_;
  std::unique_ptr<Slots> slots_{new Slots};  // Not zeroed, so that unused ones take no memory.
  Handle<fid_eq> events_;
  Handle<fid_domain> domain_;
  Handle<fid_cq> completions_;
  Handle<fid_mr> region_;
  Handle<fid_ep> endpoint_;
  std::optional<QueueWatcher> watcher_;

  std::vector<Slot*> free_slots_;
  std::size_t next_incoming_ = 0;
  std::string unread_;
  std::string last_read_;
  bool connected_ = false;
  bool cannot_send_ = false;  // What the peer has already sent can still be read.
  bool ended_ = false;
  int error_ = 0;
  Waiter reader_;
  Waiter writer_;
  Fd probe_;
};

FabricStream::FabricStream(EventLoop& loop, std::shared_ptr<fid_fabric> fabric, fi_info& info)
    : fabric_(std::move(fabric)),
      events_(open_event_queue(*fabric_)),
      reader_{{}, Timer(loop)},
      writer_{{}, Timer(loop)} {
  fi_cq_attr attributes{.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  domain_ = open_object<fid_domain>("fi_domain", fi_domain, fabric_.get(), &info);
  completions_ = open_object<fid_cq>("fi_cq_open", fi_cq_open, domain_.get(), &attributes);
  region_ = open_object<fid_mr>("fi_mr_reg", fi_mr_reg, domain_.get(), slots_.get(), sizeof(Slots),
                                FI_SEND | FI_RECV, 0U, 0U, 0U);
  endpoint_ = open_object<fid_ep>("fi_endpoint", fi_endpoint, domain_.get(), &info);
  check_call(fi_ep_bind(endpoint(), &events_->fid, 0), "fi_ep_bind");
  check_call(fi_ep_bind(endpoint(), &completions_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check_call(fi_enable(endpoint()), "fi_enable");

  for (Slot& slot : slots_->incoming) post_receive(slot);
  for (Slot& slot : slots_->outgoing) free_slots_.push_back(&slot);
  watcher_.emplace(loop, *fabric_, std::vector{&events_->fid, &completions_->fid},
                   [this] { poll_queues(); });
}

ReadResult FabricStream::read() {
  last_read_.swap(unread_);
  unread_.clear();
  watcher_->poll_soon();
  return {.data = last_read_, .ended = ended_ && last_read_.empty(), .error = error_};
}

std::optional<std::size_t> FabricStream::write(std::string_view bytes) {
  std::size_t taken = 0;
  while (connected_ && !cannot_send_ && taken < bytes.size() && !free_slots_.empty()) {
    Slot& slot = *free_slots_.back();
    const std::size_t size = bytes.copy(slot.bytes.data(), slot.bytes.size(), taken);
    const ssize_t status =
        fi_send(endpoint(), slot.bytes.data(), size, fi_mr_desc(region_.get()), 0, &slot);
    if (status == -FI_EAGAIN) break;
    cannot_send_ = status < 0;
    free_slots_.pop_back();
    taken += size;
  }
  watcher_->poll_soon();
  return cannot_send_ ? std::nullopt : std::optional(taken);
}

// A fabric cannot report this, so we probe the peer's host with a TCP connection, and check the
// result on the next call. A refusal proves that the host is up. Silence proves nothing, since a
// firewall may drop the probe.
std::optional<bool> FabricStream::peer_is_reachable() {
  pollfd earlier{.fd = probe_.get(), .events = POLLOUT};
  if (probe_) {
    if (poll(&earlier, 1, 0) == 0) return std::nullopt;
    if (const int error = connection_error(probe_.get()); error != 0 && error != ECONNREFUSED)
      return std::nullopt;
  }
  sockaddr_in peer{};
  std::size_t size = sizeof peer;
  std::array<char, INET_ADDRSTRLEN> address{};
  if (fi_getpeer(endpoint(), &peer, &size) != 0) return std::nullopt;
  probe_ = begin_connection(inet_ntop(AF_INET, &peer.sin_addr, address.data(), address.size()),
                            ntohs(peer.sin_port));
  return probe_ || errno == ECONNREFUSED ? std::optional(true) : std::nullopt;
}

void FabricStream::add_waiter(Waiter& waiter, Callback task) {
  waiter.task = std::move(task);
  wake_waiters();
}

void FabricStream::post_receive(Slot& slot) {
  slot.received_size.reset();
  const ssize_t status = fi_recv(endpoint(), slot.bytes.data(), slot.bytes.size(),
                                 fi_mr_desc(region_.get()), 0, &slot);
  if (status < 0) on_end(static_cast<int>(-status));
}

// When the peer closes the connection our posted receives are cancelled, which is not an error.
void FabricStream::on_end(int error) {
  ended_ = cannot_send_ = true;
  if (error_ == 0 && error != FI_ECANCELED && error != FI_ENOTCONN) error_ = error;
}

void FabricStream::read_error() {
  fi_cq_err_entry failure{};
  if (fi_cq_readerr(completions_.get(), &failure, 0) > 0 && (failure.flags & FI_SEND)) {
    cannot_send_ = true;
  } else {
    on_end(failure.err);
  }
}

// Returns whether there were any completions.
bool FabricStream::read_completions() {
  std::array<fi_cq_msg_entry, 2 * slots_each_way> entries{};
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    read_error();
    return !ended_;
  }
  if (count < 0 && count != -FI_EAGAIN) on_end(static_cast<int>(-count));
  for (const fi_cq_msg_entry& entry : std::span(entries).first(std::max<ssize_t>(count, 0))) {
    auto* slot = static_cast<Slot*>(entry.op_context);
    entry.flags& FI_RECV ? void(slot->received_size = entry.len) : free_slots_.push_back(slot);
  }
  // Messages fill the slots in order, but their completions may arrive in any order.
  for (Slot* slot = nullptr;
       (slot = &slots_->incoming[next_incoming_ % slots_each_way])->received_size;
       ++next_incoming_) {
    unread_.append(slot->bytes.data(), *slot->received_size);
    post_receive(*slot);
  }
  return count > 0;
}

void FabricStream::poll_queues() {
  const bool had_events = !ended_ && read_completions();
  while (const auto event = next_event(*events_)) {
    if (event->kind == FI_CONNECTED) connected_ = true;
    if (event->kind != FI_SHUTDOWN) continue;
    while (read_completions()) {
    }
    on_end(event->error);
  }
  wake_waiters();
  if (!ended_ && unread_.size() < max_read_size) watcher_->wait(had_events);
}

// The callbacks are deferred, because either may destroy this stream.
void FabricStream::wake_waiters() {
  if (reader_.task && (ended_ || !unread_.empty()))
    reader_.call.soon(std::exchange(reader_.task, nullptr));
  if (writer_.task && (cannot_send_ || (connected_ && !free_slots_.empty())))
    writer_.call.soon(std::exchange(writer_.task, nullptr));
}

class PassiveEndpoint final : public FabricListener {
 public:
  PassiveEndpoint(EventLoop& loop, Handle<fi_info> info, OnAccept on_accept)
      : loop_(loop),
        on_accept_(std::move(on_accept)),
        info_(std::move(info)),
        fabric_(open_fabric(*info_)),
        events_(open_event_queue(*fabric_)),
        endpoint_(open_object<fid_pep>("fi_passive_ep", fi_passive_ep, fabric_.get(), info_.get())),
        watcher_(loop, *fabric_, {&events_->fid}, [this] { poll_queues(); }) {
    check_call(fi_pep_bind(endpoint_.get(), &events_->fid, 0), "fi_pep_bind");
    check_call(fi_listen(endpoint_.get()), "fi_listen");
  }

  std::uint16_t port() const override {
    sockaddr_in own{};
    std::size_t size = sizeof own;
    fi_getname(&endpoint_->fid, &own, &size);
    return ntohs(own.sin_port);
  }

 private:
  void poll_queues() {
    const auto event = next_event(*events_);
    if (event && event->request) accept(*event->request);
    watcher_.wait(event.has_value());
  }

  void accept(fi_info& request) {
    try {
      auto stream = std::make_unique<FabricStream>(loop_, fabric_, request);
      check_call(fi_accept(stream->endpoint(), nullptr, 0), "fi_accept");
      on_accept_(std::move(stream));
    } catch (const FabricError& error) {
      fmt::print(stderr, "{}\n", error.what());  // The parent quotes this if it cannot connect.
    }
  }

  EventLoop& loop_;
  OnAccept on_accept_;
  Handle<fi_info> info_;
  std::shared_ptr<fid_fabric> fabric_;
  Handle<fid_eq> events_;
  Handle<fid_pep> endpoint_;
  QueueWatcher watcher_;
};

template <class Calls>
Result<std::invoke_result_t<Calls>> catch_errors(Calls calls) {
  try {
    return calls();
  } catch (const FabricError& error) {
    return fail("{}", error.what());
  }
}

}  // namespace

Status check_fabric(const FabricSettings& settings) {
  return catch_errors([&] { return find_provider(settings, "0.0.0.0", 0, FI_SOURCE); })
      .map([](const auto&) {});
}

Result<std::unique_ptr<ByteStream>> dial_fabric(EventLoop& loop, const FabricSettings& settings,
                                                const std::string& address, std::uint16_t port) {
  return catch_errors([&]() -> std::unique_ptr<ByteStream> {
    const auto info = find_provider(settings, address.c_str(), port, 0);
    auto stream = std::make_unique<FabricStream>(loop, open_fabric(*info), *info);
    check_call(fi_connect(stream->endpoint(), info->dest_addr, nullptr, 0), "fi_connect");
    return stream;
  });
}

Result<std::unique_ptr<FabricListener>> FabricListener::open(EventLoop& loop,
                                                             const FabricSettings& settings,
                                                             const char* address,
                                                             OnAccept on_accept) {
  return catch_errors([&]() -> std::unique_ptr<FabricListener> {
    return std::make_unique<PassiveEndpoint>(loop, find_provider(settings, address, 0, FI_SOURCE),
                                             std::move(on_accept));
  });
}

}  // namespace ramify::tree::net
