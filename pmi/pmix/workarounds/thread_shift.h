#pragma once

#include <functional>
#include <memory>

#include "pmi/pmix/library.h"

namespace ramify::pmi::pmix::workarounds {

inline void on_library_thread(std::function<void()> task) {
  using Task = decltype(task);
  const auto run = [](pmix_status_t, void* held) {
    (*std::unique_ptr<Task>(static_cast<Task*>(held)))();
  };
  // With nothing to deregister, this only calls back.
  libpmix().deregister_resources(nullptr, 0, run, new Task(std::move(task)));
}

}  // namespace ramify::pmi::pmix::workarounds
