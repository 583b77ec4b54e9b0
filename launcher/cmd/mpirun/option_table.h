#pragma once

#include <array>

#include "launcher/cmd/failure_option_table.h"
#include "launcher/cmd/parsed_options.h"

// The option table of mpirun and mpiexec. The section that an option is in tells whether a command
// line was written for Open MPI or for Hydra.
namespace ramify::cmd::mpirun {

using enum Support;

inline constexpr std::string_view no_rank_restarts =
    "No rank is restarted by itself. Use --restarts, which starts the whole step again";

inline constexpr auto options_of_both = std::to_array<Option>({
    {"np n c", "COUNT", works, "The number of ranks. The default is one for each slot"},
    // Hosts and placement.
    {"hostfile machinefile f machine machines machinelist", "FILE", works,
     "The hosts, in either spelling"},
    {"default-hostfile", "FILE", works, "The hosts, unless a job or another option has them"},
    {"host H hosts hostlist hosts-group", "LIST", works,
     "Hosts, such as a:4,b,n[1-4]. With a hostfile, only these get ranks"},
    {"nolocal skip-launch-node", "", works, "Start no rank on this host"},
    {"bind-to bindto", "UNIT", works,
     "Pin ranks: none, hwthread, core, l2cache, l3cache, numa, socket or user:CPUS,CPUS"},
    {"map-by mapby", "POLICY", works,
     "Place ranks by slot, node, a unit, ppr:N:UNIT, seq, rankfile or pe-list=CORES, with "
     "qualifiers such as PE=N"},
    // What the ranks get.
    {"wdir wd", "DIRECTORY", works, "Start the program there"},
    {"path", "DIRECTORIES", works, "Look there first for the program"},
    {"stdin s", "RANKS|all|none", works,
     "Who reads standard input, such as 1,4-6. The default is rank 0"},
    {"memory-alloc-kinds", "KINDS", works,
     "Ask Open MPI to support these kinds of memory. MPICH keeps to its default ones"},
    {"preset", "torch", works, "Set the variables of torch.distributed"},
    // The launcher itself.
    {"timeout", "SECONDS", works, "End the step after this time"},
    {"grace", "TIME", works, "How long ranks have between SIGTERM and SIGKILL"},
    {"allow-missing-finalize", "", works, "A rank may exit with status 0 without MPI_Finalize"},
    failure_option::survive,
    failure_option::restarts,
    failure_option::no_restart_on,
    failure_option::spares,
    failure_option::hang_timeout,
    addition("container", "IMAGE", "Run the ranks in a container of this image"),
    addition("mount", "SRC[:DST[:ro]]", "Show a file or a folder of each host in the container"),
    {"verbose v debug", "", works, "Say how each host was started"},
    {"help h", "", works, "List the options"},
    {"version V", "", works, "Print the version"},
    {"tmpdir", "DIRECTORY", ignored,
     "A step keeps its temporary files in /dev/shm, and removes them"},
    {"tv tva idb debugger", "", refused,
     "No debugger is attached to the launcher. Put one before the program, or use 'ramify stacks'"},
    {"soft arch file", "VALUE", refused,
     "The MPI standard only reserves this option. Use -n, -host and -configfile"},
});

inline constexpr auto open_mpi_options = std::to_array<Option>({
    // Hosts and placement.
    {"add-host", "LIST", works, "Use these hosts as well"},
    {"add-hostfile", "FILE", works, "Use the hosts of this file as well"},
    {"max-vm-size", "COUNT", works, "Use at most this many hosts"},
    {"default-slots", "COUNT|UNIT", works,
     "The slots of a hostfile's host that states none. The default is cores"},
    {"npernode N", "COUNT", works, "This many ranks on each host"},
    {"pernode", "", works, "One rank on each host"},
    {"npersocket", "COUNT", works, "This many ranks for each socket"},
    {"ppr", "COUNT:UNIT", works, "As --map-by ppr:COUNT:UNIT"},
    {"bynode loadbalance", "", works, "As --map-by node"},
    {"byslot bycore", "", works, "As --map-by slot"},
    {"bysocket", "", works, "As --map-by socket"},
    {"rank-by rankby", "UNIT", works, "Number the ranks by slot, node, a unit, fill or span"},
    {"oversubscribe", "", works, "Allow more ranks than slots"},
    {"nooversubscribe", "", works, "Refuse them"},
    {"use-hwthread-cpus", "", works, "Count hardware threads, in place of cores"},
    {"cpus-per-proc cpus-per-rank", "COUNT", works, "As PE=N"},
    {"cpu-set cpu-list", "LIST", works, "Pin the ranks of each host to these cores"},
    {"bind-to-core", "", works, "As --bind-to core"},
    {"bind-to-socket", "", works, "As --bind-to socket"},
    {"bind-to-none", "", works, "As --bind-to none"},
    {"rankfile rf", "FILE", works, "Lines of 'rank N=HOST slot=[SOCKET:]CORES'"},
    // Parameters.
    {"mca gmca omca gomca", "NAME VALUE", works,
     "Set a parameter of Open MPI's library or launcher. The ranks get it as OMPI_MCA_NAME"},
    {"prtemca gprtemca", "NAME VALUE", works, "Set a parameter of the launcher alone"},
    {"pmixmca gpmixmca", "NAME VALUE", works, "Give the ranks PMIX_MCA_NAME"},
    {"am amca", "FILES", works, "Files of parameters, which the ranks read too"},
    {"tune", "FILES", works, "Files of parameters and -x options, or Intel MPI's tuning data"},
    // What the ranks get.
    {"app", "FILE", works, "Each line holds a program and its options"},
    {"x set-env", "NAME[=VALUE]", works,
     "Set a variable, or pass it on. Before the first program, for all"},
    {"unset-env", "NAME", works, "Remove a variable. A * at the end stands for any letters"},
    {"prepend-env", "NAME[:] VALUE", works,
     "Put the value before the variable's own, with the separator in brackets"},
    {"append-env", "NAME[:] VALUE", works, "Put it after the variable's own"},
    {"prefix", "DIRECTORY", works, "Put its bin and lib first on the ranks' paths"},
    {"app-pmix-prefix", "DIRECTORY", works, "Make the program use the PMIx library there"},
    {"exec-agent", "COMMAND", works, "Put this command before each program"},
    {"preload-binary", "", works,
     "Bring the programs, and the libraries that a host lacks, and start among the copies"},
    {"preload-files", "LIST", works, "Bring these files or folders, and start among the copies"},
    {"set-cwd-to-session-dir", "", works, "Start the program in a temporary directory"},
    {"pset", "NAME", works, "The name of the process set of this program's ranks"},
    {"initial-errhandler", "NAME", works, "MPI's error handler until the program sets one"},
    // Output.
    {"output", "LIST", works,
     "Any of tag, tag-detailed, tag-fullname, rank, timestamp, merge-stderr-to-stdout, "
     "dir=DIRECTORY and file=NAME, with :nocopy or :raw. The files are DIRECTORY/1/rank.N/stdout "
     "and "
     "stderr, or NAME.1.N.out and .err"},
    {"tag-output", "", works, "Begin each line with the rank and the stream"},
    {"timestamp-output", "", works, "Begin each line with the time and the stream"},
    {"output-filename", "DIRECTORY", works,
     "Copy each rank's output to DIRECTORY/1/rank.N/stdout and stderr"},
    {"output-directory", "DIRECTORY", works, "As --output dir=DIRECTORY"},
    {"merge-stderr-to-stdout", "", works, "Send standard error with the output"},
    {"stream-buffering", "0|1|2", works, "Buffer the ranks' output: not, by lines, or fully"},
    // Reports.
    {"display", "LIST", works,
     "Any of allocation, map and bind. For cpus and topo, it draws the bindings"},
    {"report-bindings", "", works, "Draw where the ranks run"},
    {"display-map display-devel-map display-diffable-map display-topo", "", works,
     "Print the layout first"},
    {"display-allocation display-devel-allocation", "", works, "Print the hosts first"},
    {"display-comm", "", works, "Make Open MPI print its transports in MPI_Init"},
    {"display-comm-finalize", "", works, "Make it print them in MPI_Finalize"},
    {"output-proctable", "[=-]", works, "Print each rank's host and process id as it starts"},
    {"report-pid", "-|+|FILE", works,
     "Write the launcher's process id to standard output, standard error or a file"},
    {"debug-daemons debug-daemons-file debug-devel", "", works, "As --verbose"},
    // How the step runs and ends.
    {"runtime-options rtos", "LIST", works,
     "Any of error-nonzero-status, donotlaunch, exec-agent, timeout, spawn-timeout, "
     "get-stack-traces, report-state-on-timeout, recoverable and notifyerrors, each with =VALUE if "
     "it has one"},
    {"with-ft", "ulfm|no", works, "With ulfm, mpi or yes, as --survive"},
    {"enable-recovery", "", works, "As --survive"},
    {"disable-recovery", "", works, "Override a parameter that stands for --enable-recovery"},
    {"allow-nonzero-status", "", works,
     "As error-nonzero-status=false: outside MPI, any status counts as 0"},
    {"do-not-launch", "", works, "Print the layout, and start nothing"},
    {"spawn-timeout", "SECONDS", works, "Give up on a host that has not started by then"},
    {"get-stack-traces", "", works, "Print the ranks' stacks when the timeout passes"},
    {"report-state-on-timeout", "", works, "List the ranks' states when the timeout passes"},
    {"forward-signals", "LIST", works, "The signals that are passed on to the ranks, or none"},

    {"allow-run-as-root", "", ignored, "Root is never refused"},
    {"quiet q no-ready-msg no-aggregate-help show-progress", "", ignored,
     "The launcher prints no such notices"},
    {"noprefix no-app-prefix", "", ignored, "No prefix is added unless it is asked for"},
    {"fwd-environment", "[=BOOLEAN]", ignored, "All variables are passed on anyway"},
    {"launch-agent", "orted|prted", ignored,
     "Open MPI's daemon is not started. Any other command is refused: see --exec-agent"},
    {"pmix-prefix personality test-suicide", "VALUE", ignored,
     "They concern Open MPI's own daemons, which are not started"},
    {"leave-session-attached novm fwd-mpirun-port use-regexp do-not-resolve hetero-nodes set-sid "
     "enable-instant-on-support",
     "", ignored, "They also concern those daemons"},
    {"cartofile cf gpu-support", "VALUE", ignored, "Open MPI's library does not read them"},

    {"continuous", "", refused, no_rank_restarts},
    {"max-restarts", "COUNT", refused, no_rank_restarts},
    {"report-child-jobs-separately", "", refused,
     "Spawned ranks are part of the step, and their failure is its failure"},
    {"xml", "", refused, "Output is not written as XML. Use --tag-output"},
    {"xml-file", "FILE", refused, "Output is not written as XML. Use --output-filename"},
    {"xterm", "RANKS", refused, "Make xterm the program"},
    {"index-argv-by-rank", "", refused,
     "A program keeps its name. Each rank has its number in OMPI_COMM_WORLD_RANK"},
    {"stop-on-exec stop-in-init stop-in-app", "", refused,
     "Ranks are not held for a debugger. Put one before the program"},
    {"ompi-server report-uri report-events", "URI", refused,
     "There is no server for other launchers or tools. Start all the programs in one line, with "
     "':'"},
    {"dvm hnp terminate system-server daemonize keepalive singleton", "", refused,
     "There is no virtual machine of Open MPI's. Use 'ramify alloc' to hold hosts for many steps"},
});

inline constexpr auto hydra_options = std::to_array<Option>({
    // Hosts and placement.
    {"ppn perhost grr", "COUNT", works, "This many ranks on each host in turn"},
    {"rr", "", works, "One rank on each host in turn"},
    {"rankmap", "LIST", works, "For each rank, the number of its host"},
    {"order-nodes", "ASCENDING|DESCENDING", works, "Sort the hosts by their slots"},
    {"binding", "SPEC", works, "As -bind-to, or Intel's keys pin, cell, map, domain and order"},
    {"depth d", "COUNT", works, "Pin each rank to this many CPUs, as on Cray systems"},
    {"cpu-bind", "METHOD", works,
     "As on Cray systems: none, thread, core, numa, socket, depth or list:CPUS:CPUS, and verbose"},
    {"mem-bind membind", "POLICY", works,
     "The NUMA policy for a rank's memory: none, local or interleave"},
    // How hosts are reached.
    {"launcher bootstrap", "NAME", works,
     "With fork, all the hosts are simulated on this machine. With ssh or rsh, ssh replaces the "
     "tool of PBS, LSF or Grid Engine. With any other, Ramify finds its own way"},
    {"launcher-exec bootstrap-exec rsh", "PROGRAM", works,
     "The remote shell. Of a list such as 'ssh : rsh', the first that is installed"},
    {"bootstrap-exec-args", "ARGUMENTS", works, "The arguments of the remote shell"},
    {"noconf", "", works, "Read no file of default options"},
    {"enable-x", "", works, "Have ssh forward X11"},
    {"tree-width branch-count", "COUNT", works, "How many hosts each host starts"},
    // What the ranks get.
    {"configfile", "FILE", works, "Each line holds a program and its options"},
    {"genv", "NAME VALUE", works, "Set a variable for every program"},
    {"env", "NAME VALUE", works, "Set a variable for this program"},
    {"genvall", "", works, "Pass on all of the caller's variables, which is the default"},
    {"genvnone", "", works, "Pass on none of them"},
    {"genvlist", "NAMES", works, "Pass on only these"},
    {"genvexcl", "NAMES", works, "Pass on all but these"},
    {"envall", "", works, "As -genvall, for this program"},
    {"envnone", "", works, "As -genvnone, for this program"},
    {"envlist", "NAMES", works, "As -genvlist, for this program"},
    {"envexcl", "NAMES", works, "As -genvexcl, for this program"},
    {"gwdir", "DIRECTORY", works, "Start every program there"},
    {"gpath", "DIRECTORIES", works, "Look there first for every program"},
    {"gpus-per-proc g", "COUNT", works, "Show each rank this many of its host's GPUs"},
    {"iface", "NAME", works, "The network interface for MPI"},
    {"PSM2 psm2", "", works, "Use libfabric's psm2 provider"},
    {"ilp64", "", works, "Preload Intel MPI's library for integers of 8 bytes"},
    {"check-mpi check_mpi check", "[=LIBRARY]", works,
     "Preload Intel's library that checks MPI calls"},
    {"trace", "[=LIBRARY]", works, "Preload Intel's library that traces MPI calls"},
    {"usize", "SYSTEM|INFINITE|COUNT", works,
     "The value of MPI_UNIVERSE_SIZE. SYSTEM is the hosts' slots. INFINITE, the default, leaves it "
     "unset for MPICH and Intel MPI, and gives Open MPI the slots"},
    {"pmi-port pmi_port", "", works,
     "Offer PMI on a loopback port, in PMI_PORT and PMI_ID, for wrappers that close PMI_FD"},
    {"pmi_args", "PORT INTERFACE KEY PID", works,
     "How a program that has no launcher starts mpiexec, in order to spawn. Not for typing"},
    {"disable-auto-cleanup dac", "", works,
     "As --survive, and the other ranks get SIGUSR1 when one dies"},
    // Output and reports.
    {"prepend-rank l", "", works, "Begin each line with the rank"},
    {"prepend-timestamp", "", works, "Begin each line with the time"},
    {"prepend-pattern", "PATTERN", works,
     "Begin each line with this: %r is the rank, %h the host, %p its number and %t the time"},
    {"outfile-pattern outfile", "PATTERN", works,
     "Where output goes: %r is the rank and %h the host"},
    {"errfile-pattern errfile", "PATTERN", works, "Where errors go"},
    {"output-from", "RANK", works, "Show the output of this rank alone"},
    {"print-rank-map", "", works, "Print the layout first"},
    {"print-all-exitcodes", "", works, "Print the wait status of each rank at the end"},
    {"info", "", works, "Print the version, as Hydra's details of its build"},

    {"rmk", "NAME", ignored, "Ramify finds the resource manager itself"},
    {"localhost", "NAME", ignored, "This host connects to the others, so they need no name for it"},
    {"ordered-output", "", ignored, "Lines are always kept whole"},
    {"enable-auto-cleanup cleanup", "", ignored, "By default a rank that fails ends the step"},
    {"disable-x", "", ignored, "Ramify does not ask ssh to forward X11 unless it is told to"},
    {"silent-abort prot profile", "", ignored, "They concern only Hydra's own messages"},
    {"nometa disable-hostname-propagation enable-hostname-propagation hybrid-hosts pmi-aggregate "
     "pmi-noaggregate prefork v6",
     "", ignored, "They concern Hydra's own workings"},
    {"demux topolib pmi-connect use-app-topology", "VALUE", ignored,
     "They also concern its workings"},

    {"nameserver", "HOST:PORT", refused,
     "There is no name server. Start all the programs in one line, with ':'"},
    {"gpu-subdevs-per-proc", "COUNT", refused,
     "Parts of a GPU are not handed out. Set ZE_AFFINITY_MASK in a wrapper"},
    {"gtool gtoolfile gdba gdb-args", "SPEC", refused, "Put the tool before the program"},
    {"aps mps gdb gdb-ia trace-imbalance trace_imbalance trace-pt2pt trace-collectives", "",
     refused, "Put the tool before the program"},
});

inline constexpr OptionTable mpirun_table{"mpirun",
                                          "PROGRAM [ARGUMENT...] [: ...]",
                                          {options_of_both, open_mpi_options, hydra_options},
                                          "mpirun",
                                          "",
                                          true};

using MpirunOption = OptionId<options_of_both, open_mpi_options, hydra_options>;

class MpirunOptions : public ParsedOptions<MpirunOption> {
 public:
  using ParsedOptions::ParsedOptions;

  // Takes options up to the program, and returns the remaining words. `location` is such as
  // "appfile:3: ".
  Words add_mpirun_words(Words arguments, std::string_view location = "");
};

}  // namespace ramify::cmd::mpirun
