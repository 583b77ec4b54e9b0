#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/job_state.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd::slurm {

// The options by which squeue and scancel choose among jobs, such as --name and --states.
class JobFilter {
 public:
  // As in Slurm, squeue ignores the case of names and accounts, and scancel does not.
  enum class Case : std::uint8_t { ignored, exact };

  // An option that cannot be read becomes an error of `options`.
  JobFilter(QueryOptions& options, Case names_case);

  bool is_empty() const { return conditions_.empty(); }
  bool matches(const proto::Job& job) const;
  // Whether --states names a state that only a job which has ended can have.
  bool wants_ended_jobs() const { return wants_ended_jobs_; }

 private:
  using Condition = std::function<bool(const proto::Job&)>;
  using TextOf = std::string (*)(const proto::Job&);

  void add_list(const QueryOptions& options, QueryOption option, Case its_case, TextOf text_of);
  void add_owner(const QueryOptions& options);
  void add_states(QueryOptions& options);

  std::vector<Condition> conditions_;
  bool wants_ended_jobs_ = false;
};

}  // namespace ramify::cmd::slurm
