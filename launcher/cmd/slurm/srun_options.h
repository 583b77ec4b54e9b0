#pragma once

#include <termios.h>

#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/resources/launch.h"
#include "launcher/spec/file_pattern.h"

// Each of these reads some of srun's options. Faults go to the Choices.
namespace ramify::cmd::slurm {

struct Distribution {
  enum class Kind { block, cyclic, plane, arbitrary };

  Kind kind = Kind::block;
  std::uint32_t plane_size = 1;
  proto::Binding::Order within_node = proto::Binding::BY_UNIT;

  static Result<Distribution> parse(std::string_view text);
  // `order` is the list of -w, for an arbitrary one.
  std::vector<Layout::Block> visits(std::span<const spec::Node> hosts, std::uint32_t cpus_per_task,
                                    Words order) const;
};

proto::Binding read_cpu_binding(JobOptions& options, const sched::Request& request,
                                const Distribution& distribution);
// `tasks` and `gpus` are those of a node.
void read_gpu_binding(JobOptions& options, std::uint32_t tasks, std::uint32_t gpus,
                      proto::Binding& binding);

// Where the three streams lead. The request refers to the files that this keeps open.
class Streams {
 public:
  // `fields` are those that all tasks share.
  Streams(JobOptions& options, const spec::PatternFields& fields, std::uint32_t tasks,
          spec::StepSpec& request, proto::WrapperOptions& service);
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams();

 private:
  void route_input(spec::StepSpec& request, proto::WrapperOptions& service);
  int route(JobOption option, int fd, proto::WrapperOptions::Stream& stream);
  void take_terminal(spec::StepSpec& request, proto::WrapperOptions& service);
  std::string pattern_of(JobOption option) const;

  JobOptions& options_;
  const spec::PatternFields& fields_;
  std::uint32_t tasks_;
  std::optional<spec::Label> label_;
  std::vector<Fd> files_;
  std::optional<termios> terminal_;  // As it was.
};

}  // namespace ramify::cmd::slurm
