#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

// The parser of Slurm's --constraint expressions.
namespace ramify::sched {

inline constexpr std::size_t max_constraint_length = 8192;
inline constexpr std::size_t max_constraint_depth = 32;
inline constexpr std::size_t max_counts = 64;
inline constexpr std::size_t max_alternatives = 1024;  // The product of all matching ORs.

// A condition on one node: a feature, or parts that are combined from left to right.
struct Term {
  std::string text;  // As it was written.
  std::vector<Term> parts;
  bool after_or = false;  // It is joined to the parts before it by '|', not '&'.
};

struct Count {
  Term term;
  std::uint32_t nodes;
};

// A parsed constraint. All of its conditions must hold.
struct Constraint {
  std::vector<Term> every;  // Each holds on every node.

  // [a|b]: Slurm's matching OR. One of the terms holds on every node.
  std::vector<std::vector<Term>> choices;

  // a*2: the term holds on that many nodes. With several counts, each node counts toward only
  // one, and must match at least one.
  std::vector<Count> counts;
};

// An error shows the text with a caret under the fault and, where it can, a correction.
Result<Constraint> parse_constraint(std::string_view text);

// The constraint's conditions, each as text that can stand alone or be joined to others by '&'.
std::vector<std::string> format_conditions(const Constraint& constraint);

}  // namespace ramify::sched
