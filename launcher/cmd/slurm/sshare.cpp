#include <array>
#include <vector>

#include "launcher/cmd/slurm/accounting_table.h"
#include "launcher/cmd/slurm/accounts.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/identity.h"
#include "launcher/spec/slurm.h"

namespace ramify::cmd::slurm {
namespace {

// All shares are equal, and no usage is charged to any.
struct ShareLine {
  std::string account;  // Indented by its depth in the tree of accounts.
  std::string user;
  double share = 1;  // Of what its parent has.
};

std::string no_usage(const ShareLine& /*line*/) { return "0.000000"; }

constexpr auto all_share_fields = std::to_array<TableField<ShareLine>>({
    {"Account", -20, Content::user_text, [](const ShareLine& line) { return line.account; }},
    {"Cluster", 10, Content::word,
     [](const ShareLine&) { return std::string(spec::ramify_cluster_name); }},
    {"EffectvUsage", 13, Content::number, no_usage},
    {"FairShare", 10, Content::number,
     [](const ShareLine& line) { return std::string(line.user.empty() ? "" : "1.000000"); }},
    {"GrpTRESMins", 30},
    {"GrpTRESRaw", 30},
    {"ID", 6},
    {"LevelFS", 10, Content::number, [](const ShareLine&) { return std::string("inf"); }},
    {"NormShares", 11, Content::number,
     [](const ShareLine& line) { return fmt::format("{:f}", line.share); }},
    {"NormUsage", 11, Content::number, no_usage},
    {"Partition", 12},
    {"RawShares", 10, Content::number, [](const ShareLine&) { return std::string("1"); }},
    {"RawUsage", 11, Content::number, [](const ShareLine&) { return std::string("0"); }},
    {"TRESRunMins", 30},
    {"User", 10, Content::user_text, [](const ShareLine& line) { return line.user; }},
});

std::string share_format_of(const AccountingOptions& options) {
  if (const Strings list = items_of(options, "format"); !list.empty()) return join(list, ",");
  return fmt::format("Account,User,{}RawShares,NormShares,RawUsage,{}",
                     options.has("partition") ? "Partition," : "",
                     options.has("long")
                         ? "NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins"
                         : "EffectvUsage,FairShare");
}

std::vector<ShareLine> share_lines(const AccountingOptions& options, const KnownAccounts& known) {
  const Strings accounts = items_of(options, "accounts");
  const bool shows_tree = !options.has("Users");
  const bool shows_user = is_wanted(items_of(options, "users"), own_user_name());
  const std::string indent = shows_tree && accounts.empty() ? " " : "";
  std::vector<ShareLine> lines;
  if (!indent.empty()) lines.push_back({"root"});
  for (const std::string& account : known.accounts) {
    if (!is_wanted(accounts, account)) continue;
    if (shows_tree)
      lines.push_back({indent + account, "", 1 / static_cast<double>(known.accounts.size())});
    if (shows_user)
      lines.push_back(
          {fmt::format("{}{}{}", indent, shows_tree ? " " : "", account), own_user_name()});
  }
  return lines;
}

}  // namespace

Result<int> sshare(Words arguments, spec::InvocationContext caller) {
  AccountingQuery query(sshare_table, arguments, std::move(caller));
  AccountingOptions& options = query.options;
  for (const std::string& operand : query.operands)
    options.fail(fmt::format("unexpected {}. Name accounts with --accounts", quote(operand)));
  const TableFields<ShareLine> fields(all_share_fields.begin(), all_share_fields.end());
  const auto columns =
      options.parse({{"format", share_format_of(options)}},
                    [&](std::string_view text) { return choose_fields(text, fields); });
  if (const auto status = options.exit_early()) return *status;
  if (options.has("helpformat")) return print(draw_names(names_of(fields)));
  return read_known_accounts(query).map([&](const KnownAccounts& known) {
    return print(draw_table(*columns, share_lines(options, known), read_table_style(options)));
  });
}

}  // namespace ramify::cmd::slurm
