ramify-doctor(1)

# NAME

ramify-doctor - find the host, and the layer, that keep MPI jobs from running

# SYNOPSIS

*ramify doctor* [*-H* _hosts_] [*--program* _program_] [*--json*] [_option_...] [*--* _argument_...]

# DESCRIPTION

Makes a series of small test runs, each a separate *ramify run*.
When one fails, it narrows the failure down to a host, or a pair of hosts, and
to the smallest number of ranks:

```
n2: SIGSEGV with 7 ranks or more (6 pass); the launcher and PMI are fine
  rank 6 on n2 was killed by SIGSEGV
  Last output, by rank:
    6: no room for a seventh
  To reproduce:
    /usr/bin/ramify run -H n2:7 -n 7 ./solver
```

The report goes to standard output, and progress to standard error. Ctrl-C ends
the test runs, and prints what has been found so far.

It checks every host of the first source that *ramify-run*(1) would use: *-H*,
the file of *--config*, the caller's job, the running cluster, another manager's
job, *RAMIFY_CONFIG*, or this machine. Test runs do not wait in a cluster's queue:
they go over ssh, or in a job of Slurm's through its *srun*, and share the CPUs
with whatever runs there.

# OPTIONS

*-H*, *--hosts* _list_, *--hostfile* _file_
	The hosts, as for *ramify-run*(1). A host's slots are the most ranks that it
	gets. A host without slots gets a rank for each CPU in the configuration, or else
	for each CPU that it reports, with a minimum of 2.

*--config* _file_
	Compare the hosts with _file_. Without *-H*, check its nodes that are in
	service. The default is the cluster's file, or *RAMIFY_CONFIG*.

*--ssh-args* _arguments_
	Give these to ssh on the way to each host, as *ramify-run*(1) does.

*--state* _dir_
	Check the nodes of the cluster in _dir_. One that answers while the cluster has
	it as down is a problem.

*--virtual-hosts* [_count_]
	Emulate _count_ hosts on this machine. Without _count_, emulate the named hosts.

*--ranks-per-node*, *--ntasks-per-node* _count_
	Give every host _count_ slots.

*--program* _program_
	Run _program_ in place of an MPI hello, from the current directory, with any
	_argument_. Unless it is the path of a file, it is split at spaces. It must
	exit with 0 for any number of ranks, and is run dozens of times.

*--mpicc* _command_
	Build the hello with _command_, split in the same way. The default is *MPICC*, or
	else *mpicc*. For an MPI that has no compiler here, use *--program*.

*--timeout* _time_
	Give each test run, and each login, this long. See *HANGS* for the default.

*--json*
	Print the report as JSON.

# LAYERS

These layers are checked first on each host, up to 64 hosts at a time. A host that
fails one is left out of the rest.

*reach*
	Start an agent, and one *true*.

*survey*
	Read facts about the host: its hardware, limits, clock and release of libpmix.

*start*
	Start *true* in every slot.

*pmi*, *pmix*
	In every slot, put, fence and get over PMI-1 and then PMIx, with no MPI.

*mpi*
	Run the program with 1, 2, 4... ranks, up to the slots. After a failure, bisect,
	and repeat the smallest failing count to see that it fails again. Ranks that
	each believe they are "rank 0 of 1" fail too.

Then *pmi*, *pmix*, *network* and *mpi* are checked across the remaining hosts. In
*network* each host connects over TCP to each other one, or to the next 128, and
reads more than a jumbo frame, so that unequal MTUs show. In *mpi* the hello also
sends a large message between every two hosts. A failure of the layers other than
*network* is bisected to one host, a pair, any two, or a group; up to four such faults
are isolated in each layer. Where no TCP passes at all and every host has a
fabric, only *mpi* decides.

The hello is built in *XDG_CACHE_HOME*, _~/.cache_, *TMPDIR* or _/tmp_. If some host
cannot see it there, it travels on standard input and runs from memory. It is
removed at the end, unless a command in the report needs it.

A failure is classified by the *cause* in the run's event log and by its exit
status. The messages of the launcher, ssh and the compiler are only quoted. The
ranks' own output decides one thing: if no rank contacted the launcher, a line
such as "rank 0 of 1" marks them as singletons.

# HANGS

A login may take 20 seconds, and the first test runs of a layer 30. Once one has
passed, each other run gets 2.5 times as long as a run of that size took, plus its
hosts' login time and 2 seconds. A hang is reported only if it recurs with twice that time,
and at least 12 seconds.

# DIFFERENCES

Only what differs is shown, the fewest hosts first. A difference is a clue, and
does not change the exit status.

Among hosts:
	CPUs, threads, sockets, NUMA nodes, the processor and its features, memory,
	GPUs, fabric devices, the kernel and system, the ptrace scope, resource
	limits as ranks get them, the size and state of _/dev/shm_, and the state of
	the temporary directory. Sizes within 2% count as equal.

The program:
	Its file, and each library that a run of one rank loads, by real path and
	digest. That includes plug-ins, and whatever a wrapper starts. It needs the
	GNU C library's loader.

With this machine:
	A clock that is off by over a second.

With the configuration:
	CPUs, threads, sockets, GPUs, processor features, and memory if the host has
	less.

# CONTAINERS

Each host starts a container of its own files. A note names the hosts that can,
and says why the others cannot. That is not counted as a problem.

# START-UP

On healthy hosts, it times a launch of two ranks three times, and gives the best
for the launcher and for MPI. It then tries settings that keep Open MPI, UCX and
libfabric from probing for hardware that no host has. It names those that save a
fifth of the time and 50 ms, if they also work across the hosts. A variable that
the caller has set is left alone. A *--program* that runs for over 5 seconds is
not timed.

# JSON

One object, to which later versions may add fields:

*version*
	1.

*healthy*, *complete*
	Whether the exit status is 0, and whether every layer could be checked.

*program*
	The program named by *--program*, or null.

*hosts*
	Each with *name*, *slots* and *healthy*.

*checks*
	Each with *layer*, *across_hosts*, and *state*: *passed*, *failed* or *skipped*.

*problems*
	Each with the one line as *summary*; *layer*; *symptom*, such as *SIGSEGV*; *kind*:
	*unreachable*, *signal*, *exit*, *missing_library*, *hang*, *singletons* or *other*;
	*hosts*; *blames_hosts*, false if they fail alike; *ranks*, the fewest on a host
	that fail; the failing *rank*; the launcher's *message*; the last *output*, as
	*rank* and *text*; and the *command* that reproduces it.

*differences*
	Each with *what*; *values*, as *value* and *hosts*; and *configured*, or null.

*startup*
	Null, or *host*, *ranks*, *launcher_seconds*, *mpi_seconds*, *settings* and
	*mpi_seconds_with_settings*.

*notes*
	Remarks for the reader, as sentences.

# EXIT STATUS

*0*
	Every layer passed on every host.

*1*
	It found a problem.

*2*
	It found none, but could not build the hello, so MPI is unchecked. To check
	hosts that have no MPI, use *--program true*.

*125*
	A bad option, hostfile or configuration.

*128* + _signal_
	It was interrupted.

# EXAMPLES

```
ramify doctor -H 'n[01-16]:32'
ramify doctor --config slurm.conf --mpicc mpicc.mpich --json
ramify doctor -H n1,n2 --program ./solver -- --steps 1
```

# SEE ALSO

*ramify*(1), *ramify-run*(1), *ramify.conf*(5)
