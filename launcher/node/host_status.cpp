#include "launcher/node/host_status.h"

#include <fmt/format.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <cstdint>

namespace ramify::node {

proto::HostStatus read_host_status(sched::Time daemon_started) {
  proto::HostStatus status;
  status.set_daemon_started(client::store_time(daemon_started));
  if (struct sysinfo usage{}; sysinfo(&usage) == 0) {
    status.set_load((std::uint64_t{usage.loads[1]} * 100) >> SI_LOAD_SHIFT);
    status.set_free_memory(std::uint64_t{usage.freeram} * usage.mem_unit);
    status.set_booted(
        client::store_time(client::wall_clock() - std::chrono::seconds(usage.uptime)));
  }
  if (utsname names{}; uname(&names) == 0) {
    status.set_architecture(names.machine);
    status.set_system(fmt::format("{} {} {}", names.sysname, names.release, names.version));
  }
  return status;
}

}  // namespace ramify::node
