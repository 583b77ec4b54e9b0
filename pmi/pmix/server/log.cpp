// PMIx_Log. Open MPI 5 prints no error itself: it logs each, and the launcher must show it.

#include <unistd.h>

#include <span>

#include "pmi/pmix/server/upcalls.h"
#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

void on_log(const pmix_proc_t* source, const pmix_info_t* entries, std::size_t count,
            const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done, void* context) {
  // The source may be libpmix itself, which logs how many duplicates it has suppressed.
  const LocalWorld& world = upcall_context->world;
  const bool is_rank = source && source->nspace == world.name_space && source->rank < world.size();
  const Rank rank = is_rank ? Rank{source->rank} : world.local_ranks.front();

  pmix_status_t status = PMIX_ERR_NOT_SUPPORTED;
  for (const auto& [key, flags, value] : std::span(entries, count)) {
    const bool is_error = std::string_view(key) == PMIX_LOG_STDERR;
    if (!is_error && std::string_view(key) != PMIX_LOG_STDOUT) continue;
    if (value.type != PMIX_STRING || !value.data.string) continue;
    upcall_context->loop.post([rank, is_error, text = std::string(value.data.string)] {
      upcall_context->events.on_log(rank, is_error ? STDERR_FILENO : STDOUT_FILENO, text);
    });
    status = PMIX_SUCCESS;
  }
  // Until we return, libpmix holds a lock that `done` takes.
  if (done) workarounds::on_library_thread([=] { done(status, context); });
}

}  // namespace

void install_log(pmix_server_module_t& callbacks) { callbacks.log = on_log; }

}  // namespace ramify::pmi::pmix::server
