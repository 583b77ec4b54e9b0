#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "launcher/client/job_usage.h"

// The sums and the advice of 'ramify usage'. It does no I/O.
namespace ramify::cmd::native {

class UsageSummary {
 public:
  enum class Grouping : std::uint8_t { name, partition, account };

  // What some runs had and used within the period. Times are in seconds, and sizes in bytes.
  struct Sums {
    std::uint64_t jobs = 0;
    std::uint64_t runs = 0;
    double cpu_time_given = 0;
    double gpu_time_given = 0;
    std::uint64_t memory_given = 0;  // The most that one run had.
    // These three leave out the runs of which nothing was measured.
    double cpu_time_measured = 0;  // The part of cpu_time_given that was.
    double cpu_time_used = 0;
    std::optional<std::uint64_t> peak_memory;
    std::uint32_t last_job = 0;
  };

  // Jobs of one name and size, all of which had far more of something than they used.
  struct Excess {
    enum class Resource : std::uint8_t { cpus, memory, time };

    std::string job;  // The latest of them.
    std::string name;
    std::uint64_t runs;
    Resource resource;
    double given;  // CPUs, bytes on a node, or seconds.
    double used;   // By the run that used the most.
    std::uint64_t enough;
    double weight;  // The CPU time that the runs had, times the share of the resource left unused.
  };

  UsageSummary(Grouping grouping, sched::Time since, sched::Time until, sched::Time now)
      : grouping_(grouping), since_(since), until_(until), now_(now) {}

  // The runs must come in the order of their ids.
  void add(const proto::Listing::Entry& entry);

  const std::map<std::string, Sums>& groups() const { return groups_; }
  const Sums& total() const { return total_; }
  std::vector<Excess> excesses() const;  // The weightiest is first.

 private:
  // A job's name, its CPUs, its memory on a node, and its time limit in seconds.
  using Size = std::tuple<std::string, std::uint64_t, std::uint64_t, std::uint64_t>;
  // The most that any run of one size has used.
  struct Demand {
    std::string last_job;
    std::uint64_t runs = 0;
    bool has_completed = false;
    double cpu_time_given = 0;
    double busy_cpus = 0;
    double memory = 0;
    double time = 0;
  };

  void add_demand(const proto::Job& job, const client::RunUsage& usage);

  Grouping grouping_;
  sched::Time since_;
  sched::Time until_;
  sched::Time now_;
  std::map<std::string, Sums> groups_;
  Sums total_;
  std::map<Size, Demand> demands_;
};

// `heading` names what the jobs are grouped by.
std::string draw_usage(const UsageSummary& summary, const std::string& heading);
std::string usage_json(const UsageSummary& summary, const std::string& heading, sched::Time since,
                       sched::Time until);

}  // namespace ramify::cmd::native
