#pragma once

#include <span>
#include <string>

#include "launcher/controller/job_manager.h"

namespace ramify::controller {

// Answers queries, in JSON for Ramify's own commands and as listings for Slurm's.
class Reports {
 public:
  // `save_error` is the database's latest error, if it cannot be written at present.
  Reports(const JobManager& manager, const std::string& save_error);

  std::string jobs(std::span<const proto::Job> records, bool folds) const;
  std::string nodes() const;
  std::string reservations() const;
  std::string plan() const;
  std::string explanation(const proto::Job& record) const;
  static std::string event_log(std::span<const proto::Job> records,
                               const std::function<std::vector<LogEntry>(JobId)>& events_of);

  proto::Listing list_jobs(std::span<const proto::Job> records) const;
  proto::Listing list_nodes() const;

  // "job 42 waits for ...".
  std::string reason(const proto::Job& record) const;

 private:
  class Builder;

  const JobManager& manager_;
  std::string pause_;  // Why no job starts at present, or empty.
};

}  // namespace ramify::controller
