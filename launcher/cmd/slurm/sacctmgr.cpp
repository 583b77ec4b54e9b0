#include <algorithm>
#include <array>
#include <iterator>

#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/cmd/slurm/sacctmgr_listing.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

enum class SacctmgrCommand { list, add, change, ping };

// In the order of SacctmgrCommand.
constexpr auto sacctmgr_commands = std::to_array<std::string_view>(
    {"list show", "add create", "modify update delete remove", "ping"});
// The settings of 'add' that would change nothing for a job.
constexpr auto harmless_settings = std::to_array<std::string_view>(
    {"name", "user", "account", "defaultaccount", "cluster", "description", "organization",
     "parent", "adminlevel", "fairshare", "shares", "qos"});

// Only an account's name is stored. Whatever else may be added holds already.
Result<int> add_entity(const AccountingQuery& query, const SacctmgrRequest& request) {
  using Entity = SacctmgrRequest::Entity;
  if (query.options.has("readonly")) return fail("--readonly forbids adding anything");
  for (const auto& [key, values] : request.values) {
    if (!find_by_prefix(key, harmless_settings)) {
      return fail(
          "{}: accounts, users and QOS have no limits here. Set a partition's limits in "
          "the cluster's configuration",
          quote(key));
    }
  }
  const auto say = [&](const std::string& text) {
    return print(query.options.has("quiet") ? "" : text);
  };
  if (request.entity != Entity::user && request.entity != Entity::account)
    return say(" Nothing new added. There is one cluster, and it accepts any QOS.\n");

  Strings accounts = request.list("account");
  std::ranges::copy(request.list("defaultaccount"), std::back_inserter(accounts));
  for (const std::string& name : request.list("name")) {
    if (request.entity == Entity::account) {
      accounts.push_back(name);
    } else if (name != own_user_name()) {
      return fail("cannot add {}: a cluster has one user, who is {}", quote(name), own_user_name());
    }
  }
  if (accounts.empty()) return fail("name the account, as in 'sacctmgr add account physics'");
  return add_accounts(query, accounts).map([&] {
    return say(fmt::format(" Adding Account(s)\n  {}\n", join(accounts, "\n  ")));
  });
}

}  // namespace

Result<int> sacctmgr(Words arguments, spec::InvocationContext caller) {
  // "help" and "version" are commands as well as options.
  Strings line(arguments.begin(), arguments.end());
  if (line == Strings{"help"} || line == Strings{"version"}) line = {"--" + line.front()};
  AccountingQuery query(sacctmgr_table, line, std::move(caller));
  const auto found =
      find_by_prefix(query.operands.empty() ? "" : query.operands.front(), sacctmgr_commands);
  if (!found)
    query.options.fail(
        "Ramify's sacctmgr has the commands list, show, add and ping, and no prompt. See 'sacctmgr "
        "--help'");
  if (const auto status = query.options.exit_early()) return *status;

  const auto command = static_cast<SacctmgrCommand>(found.value_or(0));
  if (command == SacctmgrCommand::change) {
    return fail("accounts have no settings to change. To take one off the list, remove it from {}",
                accounts_file(query).native());
  }
  const auto known = read_known_accounts(query);
  if (!known) return fail(known.error());
  if (command == SacctmgrCommand::ping)
    return print(fmt::format("slurmdbd(primary) at {} is UP\n", spec::ramify_cluster_name));

  auto request = parse_sacctmgr_request(Words(query.operands).subspan(1));
  if (!request) return fail(request.error());
  if (command == SacctmgrCommand::add) return add_entity(query, *request);
  request->with_associations |= query.options.has("associations");
  return draw_sacctmgr_list(*request, *known, own_user_name(), read_table_style(query.options))
      .map(print);
}

}  // namespace ramify::cmd::slurm
