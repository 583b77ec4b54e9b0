#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "launcher/controller/job_manager.h"
#include "launcher/controller/job_scan.h"

namespace ramify::controller {

// Makes one page of a listing that may be of any length. A page takes some tens of milliseconds and
// a few megabytes at most, and the controller keeps nothing between two pages.
class JobPage {
 public:
  JobPage(const JobManager& manager, Database& database, const JobFinder& finder,
          const RpcRequest& rpc);

  Result<RpcResponse> listing(const JobSelection& selection);  // For Slurm's commands.
  Result<RpcResponse> report(const JobSelection& selection);   // For 'ramify jobs'.
  Result<RpcResponse> log(std::string_view name);

 private:
  struct Steps {
    Range numbers;  // Those that this page covers.
    std::vector<JobStep> ended;
  };

  JobScan scan(const JobSelection& selection, std::vector<Range> ranges) const;
  std::optional<proto::Job> next_job(JobScan& jobs, std::uint32_t max_tasks);
  void add_runs(const proto::Job& job, const JobSelection& selection, proto::Cursor place);
  bool add_run(const proto::Job& run, const JobSelection& selection, proto::Cursor& place);
  void add_steps(proto::Listing::Entry& entry) const;
  Result<RpcResponse> finish(RpcResponse response) const;

  const JobManager& manager_;
  Database& database_;
  const JobFinder& finder_;
  bool is_paged_;
  proto::Cursor from_;
  Budget budget_;
  std::optional<proto::Cursor> next_page_;
  Jobs runs_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Steps> steps_;  // By job and run.
};

}  // namespace ramify::controller
