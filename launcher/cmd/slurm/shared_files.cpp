#include "launcher/cmd/slurm/shared_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/text.h"

namespace ramify::cmd::slurm {

Status open_shared_files(std::span<const SharedFile> files, spec::OutputStyle& style) {
  for (const auto& [stream, option, path, mode] : files) {
    const bool is_input = stream == STDIN_FILENO;
    std::error_code reported_below;
    if (!is_input)
      std::filesystem::create_directories(std::filesystem::path(path).parent_path(),
                                          reported_below);
    Fd file = is_input ? Fd(open(path.c_str(), O_RDONLY | O_CLOEXEC)) : open_output(path, mode);
    if (!file)
      return fail("{}: cannot {} {}: {}", option, is_input ? "read" : "write", quote(path),
                  errno_text());
    if (is_input) {
      dup2(file.get(), STDIN_FILENO);
    } else {
      (stream == STDOUT_FILENO ? style.output_fd : style.errors_fd) = file.release();
    }
  }
  return {};
}

}  // namespace ramify::cmd::slurm
