#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "launcher/cmd/slurm/accounting_query.h"

// The accounts that sacctmgr and sshare list. A cluster accepts any account, but tools such as
// Snakemake submit only with one that is listed, so every name that is known to be in use is.
namespace ramify::cmd::slurm {

struct KnownAccounts {
  std::set<std::string> accounts;  // Those that were added, that variables name, or that jobs have.
  std::set<std::string> qos;
  std::string default_account;  // That of sbatch's variable.
};

Result<KnownAccounts> read_known_accounts(const AccountingQuery& query);

// The file in the state directory that lists the added accounts, one on each line.
std::filesystem::path accounts_file(const AccountingQuery& query);
Status add_accounts(const AccountingQuery& query, const Strings& names);

}  // namespace ramify::cmd::slurm
