#include "pmi/pmix_translator.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace ramify::pmi {
namespace {

using GroupFormat = PmixRelease::GroupFormat;

PmixCommand read_command(PmixReader& request) { return PmixCommand{request.one().byte()}; }

bool is_about_a_group(PmixCommand command) {
  return command == PmixCommand::group_construct || command == PmixCommand::group_destruct;
}

struct Process {
  std::string_view name_space;
  std::uint32_t rank;
};

std::vector<Process> read_processes(PmixReader& reader) {
  std::vector<Process> processes;
  const std::uint64_t count = reader.one().size();
  if (count > 0) reader.array(count);
  while (processes.size() < count && reader.good())
    processes.push_back({reader.string(), reader.uint32()});
  return processes;
}

std::string pack_processes(std::span<const Process> processes, PmixWriter out) {
  out.one().size(processes.size());
  if (!processes.empty()) out.array(processes.size());
  for (const auto& [name_space, rank] : processes) out.process(name_space, rank);
  return out.bytes();
}

// A process may be named by its group and its rank there. libpmix 5 and 6 would wait for ever.
std::vector<Process> expand_groups(std::span<const Process> named,
                                   const PmixTranslator::Groups& groups, PmixIntegers integers) {
  std::map<std::string_view, std::vector<Process>> unpacked;
  std::vector<Process> processes;
  for (const Process& process : named) {
    const auto group = groups.find(process.name_space);
    if (group == groups.end()) {
      processes.push_back(process);
      continue;
    }
    std::vector<Process>& members = unpacked[process.name_space];
    if (PmixReader reader(integers, group->second); members.empty())
      members = read_processes(reader);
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
bool asks_for_hydra_attribute(PmixReader get, Rank asker, const PmixWriter& blank) {
  get.one().string();
  if (const std::uint32_t rank = get.one().uint32();
      rank != PMIX_RANK_UNDEF && rank != number(asker))
    return false;
  constexpr std::array keys{"PMI_hwloc_xmlfile", "PMI_mpi_memory_alloc_kinds",
                            "PMI_process_mapping", "PMI_dead_processes"};
  return std::ranges::any_of(keys, [&](const char* key) {
    return get.rest().ends_with(PmixWriter(blank).one().string(key).bytes());
  });
}

bool has_timeout(PmixReader directives) {
  const auto type = directives.find_info(PMIX_TIMEOUT);
  if (type == PMIX_INT) return directives.integer() > 0;
  return type && directives.uint32() > 0;
}

// What has been read since `earlier` was the rest.
std::string_view read_since(std::string_view earlier, const PmixReader& reader) {
  return earlier.substr(0, earlier.size() - reader.rest().size());
}

}  // namespace

PmixTranslator::~PmixTranslator() {
  for (const auto& [tag, request] : open_) {
    if (request.arrival) shared_.arrivals.withdraw(*request.arrival);
  }
}

bool PmixTranslator::wants_request(std::string_view opening) const {
  PmixReader request(integers_, opening);
  switch (read_command(request)) {
    case PmixCommand::fence:
    case PmixCommand::get:
    case PmixCommand::connect:
    case PmixCommand::disconnect:
    case PmixCommand::group_construct:
    case PmixCommand::group_destruct:
    case PmixCommand::resolve_peers:
    case PmixCommand::resolve_nodes: return true;
    case PmixCommand::refresh_cache: return !shared_.server.has_refresh_request();
  }
  return false;
}

PmixTranslator::Message PmixTranslator::on_request(Tag tag, std::string_view body) {
  PmixReader request(integers_, body);
  const PmixWriter blank(integers_);
  std::optional<std::string> reply;
  switch (read_command(request)) {
    case PmixCommand::get: return on_get(tag, body);
    case PmixCommand::resolve_peers: reply = shared_.nodes.resolve_peers(request, blank); break;
    case PmixCommand::resolve_nodes: reply = shared_.nodes.resolve_nodes(request, blank); break;
    case PmixCommand::refresh_cache: return {Message::To::server, refresh_by_get(tag, body)};
    default: return {Message::To::server, on_collective(tag, body)};
  }
  if (reply) return {Message::To::client, std::move(*reply)};
  return {Message::To::server, std::string(body)};
}

PmixTranslator::Message PmixTranslator::on_get(Tag tag, std::string_view body) {
  PmixReader request(integers_, body);
  read_command(request);
  if (auto reply = shared_.nodes.get(request, PmixWriter(integers_)))
    return {Message::To::client, std::move(*reply)};
  if (asks_for_hydra_attribute(request, client_.rank, PmixWriter(integers_)))
    return {Message::To::client, PmixWriter(integers_).one().int32(PMIX_ERR_NOT_FOUND).bytes()};
  if (integers_ == PmixIntegers::fixed) {
    open_[tag] = {.command = PmixCommand::get,
                  .second_attempt = get_all_of_rank(body).value_or(std::string(body))};
  }
  return {Message::To::server, std::string(body)};
}

// If the server had to wait for the data, it packs the reply in its own format, which a client of
// PMIx 3 cannot read. Asked again, it has the data at hand, and packs it in the client's.
PmixTranslator::Message PmixTranslator::on_get_reply(Tag tag, const OpenRequest& request,
                                                     std::string_view body) {
  PmixReader reply(integers_, body);
  if (reply.one().int32() != PMIX_SUCCESS || reply.rest().empty() || reply.one().good())
    return {Message::To::client, std::string(body)};
  if (request.second_attempt.empty())
    return {Message::To::client, PmixWriter(integers_).one().int32(PMIX_ERR_NOT_FOUND).bytes()};
  open_[tag] = {PmixCommand::get};
  return {Message::To::server, request.second_attempt};
}

// A get with no key asks for all that the server holds of the process that `request` names.
std::optional<std::string> PmixTranslator::get_all_of_rank(std::string_view request) const {
  PmixReader reader(integers_, request);
  read_command(reader);
  const std::string_view name_space = reader.one().string();
  const std::uint32_t rank = reader.one().uint32();
  if (!reader.good() || rank >= PMIX_RANK_VALID) return std::nullopt;
  PmixWriter get(integers_);
  get.one().byte(static_cast<std::uint8_t>(PmixCommand::get));
  get.one().string(name_space).one().uint32(rank);
  return get.one().size(1).one().info(PMIX_IMMEDIATE, PMIX_BOOL).byte(1).bytes();
}

std::string PmixTranslator::refresh_by_get(Tag tag, std::string_view body) {
  const auto get = get_all_of_rank(body);
  if (get) open_[tag] = {PmixCommand::refresh_cache};
  return get.value_or(std::string(body));
}

// A get's reply holds an object for each process, and the rank's own comes last.
std::string PmixTranslator::refreshed_values(PmixReader reply) const {
  std::string_view values;
  while (reply.good() && !reply.rest().empty()) {
    PmixReader object(integers_, reply.one().byte_object());
    object.one().string();
    if (object.uint32() < PMIX_RANK_VALID) values = object.rest();
  }
  return PmixWriter(integers_).one().int32(PMIX_SUCCESS).raw(values).bytes();
}

// It holds the command, the group's name if there is one, the members, and the directives.
std::string PmixTranslator::on_collective(Tag tag, std::string_view body) {
  const GroupFormat theirs = client_.release.group_format();
  const GroupFormat ours = shared_.server.group_format();
  PmixReader request(integers_, body);
  const PmixCommand command = read_command(request);
  const std::string group(is_about_a_group(command) ? request.one().string() : "");
  const std::string_view opening = read_since(body, request);

  const bool destructs = command == PmixCommand::group_destruct;
  const bool names_members = !destructs || theirs != GroupFormat::context_id;
  PmixReader remembered(integers_, groups_.contains(group) ? groups_[group] : std::string_view());
  PmixReader& source = names_members ? request : remembered;
  const std::vector<Process> processes = expand_groups(read_processes(source), groups_, integers_);
  if (!source.good()) return std::string(body);
  const std::string packed = pack_processes(processes, PmixWriter(integers_));

  OpenRequest& open = open_[tag] = {command, group};
  // A collective that libpmix will time out is not watched.
  const bool is_timed =
      group.empty() ? command != PmixCommand::disconnect : shared_.server.times_groups();
  if (!is_timed || !has_timeout(request)) {
    PmixMembers members;
    for (const auto& [name_space, rank] : processes) members.add(name_space, rank);
    open.arrival = shared_.arrivals.arrive(client_.rank, {std::move(members), group});
  }

  PmixWriter translated(integers_);
  translated.raw(opening);
  if (destructs) {
    groups_.erase(group);
    return translated.raw(ours == GroupFormat::context_id ? "" : packed)
        .raw(request.rest())
        .bytes();
  }
  translated.raw(packed);
  if (!group.empty()) groups_[group] = packed;
  if (!group.empty() && ours == GroupFormat::member_info && theirs != ours)
    return translated.raw(name_client_in_group_info(request.rest())).bytes();
  return translated.raw(request.rest()).bytes();
}

// From 6.0 on, what a member tells its group must begin with who it is.
std::string PmixTranslator::name_client_in_group_info(std::string_view directives) const {
  PmixReader reader(integers_, directives);
  if (reader.find_info(PMIX_GROUP_INFO) != PMIX_DATA_ARRAY || reader.type() != PMIX_INFO)
    return std::string(directives);
  PmixWriter named(integers_);
  named.raw(read_since(directives, reader));
  named.size(reader.size() + 1).info(PMIX_PROCID, PMIX_PROC);
  return named.process(client_.name_space, number(client_.rank)).raw(reader.rest()).bytes();
}

PmixTranslator::Message PmixTranslator::on_reply(Tag tag, std::string_view body) {
  const OpenRequest request = std::move(open_.extract(tag).mapped());
  if (request.command == PmixCommand::get) return on_get_reply(tag, request, body);
  PmixReader reply(integers_, body);
  const bool has_succeeded = reply.one().int32() == PMIX_SUCCESS && reply.good();
  if (request.command == PmixCommand::refresh_cache)
    return {Message::To::client, refreshed_values(reply)};
  if (request.arrival && has_succeeded) shared_.arrivals.succeed(*request.arrival);
  if (request.arrival) shared_.arrivals.withdraw(*request.arrival);

  if (request.command != PmixCommand::group_construct ||
      client_.release.group_format() == shared_.server.group_format()) {
    return {Message::To::client, std::string(body)};
  }
  std::string translated(read_since(body, reply));
  if (has_succeeded) translated += translate_construction(reply, request.group);
  return {Message::To::client, std::move(translated)};
}

// The members' info is left out. A client gets it from the server when it wants it.
std::string PmixTranslator::translate_construction(PmixReader reply,
                                                   const std::string& group) const {
  const GroupFormat theirs = client_.release.group_format();
  const GroupFormat ours = shared_.server.group_format();
  if (ours != GroupFormat::context_id) read_processes(reply);
  const bool has_id = ours != GroupFormat::member_info || reply.one().byte() != 0;
  const std::uint64_t context_id = has_id ? reply.one().size() : SIZE_MAX;

  PmixWriter translated(integers_);
  if (const auto members = groups_.find(group);
      theirs != GroupFormat::context_id && members != groups_.end()) {
    translated.raw(members->second);
  }
  if (theirs != GroupFormat::member_info) return translated.one().size(context_id).bytes();
  return translated.one().byte(1).one().size(context_id).one().size(0).bytes();
}

}  // namespace ramify::pmi
