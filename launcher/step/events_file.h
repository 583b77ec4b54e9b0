#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/os/worker_thread.h"

namespace ramify::step {

// Opens the file and truncates it, unless it is one that we inherited, such as /dev/stderr.
Result<Fd> open_events_file(const std::string& path);

// Writes the --events file on a thread. If its reader stalls, events are lost and the step goes on.
class EventsFile {
 public:
  // `on_lost` runs at most once, with the cause. All later lines are discarded.
  EventsFile(EventLoop& loop, Fd file, std::function<void(std::string_view reason)> on_lost);

  void add(std::string_view line);
  // `done` runs soon, when all lines have been written or lost. Later lines are discarded.
  void finish(Callback done);

 private:
  void write_batch();
  void give_up(std::string_view reason);

  std::shared_ptr<Fd> file_;  // Unset once lines are lost.
  std::function<void(std::string_view)> on_lost_;
  os::WorkerThread worker_;
  Timer timer_;
  std::string waiting_;
  bool writing_ = false;
  Callback done_;
};

}  // namespace ramify::step
