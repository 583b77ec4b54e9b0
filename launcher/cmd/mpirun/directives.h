#pragma once

#include <map>
#include <string>
#include <string_view>

#include "launcher/cmd/mpirun/option_table.h"

// The lists of directives that Open MPI 5's --output, --display and --runtime-options take, such as
// "tag,dir=logs:nocopy". It does no I/O.
namespace ramify::cmd::mpirun {

// The value of each directive, by its full name. It is empty for one that has none.
using Directives = std::map<std::string_view, std::string>;

// Reads every occurrence of the option, and a later directive overrides an earlier one. `names` are
// separated by spaces. A directive may be in any case, and be shortened while it stays unique.
Directives read_directives(MpirunOptions& options, MpirunOption option, std::string_view names);

// Adds the older options that the directives of --display and --runtime-options stand for, so that
// other code reads only those.
void expand_directives(MpirunOptions& options);

}  // namespace ramify::cmd::mpirun
