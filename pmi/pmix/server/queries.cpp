// The answers to PMIx_Query_info.

#include <array>
#include <ranges>
#include <set>
#include <span>
#include <vector>

#include "pmi/pmix/info.h"
#include "pmi/pmix/server/upcalls.h"
#include "pmi/pmix/workarounds/thread_shift.h"

namespace ramify::pmi::pmix::server {
namespace {

// libpmix makes several copies of a table, at 300 bytes a row.
constexpr std::uint32_t max_table_rows = 16384;

struct Query {
  std::string key;
  std::string name_space;  // These two are qualifiers, and may be empty.
  std::string group;       // Or a process set.
  InfoArray* results = nullptr;

  void answer(const auto& value) const { results->add(key.c_str(), value); }
};

// For another host's ranks the table has only the host and the program.
void add_process_table(const Query& query, const RankSet& ranks) {
  const auto& [loop, world, settings, rpc, events, worlds, groups, running] = *upcall_context;
  const bool is_own_world = query.name_space.empty() || query.name_space == world.name_space;
  if (!is_own_world || ranks.size() > max_table_rows) return;
  std::vector<pmix_proc_info_t> rows;
  for (const Rank rank : ranks.members()) {
    const HostId host = world.layout.host_of(rank);
    const auto process = running.find(rank);
    pmix_proc_info_t& row = rows.emplace_back(pmix_proc_info_t{
        .proc = pmix_process(world.name_space, rank),
        .hostname = const_cast<char*>(world.host_names[number(host)].c_str()),
        .executable_name =
            const_cast<char*>(settings.programs[world.program_of(rank)].command.front().c_str())});
    if (process == running.end()) continue;
    row.pid = process->second;
    row.state = PMIX_PROC_STATE_RUNNING;
  }
  query.results->add(query.key.c_str(), PMIX_PROC_INFO, std::span(rows));
}

void add_group_members(const Query& query) {
  const auto group = upcall_context->groups.find(query.group);
  if (group == upcall_context->groups.end()) return;
  std::vector<pmix_proc_t> members;
  for (const auto& [name_space, ranks] : group->second.by_namespace()) {
    if (ranks.wildcard) members.push_back(pmix_process(name_space, Rank{PMIX_RANK_WILDCARD}));
    for (const Rank rank : ranks.listed.members())
      members.push_back(pmix_process(name_space, rank));
  }
  query.results->add(query.key.c_str(), PMIX_PROC, std::span(members));
}

std::set<std::string_view> process_set_names() {
  std::set<std::string_view> names;
  for (const Settings::Program& program : upcall_context->settings.programs) {
    if (!program.process_set.empty()) names.insert(program.process_set);
  }
  return names;
}

void add_process_set_members(const Query& query) {
  if (!process_set_names().contains(query.group)) return;
  const LocalWorld& world = upcall_context->world;
  std::vector<pmix_proc_t> members;
  for (const Rank rank : world.all_ranks().members()) {
    if (upcall_context->settings.programs[world.program_of(rank)].process_set == query.group)
      members.push_back(pmix_process(world.name_space, rank));
  }
  query.results->add(query.key.c_str(), PMIX_PROC, std::span(members));
}

void add_namespaces(const Query& query) {
  query.answer(join(upcall_context->worlds.name_spaces(), ","));
}
void add_group_names(const Query& query) {
  query.answer(join(std::views::keys(upcall_context->groups), ","));
}
void add_spawn_support(const Query& query) {
  query.answer(fmt::format("{},{},{}", PMIX_HOST, PMIX_WDIR, PMIX_SET_ENVAR));
}
void add_supported_keys(const Query& query);

// A handler adds nothing if there is no answer. MPI adds its own two process sets to the list.
using QueryHandler = std::pair<std::string_view, void (*)(const Query&)>;
constexpr auto query_handlers = std::to_array<QueryHandler>({
    {PMIX_QUERY_SUPPORTED_KEYS, add_supported_keys},
    {PMIX_QUERY_NAMESPACES, add_namespaces},
    {PMIX_QUERY_SPAWN_SUPPORT, add_spawn_support},
    {PMIX_QUERY_PROC_TABLE,
     [](const Query& query) { add_process_table(query, upcall_context->world.all_ranks()); }},
    {PMIX_QUERY_LOCAL_PROC_TABLE,
     [](const Query& query) {
       add_process_table(query, upcall_context->world.layout.ranks_on(upcall_context->world.host));
     }},
    {PMIX_QUERY_NUM_PSETS, [](const Query& query) { query.answer(process_set_names().size()); }},
    {PMIX_QUERY_PSET_NAMES,
     [](const Query& query) { query.answer(join(process_set_names(), ",")); }},
    {PMIX_QUERY_PSET_MEMBERSHIP, add_process_set_members},
    {PMIX_QUERY_NUM_GROUPS,
     [](const Query& query) { query.answer(upcall_context->groups.size()); }},
    {PMIX_QUERY_GROUP_NAMES, add_group_names},
    {PMIX_QUERY_GROUP_MEMBERSHIP, add_group_members},
});

void add_supported_keys(const Query& query) {
  query.answer(join(std::views::keys(query_handlers), ","));
}

void answer_queries(std::vector<Query> queries, pmix_info_cbfunc_t done, void* context) {
  auto results = std::make_unique<InfoArray>();
  pmix_status_t status = PMIX_ERR_NOT_SUPPORTED;
  for (Query& query : queries) {
    query.results = results.get();
    const auto* handler = std::ranges::find(query_handlers, query.key, &QueryHandler::first);
    if (handler == query_handlers.end()) continue;
    handler->second(query);
    status = PMIX_ERR_NOT_FOUND;
  }
  if (results->size() > 0) status = PMIX_SUCCESS;
  workarounds::on_library_thread(
      [=, held = results.release()] { reply_with_info(status, held, done, context); });
}

pmix_status_t on_query(pmix_proc_t*, pmix_query_t* requests, std::size_t count,
                       pmix_info_cbfunc_t done, void* context) {
  std::vector<Query> queries;
  for (const pmix_query_t& request : std::span(requests, count)) {
    Query query;
    for (const auto& [key, flags, value] : std::span(request.qualifiers, request.nqual)) {
      if (value.type != PMIX_STRING || !value.data.string) continue;
      if (std::string_view(key) == PMIX_NSPACE) query.name_space = value.data.string;
      if (std::string_view(key) == PMIX_GROUP_ID || std::string_view(key) == PMIX_PSET_NAME)
        query.group = value.data.string;
    }
    for (const char* key : until_null(request.keys)) queries.emplace_back(query).key = key;
  }
  upcall_context->loop.post([=] { answer_queries(queries, done, context); });
  return PMIX_SUCCESS;
}

}  // namespace

void install_queries(pmix_server_module_t& callbacks) { callbacks.query = on_query; }

}  // namespace ramify::pmi::pmix::server
