#include "tree/net/libfabric.h"

#include <rdma/fi_errno.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/shared_library.h"
#include "base/text.h"

namespace ramify::tree::net::ofi {
namespace {

std::string libfabric_path() { return getenv_or("RAMIFY_LIBFABRIC", "libfabric.so.1"); }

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

}  // namespace

void Close::operator()(fi_info* info) const { libfabric().freeinfo(info); }

void require(long status, const char* call) {
  if (status < 0)
    throw FabricError(
        fmt::format("{} failed: {}", call, libfabric().strerror(static_cast<int>(-status))));
}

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
  require(status, "fi_getinfo");
  return Handle<fi_info>(found);
}

std::shared_ptr<fid_fabric> open_fabric(const fi_info& info) {
  return make<fid_fabric>("fi_fabric", libfabric().fabric, info.fabric_attr);
}

Handle<fid_eq> open_event_queue(fid_fabric& fabric) {
  fi_eq_attr attributes{.wait_obj = FI_WAIT_FD};
  return make<fid_eq>("fi_eq_open", fi_eq_open, &fabric, &attributes);
}

QueueWatcher::QueueWatcher(EventLoop& loop, fid_fabric& fabric, std::vector<fid*> queues,
                           Callback poll_queues)
    : fabric_(fabric),
      queues_(std::move(queues)),
      poll_queues_(std::move(poll_queues)),
      next_poll_(loop) {
  for (fid* queue : queues_) {
    int fd = -1;
    require(fi_control(queue, FI_GETWAIT, &fd), "FI_GETWAIT");
    watchers_.emplace_back(loop, duplicate(fd));
  }
  poll_soon();
}

// A queue's descriptor signals only the events that arrive after fi_trywait has succeeded. With
// some providers, such as net, it is always ready, so an idle queue is polled on a timer instead.
void QueueWatcher::wait(bool had_events) {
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

void QueueWatcher::poll_soon() { next_poll_.soon(poll_queues_); }

}  // namespace ramify::tree::net::ofi
