ramify(1)

# NAME

ramify - process manager and launcher for MPI jobs

# SYNOPSIS

*ramify* _command_ [_argument_...]

*ramify* *--version* | *--help*

# DESCRIPTION

Ramify starts parallel programs on one machine or many, wires their MPI ranks
together through PMI-1, PMI-2 or PMIx, and says what happened. It needs no
daemon, no configuration and no privilege.

The *ramify* that you type is the launcher. On each host it has an agent, which
starts the ranks and more agents, and above that a keeper, which supervises the
agent and cleans up after it. They appear in *ps*(1) as *ramify-agent* and
*ramify-keeper*. A rank with files or a prolog of its own runs below
a *ramify-wrapper*.

A cluster, which is optional, adds a queue. Its controller and node daemons
appear as *ramify-control* and *ramify-node*. There, a keeper or an agent waits
a second for another step, as *ramify-idle*.

Ramify's own messages go to standard error and begin with *ramify:*.

# COMMANDS

*run*
	Start a program and wait for it. See *ramify-run*(1).

*farm*
	Run each line of a file as a task. See *ramify-farm*(1).

*ps*, *stacks*
	List a running step's ranks, or show where each is. See *ramify-ps*(1).

*doctor*
	Find the host, and the layer, at fault. See *ramify-doctor*(1).

*timeline*
	Draw where a launch spent its time. See *ramify-timeline*(1).

*cache* [*list*|*clear*]
	List what has been brought to this host, or remove all that is not in use. See
	*RAMIFY_CACHE* in *ramify-run*(1).

*env*
	Print the line of shell that puts Ramify's *srun*, *mpirun* and the like first on *PATH*, for
	*eval "$(ramify env)"*. See *ramify-srun*(1), *ramify-sbatch*(1),
	*ramify-squeue*(1), *ramify-sacct*(1) and *ramify-mpirun*(1).

*config*
	Check a configuration file, or detect one. See *ramify.conf*(5).

*up*, *reload*, *backup*, *down*
	Start, change, back up and end a cluster. See *ramify-up*(1).

*submit*, *alloc*
	Ask it for a job. See *ramify-submit*(1).

*jobs*, *nodes*, *explain*, *log*, *wait*, *cancel*, *hold*, *release*, *drain*, *resume*, *reserve*, *bcast*, *adopt*
	Show and steer its jobs and nodes. See *ramify-queue*(1).

*agent*, *node*, *detect-hardware*, *count-topology*, *slurm-proxy*, *pbs-relay*, *pbs-task*, *rank-wrapper*, *bring*, *from-cache*, *batch-container*, *probe*, *trace*
	Ramify runs these itself. They are not for use by hand.

# FILES

_/dev/shm/ramify.XXXXXX_
	A step's private directory on one host. It holds the hostfile, the topology
	and MPI's shared memory, and is removed when the step ends. Where _/dev/shm_
	cannot be written, it is made in *$TMPDIR* or _/tmp_. In a cluster's job, the
	name also has the node's *RAMIFY_DAEMON_ID* and the process id of the step's
	keeper.

# EXIT STATUS

125 when Ramify itself fails or is used wrongly. *ramify-run*(1) lists the rest.

# SEE ALSO

*ramify-run*(1), *ramify-up*(1), *ramify-conformance*(1)
