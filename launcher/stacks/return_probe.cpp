#include "launcher/stacks/return_probe.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ramify::stacks {

std::optional<ReturnProbe> ReturnProbe::set(pid_t thread, std::uint64_t return_address) {
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.bp_type = HW_BREAKPOINT_X;
  attributes.bp_addr = return_address;
#ifdef __x86_64__
  attributes.bp_len = sizeof(long);
#else
  attributes.bp_len = HW_BREAKPOINT_LEN_4;
#endif
  attributes.sample_period = 1;
  attributes.disabled = attributes.exclude_kernel = attributes.exclude_hv = 1;
  Fd event(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  // This enables it for one hit, so that a tight loop does not trap in every round.
  if (!event || ioctl(event.get(), PERF_EVENT_IOC_REFRESH, 1) != 0) return std::nullopt;
  return ReturnProbe(std::move(event));
}

bool ReturnProbe::has_returned() const {
  std::uint64_t hits = 0;
  return read(event_.get(), &hits, sizeof hits) != sizeof hits || hits > 0;
}

}  // namespace ramify::stacks
