#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/accounting_query.h"
#include "launcher/cmd/slurm/sacct_fields.h"

namespace ramify::cmd::slurm {

// Prints sacct's jobs as they arrive, as a table, as JSON or as their scripts. Each function
// returns the exit status, which is not 0 once the output cannot be written.
class SacctPrinter {
 public:
  SacctPrinter(const AccountingQuery& query, const AccountingFilter& filter,
               TableFields<SacctLine> columns, std::optional<char> memory_unit);

  // A record of several tasks that is not folded is printed for each of them.
  int add(std::vector<AccountedJob> jobs);
  int finish();

 private:
  void append(AccountedJob& job);
  void append_script(const AccountedJob& job);
  void append_json(AccountedJob& job);
  void append_lines(const AccountedJob& job);
  int flush();

  const AccountingQuery& query_;
  const AccountingFilter& filter_;
  TableFields<SacctLine> columns_;
  std::optional<char> memory_unit_;
  TableStyle style_ = read_table_style(query_.options);
  bool shows_scripts_ = query_.options.has("batch-script");
  bool is_json_ = query_.options.has("json") && !shows_scripts_;
  bool shows_steps_ = !query_.options.has("allocations");
  bool expands_patterns_ = query_.options.has("expand-patterns");
  bool shows_bytes_ = query_.options.has("noconvert") && !query_.options.has("units");
  bool has_jobs_ = false;
  std::string text_;  // It is not yet written.
  std::string closing_;
};

}  // namespace ramify::cmd::slurm
