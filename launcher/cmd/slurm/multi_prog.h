#pragma once

#include "base/text.h"
#include "launcher/spec/step_spec.h"

namespace ramify::cmd::slurm {

// The file of srun --multi-prog.
class MultiProg {
 public:
  static Result<MultiProg> parse(std::string_view text, std::string name);

  // One past the highest task that it names. 0 if it names only '*'.
  std::uint32_t task_count() const;
  // `more` follows every command.
  Result<std::vector<spec::ProgramRequest>> programs(std::uint32_t tasks, Words more) const;

 private:
  struct Line {
    std::size_t number;
    std::vector<Range> tasks;  // Empty for all the rest.
    std::string command;
  };

  std::string name_;
  std::vector<Line> lines_;
};

}  // namespace ramify::cmd::slurm
