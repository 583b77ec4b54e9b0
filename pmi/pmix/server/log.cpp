#include "pmi/pmix/server/log.h"

#include <unistd.h>

#include <span>

#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

std::function<void(const pmix_proc_t& source, int fd, std::string text)> forward_log;

void on_log(const pmix_proc_t* source, const pmix_info_t* entries, std::size_t count,
            const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done, void* context) {
  pmix_status_t status = PMIX_ERR_NOT_SUPPORTED;
  for (const auto& [key, flags, value] : std::span(entries, count)) {
    const bool is_error = std::string_view(key) == PMIX_LOG_STDERR;
    if (!is_error && std::string_view(key) != PMIX_LOG_STDOUT) continue;
    if (value.type != PMIX_STRING || !value.data.string) continue;
    forward_log(source ? *source : pmix_proc_t{}, is_error ? STDERR_FILENO : STDOUT_FILENO,
                value.data.string);
    status = PMIX_SUCCESS;
  }
  // Until we return, libpmix holds a lock that `done` takes.
  if (done) workarounds::on_library_thread([=] { done(status, context); });
}

}  // namespace

void install_log(pmix_server_module_t& callbacks, EventLoop& loop, const LocalWorld& world,
                 const RankEvents& events) {
  callbacks.log = on_log;
  forward_log = [&](const pmix_proc_t& source, int fd, std::string text) {
    // libpmix itself logs how many duplicates it has held back.
    const bool is_a_rank = source.nspace == world.name_space && source.rank < world.size();
    loop.post([&events, fd, rank = is_a_rank ? Rank{source.rank} : world.local_ranks.front(),
               text = std::move(text)] { events.on_log(rank, fd, text); });
  };
}

}  // namespace ramify::pmi::pmix::server
