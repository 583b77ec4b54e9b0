#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <tuple>

#include "launcher/controller/records.h"
#include "launcher/controller/sql_connection.h"

// The tables by which ended jobs are searched. They follow from the records.
//
// `history` has a narrow row for each run that has ended, with the columns that queries filter on.
// It is searched in the order of the ids, a block of them at a time, so the work of one request is
// bounded whatever its filter. `blocks`, `block_values` and `block_sizes` say which times, texts
// and sizes occur in each block, so a search for something rare or recent skips nearly all of them.
//
// `submissions` has the time of the latest end of each job or whole array, for pruning.
namespace ramify::controller {

inline constexpr std::uint32_t ids_per_block = 1024;
inline constexpr std::size_t attribute_count = 8;  // The columns that hold a list of texts.

// Keeps the tables in step with the records. It must be flushed within the same transaction.
class HistoryWriter {
 public:
  explicit HistoryWriter(SqlConnection& sql) : sql_(sql) {}

  void add_job(const proto::Job& job);
  void add_earlier_run(const proto::Job& run);
  // The jobs have not ended after all, or are about to be added anew. Their earlier runs stay.
  void remove_jobs(Range ids);
  void remove_earlier_run(const proto::Job& run);
  // Removes all that the tables hold of these jobs.
  void forget(const RangeSet<JobId>& jobs);
  void flush();

 private:
  using Attributes = std::array<std::string, attribute_count>;
  // The columns has_components, nodes, cpus, time_limit and features.
  using Size = std::tuple<bool, std::int64_t, std::int64_t, std::int64_t, std::string>;
  // What has been added to one block, and is not yet written.
  struct Summary {
    std::uint32_t block = 0;
    std::int64_t first_submitted = 0;
    std::int64_t last_ended = 0;
    std::array<TextSet, attribute_count> values;
    std::set<Size> sizes;
  };

  void add_row(const proto::Job& job, std::int64_t run);
  void summarize(std::uint32_t id, std::int64_t submitted, std::int64_t ended,
                 const Attributes& texts, const Size& size);
  void summarize_anew(std::uint32_t block);

  SqlConnection& sql_;
  std::optional<Summary> summary_;
};

// Finds the jobs of which some ended run meets a filter.
class HistorySearch {
 public:
  struct Found {
    RangeSet<JobId> jobs;
    std::uint32_t end = 0;  // The ids before this have been searched.
    std::size_t work = 0;   // Roughly how many rows were read.
  };

  HistorySearch(SqlConnection& sql, proto::HistoryFilter filter);

  // Searches only the first block among `ids` that has runs within the filter's times.
  Found search(Range ids);
  // Whether a job that is in the queue has the texts that the filter asks for, its state aside.
  bool may_match(const proto::Job& job) const;

 private:
  Found search_block(Range ids);
  bool has_wanted_values(std::uint32_t block, std::size_t& work);

  SqlConnection& sql_;
  proto::HistoryFilter filter_;
  std::array<TextSet, attribute_count> wanted_;  // An empty set wants any text.
  std::string query_;
  std::string size_query_;
};

// The id of the row of `jobs` that holds this id, or of the last row before it.
std::uint32_t row_at_or_before(SqlConnection& sql, std::uint32_t id);
RangeSet<JobId> stored_failures(SqlConnection& sql, Range ids);
// Adds the accounts and the service levels of all ended runs.
void add_stored_accounts(SqlConnection& sql, TextSet& accounts, TextSet& qos);

// The value of `run` in the row of a job's last run, which the table `jobs` holds.
inline constexpr std::int64_t last_run = -1;

}  // namespace ramify::controller
