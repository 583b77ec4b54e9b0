#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/cmd/mpirun/mapping.h"
#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/slurm/shared_files.h"
#include "launcher/spec/invocation_context.h"
#include "launcher/spec/job_spec.h"

// Parses mpirun's command line, and turns it into a JobSpec.
namespace ramify::cmd::mpirun {

using slurm::SharedFile;
using spec::InvocationContext;
using spec::JobSpec;

// One program with its own options: the part of the line between two colons.
struct Segment {
  MpirunOptions options;
  Strings command;
};

struct MpirunLine {
  MpirunOptions all;    // The options of every segment. Some of them concern the whole step.
  MpirunOptions first;  // The options before the first program.
  std::vector<Segment> segments;
  bool is_first_shared = false;  // `first` belongs to no program, as before --app or -configfile.
  std::optional<Dialect> certain_dialect;  // If the command's name leaves no doubt.
  std::optional<Dialect> first_on_path;    // Of the MPI that the caller has loaded.
};

// Also reads the files of --app and -configfile, which continue the line, and adds the options that
// the caller's settings stand for. `by_name` is the dialect of the command's name, and `table` has
// that name for messages.
MpirunLine read_mpirun_line(Words arguments, Words environment, Dialect by_name = Dialect::open_mpi,
                            const OptionTable& table = mpirun_table, bool is_name_certain = false);

// Fills in all of the spec but the distribution, which depends on the hosts. It does no I/O: it
// adds the files to be opened to `files`, and records errors in `line.all`.
JobSpec resolve_mpirun(MpirunLine& line, const Mapping& mapping, const InvocationContext& caller,
                       std::vector<SharedFile>& files);
// Adds what depends on the number of ranks, and on their hosts.
void resolve_after_placement(MpirunLine& line, const Layout& layout, JobSpec& spec);

}  // namespace ramify::cmd::mpirun
