#pragma once

#include <array>

#include "launcher/cmd/parsed_options.h"

// The option tables of sacct and sstat.
namespace ramify::cmd::slurm {

using enum Support;

inline constexpr auto sacct_options = std::to_array<Option>({
    {"help usage", "", works, "List the options"},
    {"V version", "", works, "Print the version"},
    {"v verbose", "", ignored, "There are no further messages"},
    {"M clusters", "NAMES", ignored, "There is one cluster"},
    {"j jobs job", "LIST", works, "Only these jobs or steps"},
    {"name", "LIST", works, "Only jobs of these names"},
    {"r partition", "LIST", works, "Only jobs in these partitions"},
    {"s state", "LIST", works, "Only jobs in these states"},
    {"u user uid", "LIST", works, "Only these users' jobs"},
    {"S starttime", "WHEN", works, "Only jobs that had not ended by then"},
    {"E endtime", "WHEN", works, "Only jobs that were submitted by then"},
    {"o format fields", "LIST", works, "Columns such as JobID,JobName%30", "SACCT_FORMAT"},
    {"b brief", "", works, "JobID, State and ExitCode"},
    {"X allocations", "", works, "Leave out the steps"},
    {"n noheader", "", works, "Leave out the heading"},
    {"P parsable2", "", works, "Put '|' between the columns"},
    {"p parsable", "", works, "Put '|' after each column"},
    {"delimiter", "TEXT", works, "In place of '|'"},
    {"a allusers allsteps", "", ignored, "A cluster has one user"},
    {"D duplicates", "", ignored, "No id is used twice"},
    {"units", "UNIT", ignored, "Sizes keep their own units"},
    {"l long", "", refused, "Name the columns with --format"},
    {"json yaml", "", refused, "Use 'ramify jobs --all --json'"},
});

inline constexpr OptionTable sacct_table{"sacct", "", {sacct_options}, "squeue", "SACCT"};

}  // namespace ramify::cmd::slurm
