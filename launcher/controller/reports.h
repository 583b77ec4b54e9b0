#pragma once

#include <span>
#include <string>

#include "launcher/controller/job_manager.h"

// The answers to queries, as JSON. The commands print them as they are, or draw tables from them.
namespace ramify::controller {

class Reports {
 public:
  // `pause` is why no job starts at present, if none does.
  Reports(const JobManager& manager, std::string pause);

  std::string jobs(std::span<const proto::Job> records, bool folds) const;
  std::string nodes() const;
  std::string reservations() const;
  std::string plan() const;
  std::string explanation(const proto::Job& record) const;
  static std::string event_log(
      std::span<const proto::Job> records,
      const std::function<std::vector<client::LogEntry>(JobId)>& events_of);

  proto::Listing list_jobs(std::span<const proto::Job> records) const;
  proto::Listing list_nodes() const;

  // "job 42 waits for ...".
  std::string reason(const proto::Job& record) const;

 private:
  class Builder;

  const JobManager& manager_;
  std::string pause_;
};

}  // namespace ramify::controller
