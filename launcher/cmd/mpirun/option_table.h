#pragma once

#include <array>

#include "launcher/cmd/parsed_options.h"

// The option table of mpirun and mpiexec. The section that an option is in tells whether a command
// line was written for Open MPI or for Hydra.
namespace ramify::cmd::mpirun {

using enum Support;

inline constexpr auto options_of_both = std::to_array<Option>({
    {"np n c", "COUNT", works, "The number of ranks. The default is one for each slot"},
    {"hostfile machinefile f default-hostfile machine", "FILE", works,
     "The hosts, in either spelling",
     "I_MPI_HYDRA_HOST_FILE HYDRA_HOST_FILE OMPI_MCA_orte_default_hostfile"},
    {"host H hosts hostlist", "LIST", works,
     "Hosts, such as a:4,b. With a hostfile, only those of it"},
    {"bind-to", "UNIT", works, "Pin ranks: none, hwthread, core, l3cache, numa, socket or package",
     "OMPI_MCA_hwloc_base_binding_policy"},
    {"map-by", "POLICY", works,
     "Place ranks by slot, core, node, socket, numa, seq or ppr:N:UNIT, with PE=N, SPAN or "
     "OVERSUBSCRIBE",
     "OMPI_MCA_rmaps_base_mapping_policy"},
    {"wdir wd", "DIRECTORY", works, "Start the program there"},
    {"path", "DIRECTORIES", works, "Look there first for the program"},
    {"timeout", "SECONDS", works, "End the step after this time",
     "MPIEXEC_TIMEOUT I_MPI_JOB_TIMEOUT"},
    {"stdin s", "RANK|all|none", works, "Who reads standard input. The default is rank 0"},
    {"preset", "torch", works, "Set the variables of torch.distributed"},
    {"verbose v", "", works, "Say how each host was started"},
    {"help h", "", works, "List the options"},
    {"version V info", "", works, "Print the version"},
});

inline constexpr auto open_mpi_options = std::to_array<Option>({
    {"npernode N", "COUNT", works, "This many ranks on each host"},
    {"pernode", "", works, "One rank on each host"},
    {"npersocket", "COUNT", works, "This many ranks for each socket"},
    {"bynode loadbalance", "", works, "As --map-by node"},
    {"byslot bycore", "", works, "As --map-by slot"},
    {"bysocket", "", works, "As --map-by socket"},
    {"rank-by", "UNIT", works,
     "With node, deal the numbers to the hosts. With any other, number host by host",
     "OMPI_MCA_rmaps_base_ranking_policy"},
    {"oversubscribe", "", works, "Allow more ranks than slots",
     "OMPI_MCA_rmaps_base_oversubscribe"},
    {"nooversubscribe", "", works, "Refuse them"},
    {"use-hwthread-cpus", "", works, "Count hardware threads, in place of cores"},
    {"cpus-per-proc cpus-per-rank", "COUNT", works, "As PE=N"},
    {"bind-to-core", "", works, "As --bind-to core"},
    {"bind-to-socket", "", works, "As --bind-to socket"},
    {"bind-to-none", "", works, "As --bind-to none"},
    {"rankfile rf", "FILE", works, "Lines of 'rank N=HOST slot=[SOCKET:]CORES'"},
    {"app", "FILE", works, "Each line holds a program and its options"},
    {"x", "NAME[=VALUE]", works, "Set a variable. Before the first program, for all"},
    {"mca gmca omca", "NAME VALUE", works,
     "Set OMPI_MCA_NAME. Those of the remote shell and of mapping are obeyed here"},
    {"am", "FILE", works, "A file of such settings"},
    {"tune", "FILE", works, "A file of -x and --mca options"},
    {"prefix", "DIRECTORY", works, "Put its bin and lib first on the ranks' paths"},
    {"tag-output", "", works, "Begin each line with the rank and the stream"},
    {"output-filename", "DIRECTORY", works,
     "Copy each rank's output to DIRECTORY/1/rank.N/stdout and stderr"},
    {"merge-stderr-to-stdout", "", works, "Send standard error with the output"},
    {"report-bindings", "", works, "Draw where the ranks run"},
    {"display-map display-devel-map", "", works, "Print the layout first"},
    {"get-stack-traces", "", works, "Print the ranks' stacks when the timeout passes"},
    {"display-allocation", "", works, "Print the hosts first"},
    {"do-not-launch", "", works, "Print the layout, and start nothing"},
    {"allow-run-as-root", "", ignored, "Root is never refused"},
    {"quiet q", "", ignored, "There are no notices to leave out"},
    {"noprefix", "", ignored, "No prefix is added unless it is asked for"},
    {"pmixmca prtemca", "NAME VALUE", ignored, "They concern Open MPI's own launcher"},
    {"enable-recovery continuous", "", refused,
     "A rank that fails ends the step. Restart it from a checkpoint"},
    {"nolocal", "", refused, "Leave this host out of the hostfile"},
    {"cpu-set cpu-list", "LIST", refused, "Use a rankfile, or run mpirun under taskset"},
    {"timestamp-output xml", "", refused, "Pipe the output through another program, such as ts"},
    {"xterm", "RANKS", refused, "Make xterm the program"},
    {"preload-binary", "", refused, "The program is not copied. Use 'ramify bcast'"},
    {"ompi-server", "URI", refused,
     "There is no name server. Start all the programs in one line, with ':'"},
});

inline constexpr auto hydra_options = std::to_array<Option>({
    {"ppn perhost grr", "COUNT", works, "This many ranks on each host in turn", "I_MPI_PERHOST"},
    {"rr", "", works, "One rank on each host in turn"},
    {"genv", "NAME VALUE", works, "Set a variable for every program"},
    {"env", "NAME VALUE", works, "Set a variable for this program"},
    {"genvnone envnone", "", works, "Pass on none of the caller's variables"},
    {"genvlist envlist", "NAMES", works, "Pass on only these"},
    {"gwdir", "DIRECTORY", works, "Start every program there"},
    {"configfile", "FILE", works, "Each line holds a program and its options"},
    {"prepend-rank l", "", works, "Begin each line with the rank"},
    {"prepend-pattern", "PATTERN", works, "Begin each line with this, in which %r is the rank"},
    {"outfile-pattern outfile", "PATTERN", works,
     "Where output goes: %r is the rank and %h the host"},
    {"errfile-pattern errfile", "PATTERN", works, "Where errors go"},
    {"launcher bootstrap", "NAME", works,
     "With fork, all the hosts are simulated on this machine. With ssh or rsh, ssh replaces the "
     "tool of PBS, LSF or Grid Engine. With any other, Ramify finds its own way"},
    {"launcher-exec bootstrap-exec", "PROGRAM", works, "The remote shell",
     "OMPI_MCA_plm_ssh_agent OMPI_MCA_orte_rsh_agent OMPI_MCA_plm_rsh_agent"},
    {"iface", "NAME", works, "The network interface for MPI"},
    {"print-rank-map", "", works, "Print the layout first"},
    {"depth d", "COUNT", works, "Pin each rank to this many CPUs, as on Cray systems"},
    {"cpu-bind", "METHOD", works,
     "As on Cray systems: none, thread, core, numa, socket, depth or list:CPUS:CPUS, and verbose"},
    {"mem-bind membind", "POLICY", works,
     "The NUMA policy for a rank's memory: none, local or interleave"},
    {"PSM2 psm2", "", works, "Use libfabric's psm2 provider"},
    {"genvall envall", "", ignored, "All variables are passed on anyway"},
    {"rmk", "NAME", ignored, "Ramify finds the resource manager itself"},
    {"ordered-output", "", ignored, "Lines are always kept whole"},
    {"print-all-exitcodes", "", ignored, "The first failure is always named"},
    {"nometa disable-x disable-hostname-propagation", "", ignored,
     "They concern Hydra's own workings"},
    {"disable-auto-cleanup", "", refused,
     "A rank that fails ends the step. Restart it from a checkpoint"},
    {"binding", "SPEC", refused, "Use -bind-to, or set I_MPI_PIN_DOMAIN for Intel MPI itself"},
    {"gtool trace aps", "SPEC", refused, "Put the tool before the program"},
});

inline constexpr OptionTable mpirun_table{"mpirun",
                                          "PROGRAM [ARGUMENT...] [: ...]",
                                          {options_of_both, open_mpi_options, hydra_options},
                                          "mpirun",
                                          "",
                                          true};

using MpirunOption = OptionId<options_of_both, open_mpi_options, hydra_options>;
using MpirunOptions = ParsedOptions<MpirunOption>;

}  // namespace ramify::cmd::mpirun
