#pragma once

// What a new process does before exec. Only SpawnBatch uses this.

#include <array>
#include <csignal>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/loader_variables.h"
#include "base/os/spawn.h"

namespace ramify::os {

// This process's signal dispositions and limits. A child sets only those that must differ.
struct InheritedAttributes {
  InheritedAttributes();

  std::array<sighandler_t, NSIG> dispositions{};
  std::array<rlimit, RLIM_NLIMITS> limits{};
};

// The files that a request's program may be, in the order in which execvp tries them.
struct ProgramSearch {
  explicit ProgramSearch(const SpawnRequest& request);
  bool serves(const SpawnRequest& request) const;

  std::string program;
  std::string search_path;
  std::string directory;
  std::vector<std::string> paths;
  std::size_t missing = 0;  // A child has found that so many of the first paths do not exist.
};

// The child may share its parent's memory until exec, so run() does not allocate.
class ChildSetup {
 public:
  // The child writes a SpawnFailure to the descriptor `report`, or else its exec closes that.
  ChildSetup(const SpawnRequest& request, const InheritedAttributes& inherited,
             ProgramSearch& search, int report);

  // Kept out of line, so that the child's stack frames lie beyond the caller's.
  [[noreturn, gnu::noinline]] void run(bool is_in_cgroup) noexcept;
  // In the parent, this is true only if the child has shared its memory.
  bool has_run() const { return has_run_; }

 private:
  void stop_at_exec() const;
  void arrange_descriptors();
  int copy_upwards(int fd) const;
  void set_signals() const;
  [[noreturn]] void execute();
  void exec(const char* path, const char* const* arguments) const;
  std::optional<std::string_view> read_start(const std::string& path);
  [[noreturn]] void report_and_exit(SpawnFailure::Stage stage, int error) const;

  const SpawnRequest& request_;
  const InheritedAttributes& inherited_;
  ProgramSearch& search_;
  ProcessAttributes changed_limits_;
  std::vector<const char*> arguments_;  // The first is used only if a shell must run the file.
  std::optional<HiddenLoaderVariables> hidden_;
  std::array<char, 128> file_start_{};
  int report_;
  bool has_run_ = false;
};

}  // namespace ramify::os
