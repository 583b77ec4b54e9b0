#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ramify::sched {

inline constexpr std::size_t max_constraint_length = 8192;
inline constexpr std::size_t max_constraint_depth = 32;
inline constexpr std::size_t max_counts = 64;
inline constexpr std::size_t max_alternatives = 1024;  // The product of all matching ORs.

// Something that is true or false of one node: a feature, or parts that are joined left to right.
struct Term {
  std::string text;  // As it was written.
  std::vector<Term> parts;
  bool after_or = false;  // How it is joined to the parts before it.
};

struct Count {
  Term term;
  std::uint32_t nodes;
};

// All of these must hold.
struct Constraint {
  std::vector<Term> every;  // Of every node.

  // [a|b]: one of the terms holds of every node.
  std::vector<std::vector<Term>> choices;

  // a*2: of so many nodes. If there are several, a node counts for one of them only, and every node
  // must match some.
  std::vector<Count> counts;
};

// An error shows the text with a caret under the fault and, where it can, what was meant.
Result<Constraint> parse_constraint(std::string_view text);

// The constraint's conditions, each as text that can stand alone or be joined to others by '&'.
std::vector<std::string> format_conditions(const Constraint& constraint);

}  // namespace ramify::sched
