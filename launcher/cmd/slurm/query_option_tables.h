#pragma once

#include <array>

#include "launcher/cmd/parsed_options.h"
#include "launcher/cmd/slurm/accounting_option_tables.h"

// The option tables of squeue, sinfo, scancel, sbcast and scontrol.
namespace ramify::cmd::slurm {

using enum Support;

inline constexpr auto query_options = std::to_array<Option>({
    {"help usage", "", works, "List the options"},
    {"V version", "", works, "Print the version"},
    {"v verbose", "", ignored, "There are no further messages"},
    {"M clusters", "NAMES", ignored, "There is one cluster"},
});

inline constexpr auto squeue_options = std::to_array<Option>({
    {"j jobs job", "[=LIST]", works, "Only these jobs"},
    {"n name", "LIST", works, "Only jobs of these names"},
    {"p partition", "LIST", works, "Only jobs in these partitions"},
    {"t states state", "LIST", works, "Only jobs in these states, or all"},
    {"u user users", "LIST", works, "Only these users' jobs"},
    {"A account", "LIST", works, "Only jobs with these accounts"},
    {"q qos", "LIST", works, "Only jobs with these service levels"},
    {"w nodelist nodes", "HOSTS", works, "Only jobs on these nodes"},
    {"h noheader", "", works, "Leave out the heading"},
    {"o format", "FORMAT", works, "Columns such as '%.8i %j'", "SQUEUE_FORMAT"},
    {"O Format", "LIST", works, "Columns such as jobid,name:30", "SQUEUE_FORMAT2"},
    {"l long", "", works, "More columns"},
    {"r array", "", works, "A line for each task of an array"},
    {"s steps", "", works, "The steps that run, in place of the jobs"},
    {"start", "", works, "The pending jobs, and when they should start"},
    {"S sort", "KEYS", works, "Sort by these letters of --format. A minus sign reverses one"},
    {"me", "", ignored, "A cluster has one user"},
    {"a all", "", ignored, "No partition is hidden"},
    {"i iterate", "SECONDS", refused, "Use 'watch squeue'"},
    {"json yaml", "", refused, "Use 'ramify jobs --json'"},
});

inline constexpr auto sinfo_options = std::to_array<Option>({
    {"p partition", "LIST", works, "Only these partitions", "SINFO_PARTITION"},
    {"n nodes", "HOSTS", works, "Only these nodes"},
    {"t states state", "LIST", works, "Only nodes in these states"},
    {"h noheader", "", works, "Leave out the heading"},
    {"o format", "FORMAT", works, "Columns such as '%P %D %N'", "SINFO_FORMAT"},
    {"O Format", "LIST", works, "Columns such as partition,nodes:8"},
    {"N Node", "", works, "A line for each node in each partition"},
    {"l long", "", works, "More columns"},
    {"s summarize", "", works, "A line for each partition"},
    {"R list-reasons", "", works, "Why nodes are out of service"},
    {"e exact", "", works, "Never merge nodes that differ in a column"},
    {"S sort", "KEYS", works, "Sort by these letters of --format. A minus sign reverses one"},
    {"a all", "", ignored, "No partition is hidden"},
    {"T reservation", "", refused, "Use 'ramify reserve'"},
    {"i iterate", "SECONDS", refused, "Use 'watch sinfo'"},
    {"json yaml", "", refused, "Use 'ramify nodes --json'"},
});

inline constexpr auto scancel_options = std::to_array<Option>({
    {"n name jobname", "NAME", works, "Only jobs of this name"},
    {"p partition", "NAME", works, "Only jobs in this partition"},
    {"t state", "STATE", works, "Only jobs in this state"},
    {"u user", "NAME", works, "Only this user's jobs"},
    {"me", "", works, "Only one's own jobs, which are all"},
    {"A account", "NAME", works, "Only jobs with this account"},
    {"w nodelist", "HOSTS", works, "Only jobs on these nodes"},
    {"s signal", "SIGNAL", works, "Send this to the steps, and end nothing"},
    {"b batch", "", works, "Send it to the script instead"},
    {"f full", "", works, "Send it to both"},
    {"Q quiet", "", ignored, "A job that has ended is no error"},
    {"i interactive", "", refused, "Nothing is asked. List the jobs with squeue first"},
});

inline constexpr auto sbcast_options = std::to_array<Option>({
    {"f force", "", works, "Replace a file that exists", "SBCAST_FORCE"},
    {"j jobid", "JOB", works, "Copy to that job's nodes"},
    {"p preserve", "", ignored, "Permissions are always kept, and times never"},
    {"C compress", "[=TYPE]", ignored, "The file is sent as it is"},
    {"F fanout", "COUNT", ignored, "The step's tree is used"},
    {"s size", "SIZE", ignored, "The file is streamed"},
    {"t timeout", "SECONDS", ignored, "Links have their own timeouts"},
    {"send-libs", "[=yes|no]", refused, "Libraries are not copied. Send each with sbcast"},
});

inline constexpr auto scontrol_options = std::to_array<Option>({
    {"o oneliner", "", works, "One line for each job, node or partition"},
    {"d details", "", ignored, "All details are always shown"},
    {"a all", "", ignored, "Nothing is hidden"},
    {"Q quiet", "", ignored, "There are no notices to leave out"},
    {"json yaml", "", refused, "Use 'ramify jobs --json' or 'ramify nodes --json'"},
});

inline constexpr OptionTable squeue_table{
    "squeue", "", {squeue_options, query_options}, "squeue", "SQUEUE"};
inline constexpr OptionTable sinfo_table{
    "sinfo", "", {sinfo_options, query_options}, "squeue", "SINFO"};
inline constexpr OptionTable scancel_table{
    "scancel", "[JOB...]", {scancel_options, query_options}, "squeue", "SCANCEL"};
inline constexpr OptionTable sbcast_table{
    "sbcast", "SOURCE TARGET", {sbcast_options, query_options}, "squeue", "SBCAST"};
inline constexpr OptionTable scontrol_table{
    "scontrol",
    "show hostnames|hostlist|job|node|partition [NAME] | "
    "hold|release|requeue|requeuehold JOB... | update KEY=VALUE...",
    {scontrol_options, query_options},
    "squeue",
    "SCONTROL"};

using QueryOption = OptionId<squeue_options, sinfo_options, sacct_options, scancel_options,
                             sbcast_options, scontrol_options>;
using QueryOptions = ParsedOptions<QueryOption>;

}  // namespace ramify::cmd::slurm
