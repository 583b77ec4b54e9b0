#pragma once

#include "launcher/client/messages.pb.h"
#include "launcher/cmd/slurm/job_option_tables.h"

// Heterogeneous jobs: those of several components, each with nodes of its own.
namespace ramify::cmd::slurm {

// The options of sbatch or salloc, by component. There is always a first, which also has the
// options for the whole job.
class HetJobOptions {
 public:
  explicit HetJobOptions(const OptionTable& table)
      : table_(&table), components_(1, JobOptions(table)) {}

  JobOptions& first() { return components_.front(); }
  std::span<JobOptions> components() { return components_; }
  // Makes it if need be.
  JobOptions& component(std::size_t offset);

  // Adds the variables to each component, and then the options that stand between colons. Returns
  // the operands.
  Words add_line(std::span<const std::string> environment, Words arguments);
  // As Choices::settle.
  std::optional<int> exit_early() const;

 private:
  void share_options();

  const OptionTable* table_;
  std::vector<JobOptions> components_;
};

// One request for them all.
proto::ResourceRequest join_components(std::vector<proto::ResourceRequest> components);

// "0,2-3".
Result<std::vector<std::uint32_t>> parse_groups(std::string_view text);
bool is_in_het_job(std::span<const std::string> environment);
// With that component's variables in the place of the first's, but for the job's id.
std::vector<std::string> environment_of_group(std::vector<std::string> environment,
                                              std::uint32_t group);

}  // namespace ramify::cmd::slurm
