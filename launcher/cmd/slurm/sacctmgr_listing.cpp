#include "launcher/cmd/slurm/sacctmgr_listing.h"

#include <algorithm>
#include <array>

#include "launcher/cmd/slurm/sacctmgr_fields.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

using Entity = SacctmgrRequest::Entity;

// In the order of Entity.
constexpr auto entity_names = std::to_array<std::string_view>(
    {"users", "accounts acct", "associations", "qos", "clusters", "tres"});
constexpr auto condition_keys = std::to_array<std::string_view>(
    {"name names", "user users", "account accounts acct", "qos qoslevel", "cluster clusters",
     "partition partitions", "defaultaccount", "type", "format"});
// These would add or remove only what a cluster of Ramify's never has.
constexpr auto idle_keywords = std::to_array<std::string_view>(
    {"where", "set", "tree", "withcoord", "withcoordinators", "withdeleted", "withsubaccounts",
     "withrawqos", "withrawqoslevel", "withfed", "wolimits", "wopinfo", "woplimits"});

std::string default_format_of(const SacctmgrRequest& request) {
  const std::string job_limits =
      "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
  switch (request.entity) {
    case Entity::user:
      if (!request.with_associations) return "User,DefaultAccount,Admin";
      return "User,DefaultAccount,Admin,Cluster,Account,Partition,Share,Priority," + job_limits;
    case Entity::account:
      if (!request.with_associations) return "Account,Descr,Org";
      return "Account,Descr,Org,Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,"
             "GrpMem,GrpSubmit,GrpWall,GrpCPUMins," +
             job_limits;
    case Entity::association:
      return "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,"
             "GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,"
             "DefaultQOS,GrpTRESRunMins";
    case Entity::qos:
      return "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,UsageThres,"
             "UsageFactor,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,"
             "MaxTRESPerNode,MaxTRESMins,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,"
             "MaxTRESRunMinsPA%22,MaxTRESRunMinsPU%22,MaxJobsPA,MaxSubmitPA,MinTRES";
    case Entity::cluster:
      return "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,"
             "MaxSubmit,MaxWall,QOS,DefaultQOS";
    case Entity::tres: break;
  }
  return "Type,Name%15,ID";
}

SacctmgrLine associated(SacctmgrLine line, const KnownAccounts& known) {
  line.cluster = spec::ramify_cluster_name;
  line.share = "1";
  line.qos = join(known.qos, ",");
  return line;
}

std::vector<SacctmgrLine> user_lines(const KnownAccounts& known, const std::string& user,
                                     bool with_associations) {
  SacctmgrLine line{
      .name = user, .user = user, .default_account = known.default_account, .admin_level = "None"};
  if (!with_associations || known.accounts.empty()) return {line};
  std::vector<SacctmgrLine> lines;
  for (const std::string& account : known.accounts) {
    line.account = account;
    lines.push_back(associated(line, known));
  }
  return lines;
}

// An account has an association of its own, and one with the user.
std::vector<SacctmgrLine> account_lines(const KnownAccounts& known, const std::string& user,
                                        bool with_associations) {
  std::vector<SacctmgrLine> lines;
  for (const std::string& account : known.accounts) {
    const SacctmgrLine line{.name = account, .account = account};
    lines.push_back(with_associations ? associated(line, known) : line);
    if (with_associations) lines.emplace_back(associated(line, known)).user = user;
  }
  return lines;
}

std::vector<SacctmgrLine> qos_lines(const KnownAccounts& known) {
  std::vector<SacctmgrLine> lines;
  lines.reserve(known.qos.size());
  for (const std::string& name : known.qos) {
    lines.push_back({.name = name,
                     .qos = name,
                     .priority = "0",
                     .grace_time = "00:00:00",
                     .preempt_mode = "cluster",
                     .usage_factor = "1.000000"});
  }
  return lines;
}

std::vector<SacctmgrLine> entity_lines(const SacctmgrRequest& request, const KnownAccounts& known,
                                       const std::string& user) {
  switch (request.entity) {
    case Entity::user: return user_lines(known, user, request.with_associations);
    case Entity::account: return account_lines(known, user, request.with_associations);
    case Entity::association: return account_lines(known, user, true);
    case Entity::qos: return qos_lines(known);
    case Entity::cluster:
      return {associated({.name = std::string(spec::ramify_cluster_name)}, known)};
    case Entity::tres: break;
  }
  return {{.type = "cpu", .id = "1"},
          {.type = "mem", .id = "2"},
          {.type = "node", .id = "4"},
          {.type = "billing", .id = "5"},
          {.name = "gpu", .type = "gres", .id = "1001"}};
}

// Every association is on the one cluster, and holds for each partition and each QOS.
bool meets_conditions(const SacctmgrLine& line, const SacctmgrRequest& request) {
  const bool shows_associations =
      request.with_associations || request.entity == Entity::association;
  const auto allows = [&](const std::string& key, const std::string& value) {
    return (value.empty() && !shows_associations) || is_wanted(request.list(key), value);
  };
  return is_wanted(request.list("name"), line.name) && allows("user", line.user) &&
         allows("account", line.account) && is_wanted(request.list("type"), line.type) &&
         is_wanted(request.list("defaultaccount"), line.default_account) &&
         (request.entity != Entity::qos || is_wanted(request.list("qos"), line.name));
}

}  // namespace

const Strings& SacctmgrRequest::list(const std::string& key) const {
  static const Strings none;
  return values.contains(key) ? values.at(key) : none;
}

Result<SacctmgrRequest> parse_sacctmgr_request(Words operands) {
  const auto entity = find_by_prefix(operands.empty() ? "" : operands.front(), entity_names);
  if (!entity) {
    return fail("{}. Name one of user, account, association, qos, cluster and tres",
                operands.empty() ? "an entity is missing"
                                 : fmt::format("Ramify keeps no {}", quote(operands.front())));
  }
  SacctmgrRequest request{.entity = static_cast<Entity>(*entity)};
  for (const std::string& word : operands.subspan(1)) {
    const std::size_t equals = word.find('=');
    std::string key = lowercase(word.substr(0, equals));
    if (equals == npos && std::ranges::count(idle_keywords, key) > 0) continue;
    if (equals == npos && key.starts_with("witha")) {
      request.with_associations = true;
      continue;
    }
    const auto known = find_by_prefix(equals == npos ? "name" : key, condition_keys);
    if (known) key = words(condition_keys.at(*known)).front();
    Strings& values = request.values[key];
    for (const std::string_view item : words(std::string_view(word).substr(equals + 1), ",\"'"))
      values.emplace_back(trim(item));
  }
  return request;
}

Result<std::string> draw_sacctmgr_list(const SacctmgrRequest& request, const KnownAccounts& known,
                                       const std::string& user, const TableStyle& style) {
  for (const auto& [key, values] : request.values) {
    if (!find_by_prefix(key, condition_keys))
      return fail("Unknown condition: {}. 'man ramify-sacct' lists them", quote(key));
  }
  const Strings& format = request.list("format");
  const auto columns = choose_fields(
      format.empty() ? default_format_of(request) : join(format, ","), sacctmgr_fields());
  if (!columns) return fail(columns.error());
  auto lines = entity_lines(request, known, user);
  std::erase_if(lines, [&](const SacctmgrLine& line) { return !meets_conditions(line, request); });
  return draw_table(*columns, lines, style);
}

}  // namespace ramify::cmd::slurm
