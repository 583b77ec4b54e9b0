#pragma once

#include <filesystem>

#include "launcher/cmd/doctor/process_pool.h"

namespace ramify::cmd::doctor {

// The MPI test program, mpi-tests/hello.c. It is built with the user's compiler, in a temporary
// directory that is removed with this object.
class Hello {
 public:
  Hello() = default;
  Hello(const Hello&) = delete;
  ~Hello();

  Status build(Command compiler, const spec::InvocationContext& caller, ProcessPool& pool);
  std::string path() const { return directory_ / "hello"; }
  // Leaves the directory in place, for a command in the report that runs the program.
  void keep() { is_kept_ = true; }

 private:
  std::filesystem::path directory_;
  bool is_kept_ = false;
};

}  // namespace ramify::cmd::doctor
