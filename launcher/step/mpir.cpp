// Debuggers need the types of these symbols, so the build gives this file full debugging
// information, and exports them.
#include "launcher/step/mpir.h"

#include <atomic>

// NOLINTBEGIN(readability-identifier-naming): the interface fixes the names.
extern "C" {

typedef struct MPIR_PROCDESC {
  const char* host_name;
  const char* executable_name;
  int pid;
} MPIR_PROCDESC;

enum { MPIR_NULL, MPIR_DEBUG_SPAWNED, MPIR_DEBUG_ABORTING };

MPIR_PROCDESC* MPIR_proctable = nullptr;
int MPIR_proctable_size = 0;
volatile int MPIR_being_debugged = 0;
volatile int MPIR_debug_state = MPIR_NULL;
const char* MPIR_debug_abort_string = nullptr;

// Debuggers only test that these symbols exist: this process is not a rank, and it releases the
// ranks itself.
int MPIR_i_am_starter = 0;
int MPIR_partial_attach_ok = 0;

// The barrier keeps the compiler from removing the call, or the stores before it.
[[gnu::noinline, gnu::used]] void MPIR_Breakpoint() { asm volatile("" ::: "memory"); }
}
// NOLINTEND(readability-identifier-naming)

namespace ramify::step::mpir {

bool is_being_debugged() { return MPIR_being_debugged != 0; }

void publish(std::vector<Entry> entries) {
  static std::vector<Entry> texts;
  static std::vector<MPIR_PROCDESC> table;
  std::vector<MPIR_PROCDESC> fresh;
  fresh.reserve(entries.size());
  for (const Entry& entry : entries)
    fresh.push_back({entry.host.c_str(), entry.executable.c_str(), entry.pid});

  // A debugger may stop us anywhere, and must find a whole table.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  MPIR_proctable = fresh.data();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  MPIR_proctable_size = static_cast<int>(fresh.size());
  table.swap(fresh);
  texts.swap(entries);
}

void announce_spawn() {
  MPIR_debug_state = MPIR_DEBUG_SPAWNED;
  MPIR_Breakpoint();
}

void announce_abort(std::string reason) {
  static std::string kept;
  kept = std::move(reason);
  MPIR_debug_abort_string = kept.c_str();
  MPIR_debug_state = MPIR_DEBUG_ABORTING;
  MPIR_Breakpoint();
}

}  // namespace ramify::step::mpir
