#include "pmi/process_mapping.h"

#include <fmt/format.h>

namespace ramify::pmi {
namespace {

constexpr std::size_t max_mapping_size = 673;  // MPICH 4.0 frees memory twice above this.

}  // namespace

std::optional<std::string> process_mapping(const Layout& layout) {
  std::string mapping = "(vector";
  for (const Layout::Round& round : layout.rounds()) {
    // The format lets a short list stand for its repetitions, but Intel MPI does not.
    for (std::uint32_t pass = 0; pass < round.repeats; ++pass) {
      for (const Layout::Run& run : round.runs) {
        mapping += fmt::format(",({},{},{})", run.hosts.first, run.hosts.size(), run.width);
        if (mapping.size() + 1 > max_mapping_size) return std::nullopt;
      }
    }
  }
  return mapping + ')';
}

}  // namespace ramify::pmi
