#pragma once

#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/mpirun/rank_map.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/messages.pb.h"

namespace ramify::cmd::mpirun {

// A program with its own options.
struct Segment {
  MpirunOptions options;
  std::vector<std::string> command;
};

struct MpirunLine {
  MpirunOptions all;    // Every segment's options, for those that concern the whole step.
  MpirunOptions first;  // Those before the first program.
  std::vector<Segment> segments;
  bool has_file = false;  // Of programs.
};

// With the lines of any --app or -configfile in place.
MpirunLine read_mpirun_line(Words arguments, const spec::InvocationContext& caller);

// What a line says of placing and pinning, in either dialect.
struct Mapping {
  enum class Unit { node, socket, numa, l3, core, thread };

  MapPolicy policy;
  bool is_sequential = false;
  bool forbids_oversubscribe = false;
  bool counts_threads = false;
  std::uint32_t ranks_per_unit = 0;
  Unit unit = Unit::node;
  std::uint32_t cores_per_rank = 0;
  proto::Binding binding;
};
Mapping read_mapping(MpirunOptions& options);

// Fills in the host and the cores of each rank.
Status read_rankfile(const std::string& path, std::vector<std::string>& hosts,
                     proto::Binding& binding);

// The variables, streams and limits. The programs have no ranks yet.
spec::StepSpec read_step(MpirunLine& line, spec::InvocationContext& caller);

}  // namespace ramify::cmd::mpirun
