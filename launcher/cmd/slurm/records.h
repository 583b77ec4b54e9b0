#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "launcher/cmd/slurm/job_row.h"
#include "launcher/cmd/slurm/node_group.h"

// The records that 'scontrol show' prints, with Slurm's keys in Slurm's lines.
namespace ramify::cmd::slurm {

// Lines of KEY=VALUE.
class Record {
 public:
  template <class... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    lines_.push_back(fmt::format(format, std::forward<Values>(values)...));
  }
  // Slurm leaves out these lines where they have no value.
  void add_if_set(std::string_view key, std::string_view value) {
    if (!value.empty()) add("{}={}", key, value);
  }

  std::string text(bool is_one_line) const;

 private:
  std::vector<std::string> lines_;
};

Record job_record(const JobRow& row, bool with_details);
Record step_record(const JobRow& row);
Record node_record(const ListedNode& node, const std::vector<std::string>& partitions,
                   bool with_details);
Record partition_record(const NodeGroup& whole_partition);
Record reservation_record(const proto::Listing& listing, const proto::Reservation& reservation,
                          sched::Time now);

inline constexpr std::string_view no_reservations = "No reservations in the system\n";
// The output of 'sinfo --reservation'.
std::string reservation_table(const proto::Listing& listing, bool has_heading, sched::Time now);

}  // namespace ramify::cmd::slurm
