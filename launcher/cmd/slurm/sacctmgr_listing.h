#pragma once

#include <map>
#include <string>

#include "launcher/cmd/slurm/accounting_table.h"
#include "launcher/cmd/slurm/accounts.h"

// Reads the words that follow sacctmgr's command, and answers 'sacctmgr list'.
namespace ramify::cmd::slurm {

// Such as "user where name=alice withassoc format=account".
struct SacctmgrRequest {
  enum class Entity { user, account, association, qos, cluster, tres };

  Entity entity = Entity::user;
  bool with_associations = false;
  // By key, in lower case and in full if it is known. A bare word counts as a name.
  std::map<std::string, Strings> values;

  const Strings& list(const std::string& key) const;
};

Result<SacctmgrRequest> parse_sacctmgr_request(Words operands);

Result<std::string> draw_sacctmgr_list(const SacctmgrRequest& request, const KnownAccounts& known,
                                       const std::string& user, const TableStyle& style);

}  // namespace ramify::cmd::slurm
