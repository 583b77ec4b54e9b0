#pragma once

#include <functional>
#include <memory>

#include "pmi/pmix/library.h"

namespace ramify::pmi::pmix::workarounds {

// Runs `task` on libpmix's progress thread.
//
// Used with every release of libpmix, which has no public function to post a task. In 4.2 several
// completion callbacks queue the client's reply without a lock, so a reply from another thread can
// be lost. Only a fence and a direct modex are answered without this: they shift threads
// themselves.
inline void on_library_thread(std::function<void()> task) {
  using Task = decltype(task);
  const auto run = [](pmix_status_t, void* held) {
    (*std::unique_ptr<Task>(static_cast<Task*>(held)))();
  };
  // With nothing to deregister, this only shifts threads and calls back.
  libpmix().deregister_resources(nullptr, 0, run, new Task(std::move(task)));
}

}  // namespace ramify::pmi::pmix::workarounds
