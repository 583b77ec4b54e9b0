#include "launcher/cmd/slurm/accounts.h"

#include <algorithm>
#include <cerrno>

#include "base/file.h"
#include "base/size.h"
#include "launcher/client/state_directory.h"

namespace ramify::cmd::slurm {
namespace {

constexpr std::size_t max_account_name = 255;
constexpr std::size_t max_accounts_file = mebibyte;

Result<Strings> read_added_accounts(const AccountingQuery& query) {
  const std::filesystem::path path = accounts_file(query);
  if (std::error_code absent; !exists(path, absent)) return Strings();
  return read_lines(path.native(), max_accounts_file);
}

}  // namespace

std::filesystem::path accounts_file(const AccountingQuery& query) {
  return client::StateDirectory(std::nullopt, query.caller.environment).path() / "accounts";
}

Result<KnownAccounts> read_known_accounts(const AccountingQuery& query) {
  proto::RpcRequest request;
  request.mutable_list_jobs()->set_all(true);
  request.mutable_list_jobs()->set_only_accounts(true);
  const auto response = query.call(request);
  if (!response) return fail(response.error());
  const auto added = read_added_accounts(query);
  if (!added) return fail(added.error());

  KnownAccounts known{
      .qos = {std::string(default_qos)},
      .default_account = spec::value_in(query.caller.environment, "SBATCH_ACCOUNT")};
  for (const std::string& line : *added) known.accounts.emplace(trim(line));
  for (const char* variable : {"SBATCH_ACCOUNT", "SALLOC_ACCOUNT", "SLURM_ACCOUNT"})
    known.accounts.insert(spec::value_in(query.caller.environment, variable));
  const proto::Listing& listing = response->listing();
  known.accounts.insert(listing.accounts().begin(), listing.accounts().end());
  known.qos.insert(listing.qos().begin(), listing.qos().end());
  for (const Entry& entry : listing.jobs()) {  // The controller of release 0.1.0 sends these.
    known.accounts.insert(entry.job().metadata().account());
    known.qos.insert(entry.job().metadata().qos());
  }
  known.accounts.erase("");
  known.qos.erase("");
  return known;
}

Status add_accounts(const AccountingQuery& query, const Strings& names) {
  const auto added = read_added_accounts(query);
  if (!added) return fail(added.error());
  // The names are appended in one write, so that two commands at once lose none.
  std::string lines;
  for (const std::string& name : names) {
    if (name.size() > max_account_name || name != printable(name))
      return fail("{} is not an account's name, which is at most {} bytes of plain text",
                  quote(name), max_account_name);
    if (std::ranges::count(*added, name) == 0) lines += name + '\n';
  }
  const std::filesystem::path path = accounts_file(query);
  const Fd file = open_output(path, OpenMode::append);
  if (const int error = file ? write_all(file.get(), lines) : errno)
    return fail("cannot write {}: {}", path.native(), errno_text(error));
  return {};
}

}  // namespace ramify::cmd::slurm
