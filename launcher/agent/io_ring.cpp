#include "launcher/agent/io_ring.h"

#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/fd.h"

namespace ramify::agent {

// Since Linux 5.12, which brought this feature, a transfer with MSG_DONTWAIT is never queued.
#ifdef IORING_FEAT_NATIVE_WORKERS

struct IoRing::Queues {
  struct Unmap {
    std::size_t size;
    void operator()(char* start) const { munmap(start, size); }
  };
  using Mapping = std::unique_ptr<char, Unmap>;

  Mapping map(std::size_t size, off_t part) const {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), part);
    return {start == MAP_FAILED ? nullptr : static_cast<char*>(start), {size}};
  }
  template <class T>
  T* at(std::uint32_t offset) const {
    return reinterpret_cast<T*>(rings.get() + offset);
  }
  std::atomic_ref<std::uint32_t> counter(std::uint32_t offset) const {
    return std::atomic_ref(*at<std::uint32_t>(offset));
  }

  io_uring_params layout{};
  Fd fd{static_cast<int>(syscall(SYS_io_uring_setup, capacity, &layout))};
  Mapping rings = map(std::max(layout.sq_off.array + layout.sq_entries * sizeof(std::uint32_t),
                               layout.cq_off.cqes + layout.cq_entries * sizeof(io_uring_cqe)),
                      IORING_OFF_SQ_RING);
  Mapping entries = map(layout.sq_entries * sizeof(io_uring_sqe), IORING_OFF_SQES);
};

IoRing::IoRing() : queues_(std::make_unique<Queues>()) {
  if (!queues_->rings || !queues_->entries ||
      (queues_->layout.features & IORING_FEAT_NATIVE_WORKERS) == 0)
    queues_.reset();
}

std::size_t IoRing::run(std::span<Transfer> transfers) {
  if (!queues_) return 0;
  const Queues& queues = *queues_;
  const io_uring_params& layout = queues.layout;
  std::uint32_t tail = queues.counter(layout.sq_off.tail);
  for (std::uint32_t i = 0; const Transfer& transfer : transfers) {
    io_uring_sqe& entry = reinterpret_cast<io_uring_sqe*>(queues.entries.get())[i] = {};
    entry.opcode = transfer.kind == Transfer::Kind::send ? IORING_OP_SEND : IORING_OP_RECV;
    entry.fd = transfer.socket;
    entry.addr = reinterpret_cast<std::uintptr_t>(transfer.bytes.data());
    entry.len = static_cast<std::uint32_t>(transfer.bytes.size());
    entry.msg_flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    entry.user_data = i;
    queues.at<std::uint32_t>(layout.sq_off.array)[tail++ % layout.sq_entries] = i++;
  }
  queues.counter(layout.sq_off.tail) = tail;
  syscall(SYS_io_uring_enter, queues.fd.get(), transfers.size(), 0, 0, nullptr, 0);

  std::size_t made = 0;
  const auto head = queues.counter(layout.cq_off.head);
  for (; head != queues.counter(layout.cq_off.tail); ++head, ++made) {
    const io_uring_cqe& done =
        queues.at<io_uring_cqe>(layout.cq_off.cqes)[head % layout.cq_entries];
    transfers[done.user_data].result = done.res;
  }
  if (made < transfers.size()) queues_.reset();  // The rest must never be submitted.
  return made;
}

#else

struct IoRing::Queues {};
IoRing::IoRing() = default;
std::size_t IoRing::run(std::span<Transfer>) { return 0; }

#endif

IoRing::~IoRing() = default;

}  // namespace ramify::agent
