// PMIx's spawn, publish, lookup and unpublish, which the agent forwards to the launcher.

#include <array>
#include <span>

#include "pmi/pmix/info.h"
#include "pmi/pmix/server/upcalls.h"
#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

using Infos = std::span<const pmix_info_t>;
using Program = proto::LauncherRequest::Spawn::Program;

constexpr std::string_view non_mpi_key = "pmix.nonpmi";  // Open MPI 4's ompi_non_mpi.

// Open MPI translates the info keys of MPI_Comm_spawn into these. This table translates them back.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> spawn_info_keys{{
    {PMIX_HOST, "host"},
    {PMIX_WDIR, "wdir"},
    {PMIX_HOSTFILE, "hostfile"},
    {PMIX_ADD_HOST, "add-host"},
    {PMIX_ADD_HOSTFILE, "add-hostfile"},
}};

// A flag that is given with no value is set.
bool is_set(const pmix_value_t& value) {
  return value.type == PMIX_UNDEF || (value.type == PMIX_BOOL && value.data.flag);
}

pmix_status_t status_for(const proto::LauncherReply& reply) {
  switch (reply.kind()) {
    case proto::LauncherReply::DONE: return PMIX_SUCCESS;
    case proto::LauncherReply::NOT_FOUND: return PMIX_ERR_NOT_FOUND;
    case proto::LauncherReply::NAME_TAKEN: return PMIX_ERR_DUPLICATE_KEY;
    case proto::LauncherReply::TIMED_OUT: return PMIX_ERR_TIMEOUT;
    default: return PMIX_ERR_OUT_OF_RESOURCE;
  }
}

// `done` runs on libpmix's thread.
pmix_status_t call_launcher(const pmix_proc_t& caller, std::string_view operation,
                            proto::LauncherRequest request, LauncherRpc::Done done) {
  upcall_context->loop.post(
      [=, rank = Rank{caller.rank}, request = std::move(request), done = std::move(done)] {
        upcall_context->rpc.call(rank, request, [=](const proto::LauncherReply& reply) {
          if (reply.kind() == proto::LauncherReply::REFUSED)
            upcall_context->events.report_refusal(rank, "PMIx", operation, reply.reason());
          if (reply.has_world()) upcall_context->worlds.add(reply.world());
          workarounds::on_library_thread([=] { done(reply); });
        });
      });
  return PMIX_SUCCESS;
}

Status apply_directives(Infos directives, Program& program) {
  for (const auto& [key, flags, value] : directives) {
    const std::string_view name = key;
    if (name == PMIX_SET_ENVAR && value.type == PMIX_ENVAR && value.data.envar.value)
      program.add_variables(fmt::format("{}={}", value.data.envar.envar, value.data.envar.value));
    const auto* info_key =
        std::ranges::find(spawn_info_keys, name, [](const auto& any) { return any.first; });
    if (info_key == spawn_info_keys.end() || value.type != PMIX_STRING || !value.data.string)
      continue;
    if (Status applied = apply_info_key(info_key->second, value.data.string, program); !applied)
      return applied;
  }
  return {};
}

Status add_app(const pmix_app_t& app, Infos for_all, proto::LauncherRequest::Spawn& spawn) {
  Program& program = *spawn.add_programs();
  program.set_ranks(std::max(app.maxprocs, 0));
  for (const char* word : until_null(app.argv)) program.add_command(word);
  if (program.command().empty()) program.add_command();
  if (app.cmd) program.set_command(0, app.cmd);
  if (app.cwd) program.set_directory(app.cwd);
  for (const std::string_view entry : until_null(app.env)) {
    program.add_variables(std::string(entry));
    if (entry.starts_with("OMPI_PARENT_PORT=") && !entry.ends_with('=')) spawn.set_awaits_mpi(true);
  }
  return apply_directives(for_all, program).and_then([&] {
    return apply_directives({app.info, app.ninfo}, program);
  });
}

pmix_status_t on_spawn(const pmix_proc_t* caller, const pmix_info_t* info, std::size_t info_count,
                       const pmix_app_t* apps, std::size_t app_count, pmix_spawn_cbfunc_t done,
                       void* context) {
  proto::LauncherRequest request;
  proto::LauncherRequest::Spawn& spawn = *request.mutable_spawn();
  for (const pmix_app_t& app : std::span(apps, app_count)) {
    const Status added = add_app(app, {info, info_count}, spawn);
    if (added) continue;
    upcall_context->loop.post([rank = Rank{caller->rank}, added] {
      upcall_context->events.report_refusal(rank, "PMIx", "spawn", added.error().message);
    });
    return PMIX_ERR_NOT_SUPPORTED;
  }
  for (const auto& [key, flags, value] : Infos(info, info_count)) {
    if (std::string_view(key) == non_mpi_key && is_set(value)) spawn.set_awaits_mpi(false);
  }
  return call_launcher(
      *caller, "spawn", std::move(request), [=](const proto::LauncherReply& reply) {
        done(status_for(reply), pmix_process(reply.world().name_space(), Rank{}).nspace, context);
      });
}

