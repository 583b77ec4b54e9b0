#pragma once

#include <span>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "launcher/spec/job_spec.h"

namespace ramify::cmd::slurm {

// A file that all the ranks of a step share as a standard stream. The launcher opens it, so that no
// host truncates it after another has begun to write.
struct SharedFile {
  int stream;          // STDIN_FILENO, STDOUT_FILENO or STDERR_FILENO.
  std::string option;  // As the user spelt it, for messages.
  std::string path;
  OpenMode mode = OpenMode::truncate;
};

// Points standard input and `style` at the files. They stay open until the process exits.
Status open_shared_files(std::span<const SharedFile> files, spec::OutputStyle& style);

}  // namespace ramify::cmd::slurm
