#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#undef count_of  // libfabric's macro would hide our function.

#include <memory>
#include <span>

#include "tree/net/fabric.h"

// A thin C++ wrapper of libfabric, which is loaded with dlopen: owning handles, errors and waiting.

namespace ramify::tree::net::ofi {

struct Close {
  void operator()(fi_info* info) const;
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Handle = std::unique_ptr<Object, Close>;

// A failed call is thrown, to keep long set-up sequences readable. fabric.cpp catches it.
struct FabricError : std::runtime_error {
  using runtime_error::runtime_error;
};
void require(long status, const char* call);

// Calls one of libfabric's constructors, whose last parameters are the new object and a context.
template <class Object>
Handle<Object> make(const char* call, auto constructor, auto... arguments) {
  Object* object = nullptr;
  require(constructor(arguments..., &object, nullptr), call);
  return Handle<Object>(object);
}

// The best provider for connecting to an address or, with FI_SOURCE, for listening on it.
Handle<fi_info> find_provider(const FabricSettings& settings, const char* address,
                              std::uint16_t port, std::uint64_t flags);
std::shared_ptr<fid_fabric> open_fabric(const fi_info& info);
Handle<fid_eq> open_event_queue(fid_fabric& fabric);

// Calls back from the event loop when any of some queues may have events.
class QueueWatcher {
 public:
  QueueWatcher(EventLoop& loop, fid_fabric& fabric, std::vector<fid*> queues, Callback poll_queues);

  // `had_events` is whether the poll that has just finished found any.
  void wait(bool had_events);
  void poll_soon();

 private:
  fid_fabric& fabric_;
  std::vector<fid*> queues_;
  Callback poll_queues_;
  std::vector<FdWatcher> watchers_;
  Timer next_poll_;
  int idle_polls_ = 0;
};

}  // namespace ramify::tree::net::ofi