// Strings stay plain, so that PMI-1 and PMI-2 can read them.
pmix_status_t store_value(const pmix_value_t& value, proto::KeyValue& name) {
  if (value.type == PMIX_STRING && value.data.string) {
    name.set_value(value.data.string);
    return PMIX_SUCCESS;
  }
  name.set_is_packed(true);
  return pack(*name.mutable_value(), value, PMIX_VALUE);
}

void load_value(const proto::KeyValue& name, pmix_value_t& value) {
  if (!name.is_packed()) {
    libpmix().value_load(&value, name.value().c_str(), PMIX_STRING);
    return;
  }
  std::string bytes = name.value();
  pmix_data_buffer_t buffer = buffer_over(bytes);
  std::int32_t count = 1;
  libpmix().data_unpack(nullptr, &buffer, &value, &count, PMIX_VALUE);
}

// Directives and names come in one array. A directive's key has the reserved prefix "pmix.".
pmix_status_t on_publish(const pmix_proc_t* caller, const pmix_info_t* info, std::size_t count,
                         pmix_op_cbfunc_t done, void* context) {
  proto::KeyValue defaults;
  for (const auto& [key, flags, value] : Infos(info, count)) {
    const std::string_view name = key;
    if (name == PMIX_PERSISTENCE)
      defaults.set_expires_on_lookup(value.data.persist == PMIX_PERSIST_FIRST_READ);
    if (name == PMIX_RANGE) defaults.set_is_world_scoped(value.data.range == PMIX_RANGE_NAMESPACE);
  }
  proto::LauncherRequest request;
  proto::LauncherRequest::Publish& publish = *request.mutable_publish();
  for (const auto& [key, flags, value] : Infos(info, count)) {
    if (std::string_view(key).starts_with("pmix.")) continue;
    proto::KeyValue& name = *publish.add_names() = defaults;
    name.set_key(key);
    if (const pmix_status_t status = store_value(value, name); status != PMIX_SUCCESS)
      return status;
  }
  return call_launcher(
      *caller, "publish", std::move(request),
      [=](const proto::LauncherReply& reply) { done(status_for(reply), context); });
}

pmix_status_t on_lookup(const pmix_proc_t* caller, char** keys, const pmix_info_t* info,
                        std::size_t count, pmix_lookup_cbfunc_t done, void* context) {
  proto::LauncherRequest request;
  proto::LauncherRequest::Lookup& lookup = *request.mutable_lookup();
  for (const char* key : until_null(keys)) lookup.add_keys(key);
  for (const auto& [key, flags, value] : Infos(info, count)) {
    const std::string_view name = key;
    if (name == PMIX_TIMEOUT)
      lookup.set_timeout_ms(std::uint64_t{1000} * std::max(value.data.integer, 0));
    // In the standard PMIX_WAIT is a count, where 0 means all keys. Open MPI passes a flag.
    if (name != PMIX_WAIT || (value.type == PMIX_BOOL && !value.data.flag)) continue;
    lookup.set_min_found(is_set(value) || value.data.integer <= 0 ? lookup.keys_size()
                                                                  : value.data.integer);
  }
  return call_launcher(
      *caller, "lookup", std::move(request), [=](const proto::LauncherReply& reply) {
        std::vector<pmix_pdata_t> found;
        for (const proto::KeyValue& name : reply.names()) {
          pmix_pdata_t& entry =
              found.emplace_back(pmix_pdata_t{.proc = pmix_process(name.publisher())});
          name.key().copy(entry.key, PMIX_MAX_KEYLEN);
          load_value(name, entry.value);
        }
        done(status_for(reply), found.data(), found.size(), context);
        for (pmix_pdata_t& entry : found) libpmix().value_destruct(&entry.value);
      });
}

pmix_status_t on_unpublish(const pmix_proc_t* caller, char** keys, const pmix_info_t*, std::size_t,
                           pmix_op_cbfunc_t done, void* context) {
  proto::LauncherRequest request;
  proto::LauncherRequest::Unpublish& unpublish = *request.mutable_unpublish();
  for (const char* key : until_null(keys)) unpublish.add_keys(key);
  return call_launcher(
      *caller, "unpublish", std::move(request),
      [=](const proto::LauncherReply& reply) { done(status_for(reply), context); });
}

}  // namespace

void install_dynamic(pmix_server_module_t& callbacks) {
  callbacks.spawn = on_spawn;
  callbacks.publish = on_publish;
  callbacks.lookup = on_lookup;
  callbacks.unpublish = on_unpublish;
}

}  // namespace ramify::pmi::pmix::server
