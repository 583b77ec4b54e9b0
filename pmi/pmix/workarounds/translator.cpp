#include "pmi/pmix/workarounds/translator.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace ramify::pmi::pmix::workarounds {
namespace {

using GroupFormat = Release::GroupFormat;

Command read_command(Reader& request) { return Command{request.one().byte()}; }

struct Process {
  std::string_view name_space;
  std::uint32_t rank;
};

std::vector<Process> read_processes(Reader& reader) {
  std::vector<Process> processes;
  const std::uint64_t count = reader.one().size();
  if (count > 0) reader.array(count);
  while (processes.size() < count && reader.good())
    processes.push_back({reader.string(), reader.uint32()});
  return processes;
}

std::string pack_processes(std::span<const Process> processes, Writer out) {
  out.one().size(processes.size());
  if (!processes.empty()) out.array(processes.size());
  for (const auto& [name_space, rank] : processes) out.process(name_space, rank);
  return out.bytes();
}

// A request may name a process by a group and its rank in that group. libpmix 5 and 6 would then
// wait for ever, so replace such names with real ones.
std::vector<Process> expand_groups(std::span<const Process> named, const Translator::Groups& groups,
                                   IntegerFormat integers) {
  std::map<std::string_view, std::vector<Process>> unpacked;
  std::vector<Process> processes;
  for (const Process& process : named) {
    const auto group = groups.find(process.name_space);
    if (group == groups.end()) {
      processes.push_back(process);
      continue;
    }
    std::vector<Process>& members = unpacked[process.name_space];
    if (Reader reader(integers, group->second); members.empty()) members = read_processes(reader);
    if (process.rank == PMIX_RANK_WILDCARD) {
      processes.insert(processes.end(), members.begin(), members.end());
    } else if (members.size() == 1 && members[0].rank == PMIX_RANK_WILDCARD) {
      processes.push_back({members[0].name_space, process.rank});
    } else {
      processes.push_back(process.rank < members.size() ? members[process.rank] : process);
    }
  }
  return processes;
}

// MPICH asks for these as it starts, and only Hydra sets them. In a job on one host, libpmix would
// wait 2 s for some rank to put each.
bool asks_for_hydra_attribute(Reader get, Rank caller, const Writer& blank) {
  get.one().string();
  if (const std::uint32_t rank = get.one().uint32();
      rank != PMIX_RANK_UNDEF && rank != number(caller))
    return false;
  constexpr std::array keys{"PMI_hwloc_xmlfile", "PMI_mpi_memory_alloc_kinds",
                            "PMI_process_mapping", "PMI_dead_processes"};
  return std::ranges::any_of(keys, [&](const char* key) {
    return get.rest().ends_with(Writer(blank).one().string(key).bytes());
  });
}

bool has_timeout(Reader directives) {
  const auto type = directives.find_info(PMIX_TIMEOUT);
  if (type == PMIX_INT) return directives.integer() > 0;
  return type && directives.uint32() > 0;
}

// The bytes that `reader` has consumed since its rest() was `earlier`.
std::string_view read_since(std::string_view earlier, const Reader& reader) {
  return earlier.substr(0, earlier.size() - reader.rest().size());
}

}  // namespace

Translator::~Translator() {
  for (const auto& [tag, request] : open_) {
    if (request.entry) shared_.tracker.withdraw(*request.entry);
  }
}

bool Translator::wants_request(std::string_view prefix) const {
  Reader request(integers_, prefix);
  switch (read_command(request)) {
    case Command::fence:
    case Command::get:
    case Command::connect:
    case Command::disconnect:
    case Command::group_construct:
    case Command::group_destruct:
    case Command::resolve_peers:
    case Command::resolve_nodes: return true;
    case Command::refresh_cache: return !shared_.server.has_refresh_request();
  }
  return false;
}

Translator::Message Translator::on_request(Tag tag, std::string_view body) {
  Reader request(integers_, body);
  const Writer blank(integers_);
  std::optional<std::string> reply;
  switch (read_command(request)) {
    case Command::get: return on_get(tag, body);
    case Command::resolve_peers: reply = shared_.nodes.resolve_peers(request, blank); break;
    case Command::resolve_nodes: reply = shared_.nodes.resolve_nodes(request, blank); break;
    case Command::refresh_cache: return {Message::To::server, refresh_by_get(tag, body)};
    default: return {Message::To::server, on_collective(tag, body)};
  }
  if (reply) return {Message::To::client, std::move(*reply)};
  return {Message::To::server, std::string(body)};
}

