#pragma once

#include <array>

#include "launcher/cmd/parsed_options.h"

// The option tables of squeue, sinfo, scancel, sbcast and scontrol.
namespace ramify::cmd::slurm {

using enum Support;

// Options of all five.
inline constexpr auto query_options = std::to_array<Option>({
    {"help usage", "", works, "List the options"},
    {"V version", "", works, "Print the version"},
    {"M clusters cluster", "NAMES", ignored, "There is one cluster"},
    {"autocomplete", "TEXT", refused, "Slurm's completion script is not supported"},
});

// Options of squeue, sinfo and scontrol.
inline constexpr auto listing_options = std::to_array<Option>({
    {"json", "[=VERSION]", works, "Print JSON, with the keys of Slurm 24.11"},
    {"a all", "", works, "Show hidden partitions too. Only sinfo hides them, and not from root",
     "*_ALL"},
    {"hide", "", ignored, "That is the default"},
    {"federation", "", ignored, "There is one cluster", "*_FEDERATION"},
    {"local", "", ignored, "There is one cluster", "*_LOCAL"},
    {"v verbose", "", ignored, "There are no further messages"},
    {"yaml", "[=VERSION]", refused, "Use --json, which a reader of YAML can read too"},
});

inline constexpr auto squeue_options = std::to_array<Option>({
    {"j jobs job", "[=LIST]", works, "Only these jobs"},
    {"n name", "LIST", works, "Only jobs of these names", "SQUEUE_NAMES"},
    {"p partition partitions", "LIST", works, "Only jobs in these partitions", "SQUEUE_PARTITION"},
    {"t states state", "LIST", works, "Only jobs in these states, or all", "SQUEUE_STATES"},
    {"u user users", "LIST", works, "Only these users' jobs", "SQUEUE_USERS"},
    {"me", "", works, "Only one's own jobs, which are all"},
    {"notme", "", works, "Only other users' jobs, of which there are none"},
    {"A account accounts U", "LIST", works, "Only jobs with these accounts", "SQUEUE_ACCOUNT"},
    {"q qos", "LIST", works, "Only jobs with these service levels", "SQUEUE_QOS"},
    {"R reservation", "NAME", works, "Only jobs in this reservation"},
    {"L licenses", "LIST", works, "Only jobs that name one of these licenses", "SQUEUE_LICENSES"},
    {"w nodelist nodes node", "HOSTS", works, "Only jobs on these nodes"},
    {"h noheader", "", works, "Leave out the heading"},
    {"o format", "FORMAT", works, "Columns such as '%.8i %j'", "SQUEUE_FORMAT"},
    {"O Format", "LIST", works, "Columns such as jobid,name:30", "SQUEUE_FORMAT2"},
    {"l long", "", works, "More columns"},
    {"only-job-state", "", works, "Only the columns of the id and the state"},
    {"expand-patterns", "", works, "Fill in %j and its like in the names of a job's files"},
    {"r array", "", works, "A line for each task of an array", "SQUEUE_ARRAY"},
    {"s steps step", "[=LIST]", works, "The steps that run, or these, in place of the jobs"},
    {"start", "", works, "The pending jobs, and when they should start"},
    {"S sort", "KEYS", works, "Sort by these letters of --format. A minus sign reverses one",
     "SQUEUE_SORT"},
    {"i iterate", "SECONDS", works, "Print the list again at this interval"},
    {"helpformat", "", works, "List the letters of --format"},
    {"helpFormat", "", works, "List the names of --Format"},
    {"helpstate", "", works, "List the states"},
    {"P priority", "", ignored, "A job waits in only one partition", "SQUEUE_PRIORITY"},
    {"array-unique", "", ignored, "Tasks that wait for different things never share a line"},
    {"sibling sib", "", ignored, "There is one cluster", "SQUEUE_SIBLING"},
    {"noconvert", "", works, "Give MinMemory in megabytes, however large it is"},
});

inline constexpr auto sinfo_options = std::to_array<Option>({
    {"p partition", "LIST", works, "Only these partitions", "SINFO_PARTITION"},
    {"n nodes", "HOSTS", works, "Only these nodes"},
    {"t states state", "LIST", works, "Only nodes in one of these states, or with '&' in all"},
    {"d dead", "", works, "Only nodes whose daemons are lost"},
    {"r responding", "", works, "Only nodes whose daemons are not lost"},
    {"h noheader", "", works, "Leave out the heading"},
    {"o format", "FORMAT", works, "Columns such as '%P %D %N'", "SINFO_FORMAT"},
    {"O Format", "LIST", works, "Columns such as partition,nodes:8"},
    {"N Node", "", works, "A line for each node in each partition"},
    {"l long", "", works, "More columns"},
    {"s summarize", "", works, "A line for each partition"},
    {"R list-reasons", "", works, "Why nodes are out of service"},
    {"T reservation", "", works, "The reservations, in place of the nodes"},
    {"e exact", "", works, "Never merge nodes that differ in a column"},
    {"S sort", "KEYS", works, "Sort by these letters of --format. A minus sign reverses one",
     "SINFO_SORT"},
    {"i iterate", "SECONDS", works, "Print the list again at this interval"},
    {"helpformat", "", works, "List the letters of --format"},
    {"helpFormat", "", works, "List the names of --Format"},
    {"helpstate", "", works, "List the states"},
    {"F future", "", ignored, "Every node is shown", "SINFO_FUTURE"},
    {"noconvert", "", ignored, "Counts are always written in full"},
});

inline constexpr auto scancel_options = std::to_array<Option>({
    {"n name jobname", "NAME", works, "Only jobs of this name", "SCANCEL_NAME"},
    {"p partition", "NAME", works, "Only jobs in this partition", "SCANCEL_PARTITION"},
    {"t states state", "STATE", works, "Only jobs in this state", "SCANCEL_STATE"},
    {"u user", "NAME", works, "Only this user's jobs", "SCANCEL_USER"},
    {"me", "", works, "Only one's own jobs, which are all"},
    {"A account", "NAME", works, "Only jobs with this account", "SCANCEL_ACCOUNT"},
    {"q qos", "NAME", works, "Only jobs with this service level", "SCANCEL_QOS"},
    {"R reservation", "NAME", works, "Only jobs in this reservation"},
    {"wckey", "KEY", works, "Only jobs with this key", "SCANCEL_WCKEY"},
    {"w nodelist", "HOSTS", works, "Only jobs on these nodes"},
    {"s signal", "SIGNAL", works, "Send this to the steps, and end nothing"},
    {"b batch", "", works, "Send it to the script instead", "SCANCEL_BATCH"},
    {"f full", "", works, "Send it to both", "SCANCEL_FULL"},
    {"i interactive", "", works, "Ask about each job first", "SCANCEL_INTERACTIVE"},
    {"v verbose", "", works, "Name each job, and each that has ended already", "SCANCEL_VERBOSE"},
    {"Q quiet", "", works, "Do not name the jobs that have ended already"},
    {"ctld", "", ignored, "Every request goes to the controller", "SCANCEL_CTLD"},
    {"c cron", "", ignored, "No job comes from scrontab", "SCANCEL_CRON"},
    {"H hurry", "", ignored, "There are no burst buffers to empty", "SCANCEL_HURRY"},
    {"sibling", "CLUSTER", refused, "There is one cluster. Leave it out to cancel the job"},
});

inline constexpr auto sbcast_options = std::to_array<Option>({
    {"f force", "", works, "Replace a file that exists", "SBCAST_FORCE"},
    {"j jobid", "JOB", works, "Copy to that job's nodes"},
    {"p preserve", "", ignored, "Permissions are always kept, and times never", "SBCAST_PRESERVE"},
    {"C compress", "[=TYPE]", ignored, "The file is sent as it is", "SBCAST_COMPRESS"},
    {"F treewidth fanout", "COUNT", ignored, "The step's tree is used", "SBCAST_FANOUT"},
    {"s size", "SIZE", ignored, "The file is streamed", "SBCAST_SIZE"},
    {"t timeout", "SECONDS", ignored, "Links have their own timeouts", "SBCAST_TIMEOUT"},
    {"exclude", "PATHS", ignored, "No library is copied", "SBCAST_EXCLUDE"},
    {"v verbose", "", ignored, "There are no further messages"},
    {"send-libs", "[=yes|no]", refused, "Libraries are not copied. Use srun --bcast"},
    {"Z no-allocation", "", refused, "To copy a file to all nodes, use 'ramify bcast'"},
    {"w nodelist", "HOSTS", refused, "To copy a file to all nodes, use 'ramify bcast'"},
});

inline constexpr auto scontrol_options = std::to_array<Option>({
    {"o oneliner", "", works, "One line for each record"},
    {"d details", "", works, "Also show which CPUs and GPUs are in use"},
    {"h", "", works, "The same as --help"},
    {"F future", "", ignored, "Every node is shown", "SCONTROL_FUTURE"},
    {"Q quiet", "", ignored, "There are no notices to leave out"},
    {"sibling", "", ignored, "There is one cluster", "SCONTROL_SIBLING"},
    {"u uid", "USER", ignored, "A cluster has one user"},
});

inline constexpr OptionTable squeue_table{
    "squeue", "", {squeue_options, listing_options, query_options}, "squeue", "SQUEUE"};
inline constexpr OptionTable sinfo_table{
    "sinfo", "", {sinfo_options, listing_options, query_options}, "squeue", "SINFO"};
inline constexpr OptionTable scancel_table{
    "scancel", "[JOB...]", {scancel_options, query_options}, "squeue", "SCANCEL"};
inline constexpr OptionTable sbcast_table{
    "sbcast", "SOURCE TARGET", {sbcast_options, query_options}, "squeue", "SBCAST"};
inline constexpr OptionTable scontrol_table{
    "scontrol",
    "show job|step|node|partition|reservation|config|hostnames|hostlist [NAME] | "
    "hold|release|suspend|resume|requeue|requeuehold JOB... | update KEY=VALUE...",
    {scontrol_options, listing_options, query_options},
    "squeue",
    "SCONTROL"};

using QueryOption = OptionId<squeue_options, sinfo_options, scancel_options, sbcast_options,
                             scontrol_options, listing_options>;
using QueryOptions = ParsedOptions<QueryOption>;

}  // namespace ramify::cmd::slurm
