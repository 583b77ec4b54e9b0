#pragma once

#include <array>

#include "launcher/cmd/parsed_options.h"

// The option tables of sacct, sstat, sacctmgr, sshare and seff.
namespace ramify::cmd::slurm {

using enum Support;

// These apply to every command that prints a table.
inline constexpr auto accounting_options = std::to_array<Option>({
    {"n noheader", "", works, "Leave out the heading"},
    {"P parsable2", "", works, "Put '|' between the columns"},
    {"p parsable", "", works, "Put '|' after each column"},
    {"delimiter", "TEXT", works, "In place of '|'"},
    {"h help usage", "", works, "List the options"},
    {"V version", "", works, "Print the version"},
    {"v verbose", "", ignored, "There are no further messages"},
});

inline constexpr auto field_options = std::to_array<Option>({
    {"o format fields", "LIST", works, "Columns, each a field with or without %WIDTH",
     "SACCT_FORMAT"},
    {"e helpformat help-fields", "", works, "List the fields"},
});

inline constexpr auto sacct_options = std::to_array<Option>({
    {"j jobs job", "LIST", works, "Only these jobs or steps, such as 17, 17_3, 17+1 or 17.batch"},
    {"name", "LIST", works, "Only jobs of these names"},
    {"r partition", "LIST", works, "Only jobs in these partitions"},
    {"s state", "LIST", works, "Only jobs that were in these states within the time window"},
    {"u user uid", "LIST", works, "Only these users' jobs"},
    {"g group gid", "LIST", works, "Only these groups' jobs"},
    {"A accounts", "LIST", works, "Only jobs with these accounts"},
    {"q qos", "LIST", works, "Only jobs with these service levels"},
    {"W wckeys", "LIST", works, "Only jobs with these workload keys"},
    {"C constraints", "LIST", works, "Only jobs that asked for all of these features"},
    {"R reason", "LIST", works, "Only jobs that wait for these reasons"},
    {"N nodelist", "HOSTS", works, "Only jobs that ran on any of these nodes"},
    {"i nnodes", "MIN[-MAX]", works, "Only jobs that ran on this many nodes"},
    {"I ncpus", "MIN[-MAX]", works, "Only jobs that ran on this many CPUs"},
    {"k timelimit-min", "TIME", works, "Only jobs with this time limit, or from this one to -K"},
    {"K timelimit-max", "TIME", works, "With -k, the longest time limit"},
    {"S starttime", "WHEN", works, "The start of the time window"},
    {"E endtime", "WHEN", works, "The end of the time window"},
    {"T truncate", "", works, "Show only the part of each run that is within the time window"},
    {"whole-hetjob", "[=yes|no]", works,
     "Show all components of a heterogeneous job, or only those that --jobs names"},
    {"X allocations", "", works, "Leave out the steps"},
    {"D duplicates", "", works, "Show every run of a requeued job, and not only the latest"},
    {"array", "", works, "A line for each task of an array, even if it has not started"},
    {"b brief", "", works, "Add JobID, State and ExitCode to the columns"},
    {"l long", "", works, "Add Slurm's long list of fields to the columns"},
    {"units", "K|M|G|T|P", works, "Show memory in this unit"},
    {"noconvert", "", works, "Show the memory that was given in M, and what was used in bytes"},
    {"expand-patterns", "", works, "Replace %j and its like in StdIn, StdOut and StdErr"},
    {"json", "[=PARSER]", works, "Print the jobs as JSON"},
    {"B batch-script", "", works,
     "Print each job's script. It is kept for up to a week after the end"},
    {"helpstate", "", works, "List the states"},
    {"a allusers", "", ignored, "A cluster has one user"},
    {"use-local-uid", "", ignored, "The uid is always this host's"},
    {"M clusters cluster", "NAMES", ignored, "There is one cluster"},
    {"L allclusters", "", ignored, "There is one cluster"},
    {"federation", "", ignored, "There is one cluster"},
    {"local", "", ignored, "There is one cluster"},
    {"yaml", "[=PARSER]", refused, "Use --json. A reader of YAML also reads JSON"},
    {"helpreason", "", refused, "'man ramify-squeue' lists the reasons"},
    {"env-vars", "", refused, "A job's variables are not given out. Run 'env' in its script"},
    {"x associations", "LIST", refused, "Associations have no ids. Use --accounts"},
    {"F flags", "LIST", refused, "How a job came to start is not recorded. See 'ramify log'"},
    {"c completion", "", refused, "There is no log of completions. Leave this option out"},
    {"f file", "FILE", refused, "Records come from the cluster alone. Leave this option out"},
});

inline constexpr auto sstat_options = std::to_array<Option>({
    {"j jobs job", "LIST", works, "These jobs or steps, such as 17, 17.0 or 17.batch"},
    {"a allsteps", "", works, "Every step that runs, and not only the first"},
    {"noconvert", "", works, "Give memory in bytes"},
    {"i pidformat", "", refused, "Use 'ramify ps', which lists the processes of a step"},
});

inline constexpr auto sacctmgr_options = std::to_array<Option>({
    {"s associations", "", works, "As WithAssoc"},
    {"r readonly", "", works, "Refuse to add anything"},
    {"Q quiet", "", works, "Print nothing after adding"},
    {"i immediate", "", ignored, "Nothing is asked"},
    {"json yaml", "[=PARSER]", refused, "Use --parsable2"},
});

inline constexpr auto sshare_options = std::to_array<Option>({
    {"A accounts", "LIST", works, "Only these accounts"},
    {"u users", "LIST", works, "Only these users"},
    {"U Users", "", works, "Only the lines of users"},
    {"l long", "", works, "More columns"},
    {"m partition", "", works, "Add the column Partition"},
    {"a all", "", ignored, "A cluster has one user"},
    {"M clusters cluster", "NAMES", ignored, "There is one cluster"},
    {"json yaml", "[=PARSER]", refused, "Use --parsable2"},
});

inline constexpr auto seff_options = std::to_array<Option>({
    {"h help", "", works, "List the options"},
    {"v version", "", works, "Print the version"},
    {"d debug", "", ignored, "'sacct -o ALL' shows the whole record"},
});

inline constexpr OptionTable sacct_table{
    "sacct", "", {sacct_options, field_options, accounting_options}, "sacct", "SACCT"};
inline constexpr OptionTable sstat_table{
    "sstat", "[JOB]", {sstat_options, field_options, accounting_options}, "sacct", "SSTAT"};
inline constexpr OptionTable sacctmgr_table{
    "sacctmgr",
    "list user|account|association|qos|cluster|tres [KEY=VALUE...] | add account NAME...",
    {sacctmgr_options, accounting_options},
    "sacct",
    "SACCTMGR"};
inline constexpr OptionTable sshare_table{
    "sshare", "", {sshare_options, field_options, accounting_options}, "sacct", "SSHARE"};
inline constexpr OptionTable seff_table{"seff", "JOB", {seff_options}, "sacct", "SEFF"};

using AccountingOption = OptionId<accounting_options, field_options, sacct_options, sstat_options,
                                  sacctmgr_options, sshare_options>;
using AccountingOptions = ParsedOptions<AccountingOption>;

}  // namespace ramify::cmd::slurm