Translator::Message Translator::on_get(Tag tag, std::string_view body) {
  Reader request(integers_, body);
  read_command(request);
  if (auto reply = shared_.nodes.get(request, Writer(integers_)))
    return {Message::To::client, std::move(*reply)};
  if (auto reply = get_stored(request)) return {Message::To::client, std::move(*reply)};
  if (asks_for_hydra_attribute(request, client_.rank, Writer(integers_)))
    return {Message::To::client, Writer(integers_).one().int32(PMIX_ERR_NOT_FOUND).bytes()};
  if (integers_ == IntegerFormat::fixed) {
    open_[tag] = {.command = Command::get,
                  .retry = get_all_of_rank(body).value_or(std::string(body))};
  }
  return {Message::To::server, std::string(body)};
}

// Gets with directives and gets of reserved keys are left to libpmix.
std::optional<std::string> Translator::get_stored(Reader request) const {
  const std::string_view name_space = request.one().string();
  const std::uint32_t rank = request.one().uint32();
  const bool has_directives = request.one().size() > 0;
  const std::string_view key = request.one().string();
  if (!request.good() || integers_ != IntegerFormat::variable || name_space != client_.name_space ||
      has_directives || key.empty() || key.starts_with("pmix"))
    return std::nullopt;
  const std::optional<Bytes> data = shared_.find_stored(Rank{rank}, key);
  if (!data) return std::nullopt;

  const std::string owner = Writer(integers_).one().process(name_space, rank).bytes();
  Writer reply(integers_);
  reply.one().int32(PMIX_SUCCESS).one().size(owner.size() + data->size());
  return reply.raw(owner).raw(data->view()).bytes();
}

// If the server had to wait for the data, it packs the reply in its own format, which a client of
// PMIx 3 cannot read. When asked again it has the data, and uses the client's format.
Translator::Message Translator::on_get_reply(Tag tag, const OpenRequest& request,
                                             std::string_view body) {
  Reader reply(integers_, body);
  if (reply.one().int32() != PMIX_SUCCESS || reply.rest().empty() || reply.one().good())
    return {Message::To::client, std::string(body)};
  if (request.retry.empty())
    return {Message::To::client, Writer(integers_).one().int32(PMIX_ERR_NOT_FOUND).bytes()};
  open_[tag] = {Command::get};
  return {Message::To::server, request.retry};
}

// A get with no key asks for all that the server holds of the process that `request` names.
std::optional<std::string> Translator::get_all_of_rank(std::string_view request) const {
  Reader reader(integers_, request);
  read_command(reader);
  const std::string_view name_space = reader.one().string();
  const std::uint32_t rank = reader.one().uint32();
  if (!reader.good() || rank >= PMIX_RANK_VALID) return std::nullopt;
  Writer get(integers_);
  get.one().byte(static_cast<std::uint8_t>(Command::get));
  get.one().string(name_space).one().uint32(rank);
  return get.one().size(1).one().info(PMIX_IMMEDIATE, PMIX_BOOL).byte(1).bytes();
}

std::string Translator::refresh_by_get(Tag tag, std::string_view body) {
  const auto get = get_all_of_rank(body);
  if (get) open_[tag] = {Command::refresh_cache};
  return get.value_or(std::string(body));
}

// A get's reply holds an object for each process, and the rank's own comes last.
std::string Translator::refreshed_values(Reader reply) const {
  std::string_view values;
  while (reply.good() && !reply.rest().empty()) {
    Reader object(integers_, reply.one().byte_object());
    object.one().string();
    if (object.uint32() < PMIX_RANK_VALID) values = object.rest();
  }
  return Writer(integers_).one().int32(PMIX_SUCCESS).raw(values).bytes();
}

