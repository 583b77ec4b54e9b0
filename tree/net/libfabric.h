#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#undef count_of  // We have a function of that name.

#include <memory>
#include <span>

#include "tree/net/fabric.h"

// Owning handles for libfabric's objects, and the few functions that are not inline.

namespace ramify::tree::net::ofi {

struct Close {
  void operator()(fi_info* info) const;
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using Handle = std::unique_ptr<Object, Close>;

// What libfabric's calls throw, so that a long series of them reads as one.
struct FabricError : std::runtime_error {
  using runtime_error::runtime_error;
};
void require(long status, const char* call);

// `open` is given the place for the new object.
template <class Object>
Handle<Object> make(const char* call, auto open) {
  Object* object = nullptr;
  require(open(&object), call);
  return Handle<Object>(object);
}

// The best provider's way to an address, or with FI_SOURCE, from it.
Handle<fi_info> find_provider(const FabricSettings& settings, const char* address,
                              std::uint16_t port, std::uint64_t flags);
std::shared_ptr<fid_fabric> open_fabric(const fi_info& info);
Handle<fid_eq> open_event_queue(fid_fabric& fabric);

// Calls back when some queues may have news, and sleeps until then.
class QueueWatcher {
 public:
  QueueWatcher(EventLoop& loop, fid_fabric& fabric, std::vector<fid*> queues, Callback poll_queues);

  // `found_news` is of the look that has just been taken.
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
