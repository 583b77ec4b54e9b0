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

*mpiexec.hydra* is another name for *mpiexec*. *mpirun.openmpi*,
*mpiexec.openmpi*, *orterun*, *prterun*, *oshrun* and *shmemrun* always speak
Open MPI's dialect, and *mpirun.mpich* and *mpiexec.mpich* always Hydra's.
*--version* names Ramify, and the launcher that the name belongs to, since tools
choose their options by that.

# DIALECTS

The two differ in how they map ranks. Open MPI adds up each host's slots, gives
a host with no count one for each core, and refuses more ranks than slots. Hydra
takes the entries as they are written, gives one with no count a single rank,
and begins again at the end.

A command line is read as the launcher that accepts it would read it. The first
of these rules that applies decides:

. *-ppn* or *-rr* makes it Hydra's, except beside *--rank-by* or *--nooversubscribe*.
. Any option of Open MPI's alone, *-H*, or *slots=* in a hostfile makes it Open MPI's.
. Any option of Hydra's alone, *-hosts*, *-f*, or _host_*:*_count_ in a hostfile makes it Hydra's.
. If both could run it, *mpirun* is Open MPI's and *mpiexec* is Hydra's. More ranks than slots make it Hydra's.

In both, ranks get the caller's whole environment, nothing is pinned unless an
option or a setting asks, and this machine takes any number of ranks.

Intel MPI's launcher is a Hydra that fills the cores of a host with no count
before it goes on to the next, unless the hosts are a *-machinefile*. A line
that is not Open MPI's is Intel's if it has an option of Intel's alone or sets
an *I_MPI\_* variable, or if the caller has *I_MPI_ROOT* or an *I_MPI_HYDRA\_*
variable other than the two that Slurm sets in every job, and Open MPI is not
the first MPI on *PATH*.

# HOSTS

Lists and hostfiles are those of *ramify-run*(1). Repeated options add up. These
entries are taken as well:

_host_*:\**, _host_*:auto*
	One slot for each core.

*+n*_index_
	That host of the job, counted from 0. Outside a job, that of the hostfile.

*+e*[*:*_count_]
	All of those hosts, or so many, on which earlier programs have no rank.

*^*_host_, *!^*_list_
	Not these. With no other entry, all the others of the job or the hostfile.

A program after *:* may have hosts, mapping and binding of its own. One that has
none takes the first program's. In Open MPI's dialect, *--npernode* and *ppr*
count the ranks of each program apart.

*--do-not-launch* contacts no host, and takes each to have this one's cores.

# MAPPING AND BINDING

A _unit_ is *hwthread*, *core*, *l1cache*, *l2cache*, *l3cache*, *numa*,
*socket* or *package*. Qualifiers follow after colons. Words may be in any case,
and shortened as long as they differ.

*--map-by* *slot*|*node*|_unit_|*ppr:*_count_*:*_unit_
	Fill each host, or go round the hosts, or round each host's units. The
	qualifiers are *PE=*_count_, *SPAN*, *OVERSUBSCRIBE*, *NOOVERSUBSCRIBE*,
	*NOLOCAL*, *HWTCPUS* and *CORECPUS*. *INHERIT* and *NOINHERIT* change nothing:
	spawned ranks fill the free slots, and are not pinned.

*--map-by pe-list=*_cores_[*:ordered*]
	Pin a host's ranks to all of these cores, or one rank to each.

*--map-by seq*[*:file=*_file_]
	One rank for each line of the hostfile, or of a file of _host_ [_cores_].

*--map-by rankfile:file=*_file_
	Each line is *rank* _number_*=*_host_ *slot=*_cores_.

*--rank-by* *slot*|*node*|_unit_|*fill*|*span*
	Number the ranks host by host, round the hosts, round a host's units, unit by
	unit, or round the units of all the hosts.

*--bind-to* *none*|_unit_[*:*_count_]|*rr*|*user:*_cpus_*,*_cpus_...
	Ranks that outnumber the CPUs are left unpinned, with a warning. With the
	qualifier *OVERLOAD-ALLOWED*, and in Hydra's dialect, they share CPUs. With
	*NO-OVERLOAD* the step fails. In a list, *+* joins one rank's CPUs.

_cores_ are counted from 0 among those that the ranks may use: *0-3,8*, or
*1:0-2* for those of socket 1, or *1:\** or *S1* for all of them. *;* joins
several lists. With *HWTCPUS* the numbers count hardware threads.

Placing by a device (*dist*, *gpu*, *ib*) is refused, and so is Intel's *offset*.
Its domains *omp* and *auto*, and masks, are taken only from *I_MPI_PIN_DOMAIN*.

# OPTIONS

A name with two dashes may be shortened as long as it differs from the others.
*-s* is *-stdin* before a list of ranks, *all* or *none*, and *-d* is *-depth*
before a number. Otherwise they are Open MPI's *--preload-binary* and
*--debug-devel*.

*-n*, *-wdir*, *-path*, *-env*, *-envall*, *-envnone*, *-envlist*, *-envexcl*,
*--pset* and *--set-cwd-to-session-dir* hold for the program that they precede.
So do *-x*, *--unset-env*, *--prepend-env*, *--append-env*, *--prefix* and
*--app-pmix-prefix*, except that before the first program they hold for all. On
a line of Intel's, that is also true of *-wdir*. Before *--app*, *-configfile* or
a first *:* with no program, all but *-n* hold for every program. Only an option
that names *PATH* keeps it from the ranks.