// The request holds the command, the group's name if there is one, the members, and the directives.
std::string Translator::on_collective(Tag tag, std::string_view body) {
  const GroupFormat client_format = client_.release.group_format();
  const GroupFormat server_format = shared_.server.group_format();
  Reader request(integers_, body);
  const Command command = read_command(request);
  const bool destructs = command == Command::group_destruct;
  const std::string group(destructs || command == Command::group_construct ? request.one().string()
                                                                           : "");
  const std::string_view prefix = read_since(body, request);

  const bool names_members = !destructs || client_format != GroupFormat::context_id;
  Reader remembered(integers_, groups_.contains(group) ? groups_[group] : std::string_view());
  Reader& source = names_members ? request : remembered;
  const std::vector<Process> processes = expand_groups(read_processes(source), groups_, integers_);
  if (!source.good()) return std::string(body);
  const std::string packed = pack_processes(processes, Writer(integers_));

  OpenRequest& open = open_[tag] = {command, group};
  // A collective that libpmix will time out itself is not tracked.
  const bool is_timed =
      group.empty() ? command != Command::disconnect : shared_.server.times_groups();
  if (!is_timed || !has_timeout(request)) {
    ProcSet members;
    for (const auto& [name_space, rank] : processes) members.add(name_space, rank);
    open.entry = shared_.tracker.enter(client_.rank, {std::move(members), group});
  }

  const bool omits_members = destructs && server_format == GroupFormat::context_id;
  const bool constructs = !destructs && !group.empty();
  if (destructs) groups_.erase(group);
  if (constructs) groups_[group] = packed;
  const bool adds_name =
      constructs && server_format == GroupFormat::member_info && client_format != server_format;
  return std::string(prefix) + (omits_members ? "" : packed) +
         (adds_name ? name_client_in_group_info(request.rest()) : std::string(request.rest()));
}

// From 6.0 on, a member's PMIX_GROUP_INFO must begin with its PMIX_PROCID.
std::string Translator::name_client_in_group_info(std::string_view directives) const {
  Reader reader(integers_, directives);
  if (reader.find_info(PMIX_GROUP_INFO) != PMIX_DATA_ARRAY || reader.type() != PMIX_INFO)
    return std::string(directives);
  Writer named(integers_);
  named.raw(read_since(directives, reader));
  named.size(reader.size() + 1).info(PMIX_PROCID, PMIX_PROC);
  return named.process(client_.name_space, number(client_.rank)).raw(reader.rest()).bytes();
}

Translator::Message Translator::on_reply(Tag tag, std::string_view body) {
  const OpenRequest request = std::move(open_.extract(tag).mapped());
  if (request.command == Command::get) return on_get_reply(tag, request, body);
  Reader reply(integers_, body);
  const pmix_status_t status = reply.one().int32();
  if (shared_.survives && request.command == Command::fence && status == PMIX_ERR_PARTIAL_SUCCESS) {
    open_.emplace(tag, request);
    return on_reply(tag, Writer(integers_).one().int32(PMIX_SUCCESS).raw(reply.rest()).bytes());
  }
  const bool has_succeeded = status == PMIX_SUCCESS && reply.good();
  if (request.command == Command::refresh_cache)
    return {Message::To::client, refreshed_values(reply)};
  if (request.entry && has_succeeded) shared_.tracker.succeed(*request.entry);
  if (request.entry) shared_.tracker.withdraw(*request.entry);

  if (request.command != Command::group_construct ||
      client_.release.group_format() == shared_.server.group_format()) {
    return {Message::To::client, std::string(body)};
  }
  std::string translated(read_since(body, reply));
  if (has_succeeded) translated += translate_construction(reply, request.group);
  return {Message::To::client, std::move(translated)};
}

// The members' info is left out. A client gets it from the server when it wants it.
std::string Translator::translate_construction(Reader reply, const std::string& group) const {
  const GroupFormat client_format = client_.release.group_format();
  const GroupFormat server_format = shared_.server.group_format();
  if (server_format != GroupFormat::context_id) read_processes(reply);
  const bool has_id = server_format != GroupFormat::member_info || reply.one().byte() != 0;
  const std::uint64_t context_id = has_id ? reply.one().size() : SIZE_MAX;

  Writer translated(integers_);
  if (const auto members = groups_.find(group);
      client_format != GroupFormat::context_id && members != groups_.end()) {
    translated.raw(members->second);
  }
  if (client_format != GroupFormat::member_info) return translated.one().size(context_id).bytes();
  return translated.one().byte(1).one().size(context_id).one().size(0).bytes();
}

}  // namespace ramify::pmi::pmix::workarounds
