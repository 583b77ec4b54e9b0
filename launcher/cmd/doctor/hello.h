#pragma once

#include <filesystem>

#include "launcher/cmd/doctor/process_pool.h"

namespace ramify::cmd::doctor {

// mpi-tests/hello.c, built with the user's compiler in a folder that goes with this object.
class Hello {
 public:
  Hello() = default;
  Hello(const Hello&) = delete;
  ~Hello();

  // An error continues "since ".
  Status build(Command compiler, const spec::InvocationContext& caller, ProcessPool& pool);
  std::string path() const { return directory_ / "hello"; }
  // For a command in the report that needs it.
  void keep() { is_kept_ = true; }

 private:
  std::filesystem::path directory_;
  bool is_kept_ = false;
};

}  // namespace ramify::cmd::doctor
