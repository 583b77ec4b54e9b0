#pragma once

#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"

namespace ramify::agent::wrapper {

// Copies a pipe or a terminal to some files, on a thread of its own.
class StreamCopier {
 public:
  struct Sink {
    int fd;
    std::string label;  // For each line.
  };

  StreamCopier(Fd source, std::vector<Sink> sinks);
  ~StreamCopier() { finish(); }

  // Copies what has been written, and waits for no more. Returns the first errno, or 0.
  int finish();

 private:
  void copy();
  void write_to_sinks(std::string_view block);

  Fd source_;
  std::vector<Sink> sinks_;
  Pipe stop_ = make_pipe();
  bool is_mid_line_ = false;
  int error_ = 0;
  std::thread thread_;
};

}  // namespace ramify::agent::wrapper
