#pragma once

#include <string>
#include <vector>

// The launcher's side of the MPI Forum's MPIR Process Acquisition Interface: variables that a
// debugger reads from our memory, and a function on which it sets a breakpoint.
namespace ramify::step::mpir {

struct Entry {
  std::string host;
  std::string executable;
  int pid;
};

bool is_being_debugged();

// The entries are in rank order, and replace any earlier table.
void publish(std::vector<Entry> entries);

// Under a debugger, these return when it lets us go on.
void announce_spawn();
void announce_abort(std::string reason);

}  // namespace ramify::step::mpir