; options mpirun

# SETTINGS

A parameter, a variable or a file of defaults that would steer the other
launcher steers this one, as the option that it stands for. One that cannot be
obeyed is an error that names the variable, or the file and line, unless its
value is the default or off. What is meant for the MPI library reaches the ranks
unchanged. An option overrides every setting but those of the override file.

## Open MPI

The first of these that sets a parameter counts:

. _openmpi-mca-params-override.conf_ and _prte-mca-params-override.conf_ of the installation.
. *--prtemca*, and then *--mca*.
. *PRTE_MCA\_* variables, and then *OMPI_MCA\_* variables.
. The files of *--tune*, and then those of *--am*. The first in a list counts.
. _~/.prte/mca-params.conf_, and then the installation's _prte-mca-params.conf_. If the installation is Open MPI 5, these come before the *OMPI_MCA\_* variables, as they do there.
. _~/.openmpi/mca-params.conf_, and then the installation's _openmpi-mca-params.conf_.
. The installation's default hostfile, if it names a host.

The installation is that of *--prefix* or *OPAL_PREFIX*, or else that of the
first *ompi_info* on *PATH*. Its files are in *OPAL_SYSCONFDIR*, its own _etc_,
or _/etc/openmpi_ on Debian. A file has lines such as _name_ *=* _value_,
*--mca* _name_ _value_ and *-x* _name_*=*_value_, and at most 64 MiB. Default
hosts serve the programs that name none, and a job's nodes come before a default
hostfile. A name may begin with *orte\_* or *prte\_* alike, and with
*plm_rsh\_* or *plm_ssh\_*.

## Hydra and Intel MPI

Files of default options override variables, and *-noconf* skips them all. In
order, they are:

. The first that exists of *HYDRA_CONFIG_FILE*, _~/.mpiexec.hydra.conf_ and the installation's _etc/mpiexec.hydra.conf_, unless the line has *-configfile*. If the line names no program, this file may.
. _./mpiexec.conf_ if the caller owns it, _~/.mpiexec.conf_, and _etc/mpiexec.conf_ or _intel64/etc/mpiexec.conf_ in *I_MPI_ROOT*.

## Whose settings count

A line with a name or options that only one launcher has gets that launcher's
settings. Of the other's, only the variables for a hostfile, the remote shell and the
timeout count, and they come last.

A line that either could run gets the variables of both, and the files of the
one that is first on *PATH*. If they share a directory, or neither is there,
*mpirun* reads Open MPI's files, and *mpiexec* reads Hydra's and then Open MPI's.

; parameters mpirun

# ENVIRONMENT

Ranks get the variables of *ramify-run*(1), *OMPI_COMM_WORLD_RANK*, *\_SIZE*,
*\_LOCAL_RANK*, *\_LOCAL_SIZE* and *\_NODE_RANK*, *OMPI_WORLD_SIZE*,
*OMPI_WORLD_LOCAL_SIZE*, *OMPI_UNIVERSE_SIZE*, *MPI_LOCALRANKID* and
*MPI_LOCALNRANKS*, and these:

*OMPI_NUM_APP_CTX*, *OMPI_APP_CTX_NUM_PROCS*, *OMPI_FIRST_RANKS*
	The number of programs, and the size and the first rank of each.

*OMPI_COMMAND*, *OMPI_ARGV*
	The name of the rank's program, and its arguments. A list of over 32 KiB,
	here or above, is left empty.

*OMPI_FILE_LOCATION*
	The step's temporary directory on the rank's host.

*GFORTRAN_UNBUFFERED_PRECONNECTED*
	Is *y* in Hydra's dialect, unless the caller has set it.

# ENDINGS

By default a rank that fails ends the step, with two exceptions.
A rank of MPICH or Intel MPI that fails after *MPI_Finalize* ends no other. In
Hydra's dialect, nor does any rank that exits with a code outside MPI. The step
then has the highest of the ranks' statuses.

*--survive*, *--restarts*, *--no-restart-on*, *--spares* and *--hang-timeout* are
those of *ramify-run*(1), in either dialect. *--with-ft ulfm*, *--enable-recovery*
and *-disable-auto-cleanup* stand for *--survive*. The spares are the last of the
hosts that the line names, or else of the job's.

Each rank's standard output is a pty, so that its last lines arrive if it
crashes. It is a pipe if the line could only be Hydra's.

SIGUSR1, SIGUSR2, SIGABRT, SIGALRM, SIGCONT, SIGURG, SIGXCPU, SIGSYS, SIGVTALRM,
SIGPROF and SIGPWR are forwarded to the ranks, and in Hydra's dialect SIGQUIT
too. *--forward-signals* adds to these, unless it is *none*. SIGTSTP stops the
ranks and the launcher.

# EXIT STATUS

As for *ramify-run*(1), but 1 when Ramify itself fails or is used wrongly.

# SEE ALSO

*ramify-run*(1), *ramify-srun*(1)
