#pragma once

#include "base/text.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::slurm {

// Parses task or group numbers such as "0,2-3", in the order in which they are written.
Result<std::vector<Range>> parse_ranges(std::string_view text, std::uint32_t limit);

// The configuration file of srun --multi-prog, which gives each task its program.
class MultiProg {
 public:
  static Result<MultiProg> parse(std::string_view text, std::string name);

  // Returns one more than the highest task that the file names, or 0 if it names only '*'.
  std::uint32_t task_count() const;
  // Each program is a copy of `typed` with a command from the file, followed by the typed
  // arguments.
  Result<std::vector<spec::Program>> programs(std::uint32_t tasks,
                                              const spec::Program& typed) const;

 private:
  struct Line {
    std::size_t number;
    std::vector<Range> tasks;  // Empty for '*', which takes the remaining tasks.
    std::string command;
  };

  std::string name_;
  std::vector<Line> lines_;
};

}  // namespace ramify::cmd::slurm
