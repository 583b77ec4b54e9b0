ramify-mpirun(1)

# NAME

ramify-mpirun - run a parallel step with the options of mpirun and mpiexec

# SYNOPSIS

*eval "$(ramify env)"*

*mpirun*|*mpiexec* [_option_...] _program_ [_argument_...] [*:* [_option_...] _program_ [_argument_...]]...

# DESCRIPTION

Starts a step as *ramify-run*(1) does, with the options of Open MPI's *mpirun*,
of Hydra and of Intel MPI. Either name takes all of them, with one dash or two,
and starts a program of any MPI library.

The hosts are those that the line names, or else those of the caller's job in
Ramify, Slurm, PBS, LSF or Grid Engine, or else this machine. It never waits in
a queue. Named hosts that the job lacks are reached by ssh, with a warning.
*mpiexec.hydra* is another name for *mpiexec*.

# DIALECTS

The two differ in how they map ranks. Open MPI adds up each host's slots, gives
a host with no count one for each core, and refuses more ranks than slots. Hydra
takes the entries as they are written, gives one with no count a single rank,
and begins again at the end.

A command line is read as the launcher that accepts it would read it. The first
of these rules that applies decides:

. *-ppn* makes it Hydra's, except beside *--rank-by* or *--nooversubscribe*.
. Any option of Open MPI's alone, *-H*, or *slots=* in a hostfile makes it Open MPI's.
. Any option of Hydra's alone, *-hosts*, *-f*, or _host_*:*_count_ in a hostfile makes it Hydra's.
. If both could run it, *mpirun* is Open MPI's and *mpiexec* is Hydra's. More ranks than slots make it Hydra's.

In both, ranks get the caller's whole environment, nothing is pinned unless the
line asks, and this machine takes any number of ranks.

# OPTIONS

; options mpirun

# ENVIRONMENT

Ranks get the variables of *ramify-run*(1), *OMPI_COMM_WORLD_RANK*, *\_SIZE*,
*\_LOCAL_RANK*, *\_LOCAL_SIZE* and *\_NODE_RANK*, *OMPI_UNIVERSE_SIZE*,
*MPI_LOCALRANKID* and *MPI_LOCALNRANKS*.

An *OMPI_MCA\_* variable that is listed with an option can also be given as a
parameter with *--mca*. The option overrides the parameter, and the parameter
overrides the variable.

# EXIT STATUS

As for *ramify-run*(1), but 1 when Ramify itself fails or is used wrongly.

# SEE ALSO

*ramify-run*(1), *ramify-srun*(1)
