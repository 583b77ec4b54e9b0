#pragma once

#include <string>

#include "launcher/cmd/slurm/accounting_table.h"

// The output fields of sacctmgr. No limit is ever set, so most are always empty.
namespace ramify::cmd::slurm {

// One line about a user, an account, an association, a QOS, a cluster or a TRES.
struct SacctmgrLine {
  std::string name;
  std::string user;
  std::string account;
  std::string default_account;
  std::string cluster;  // Set for an association and a cluster, as are the next two.
  std::string share;
  std::string qos;
  std::string admin_level;
  std::string priority;  // Set for a QOS, as are the next three.
  std::string grace_time;
  std::string preempt_mode;
  std::string usage_factor;
  std::string type;  // Set for a TRES, as is the next.
  std::string id;
};

const TableFields<SacctmgrLine>& sacctmgr_fields();

}  // namespace ramify::cmd::slurm
