#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "launcher/client/state_directory.h"
#include "launcher/controller/messages.pb.h"

namespace ramify::controller {

// Makes this process the only controller of a state directory. It holds three things:
//
// - An abstract socket's name, which outlasts the removal of any file, and of the directory.
// - An flock of the directory, which also excludes other network namespaces, and for which
//   systemd-tmpfiles spares all that is in it.
// - An fcntl lock of controller.pid, which is all that an older Ramify takes or looks for.
class StateLock {
 public:
  // Waits a moment for a controller that is exiting. A `predecessor`, which must be an older
  // Ramify's controller, gets SIGTERM once commands can tell that another is coming.
  static Result<StateLock> acquire(const client::StateDirectory& directory, pid_t predecessor = 0);
  // Takes over the descriptors that a reload has left open.
  StateLock(client::StateDirectory directory, const proto::Handover::Descriptors& inherited);

  // Makes and locks again whichever of the directory and the pid file has been removed.
  Status renew();
  void describe(proto::Handover::Descriptors& descriptors) const;
  const Fd& name_socket() const { return name_socket_; }  // Unset if another user has the name.

 private:
  Status lock_directory();
  Status lock_pid_file();

  client::StateDirectory directory_;
  Fd name_socket_;
  Fd directory_lock_;
  Fd pid_file_;
};

// Finds a controller in the background by its log, which works even if its files are gone.
std::optional<pid_t> find_controller_process(const client::StateDirectory& directory);

// Owns a descriptor that was inherited through exec, and makes it close-on-exec again. 0 is none.
Fd inherit_descriptor(int fd);

}  // namespace ramify::controller
