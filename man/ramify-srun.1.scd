ramify-srun(1)

# NAME

ramify-srun - run a parallel step with the options of Slurm's srun

# SYNOPSIS

*eval "$(ramify env)"*

*srun* [_option_...] _program_ [_argument_...] [*:* [_option_...] _program_ [_argument_...]]...

# DESCRIPTION

Starts a step as *ramify-run*(1) does, with Slurm's options, layouts, variables
and statuses. It takes its nodes from the first of these that exists:

. those of the job of Ramify's that the caller runs in, or of *--jobid*;
. those of a new job in the running cluster;
. those of the caller's job in Slurm, PBS, LSF or Grid Engine;
. the scheduler's choice from the file in *RAMIFY_CONFIG*;
. this machine, where any partition and any number of tasks is granted.

Long options may be abbreviated, and short ones bundled. An option overrides
its variable. Each option below works, is ignored, or is refused with its reason.

# LAYOUT

A CPU is a hardware thread, but cores are given whole. Without *-N*, tasks fill
one node before the next, and a remainder goes to the first nodes. The order of
*-w* matters only with *-m arbitrary*.

Programs joined by *:* share one *MPI_COMM_WORLD*. Each has nodes of its own
if there are enough, or if any names *-N* or *-w*. All share one partition, one
constraint, their streams and their binding, and get the largest *-c* among them.
Outside a job, those that differ in partition or constraint get a heterogeneous
job from the running cluster.

Within a heterogeneous job, each program runs in the components that its
*--het-group* names, or else in the next, beginning with 0. It takes its size
from there, and may have its own *-c* and *-m*. Tasks are numbered in the order
of the components. Within any other job, programs joined by *:* may have
*--het-group*, and it changes nothing.

# OUTLIVING FAILURES

*--survive*, *--restarts*, *--no-restart-on*, *--spares* and *--hang-timeout* are
those of *ramify-run*(1). *-k* is as *--survive*, but a task that dies still counts
for the exit status. A job that *srun* creates for a step that survives or
restarts goes on without a node that it loses. Any other job needs its own
*--no-kill*, which does not reach its steps.

*-N* and *-n* count only the nodes that get tasks, and the spares are added to
those. If the step only inherits its size from its job, they come out of that.

# IN A SITE'S SLURM

The first *srun* on *PATH* that is not Ramify's sizes the step and starts the
agents. It gets the job's variables, and every option that sizes the step or
chooses its nodes. It also gets these, which are ignored elsewhere: *--network*,
*--resv-ports*, *--cpu-freq*, *--gpu-freq*, *--gres-flags*, *--acctg-freq*,
*--profile* and *--oom-kill-step*. It gets *--no-kill* if the step survives or
restarts.

Without *-c*, a step follows *SRUN_CPUS_PER_TASK* in Slurm 22.05 and 23.02, and
*SLURM_CPUS_PER_TASK* in other releases. From 23.02 on it also follows
*SLURM_TRES_PER_TASK*.

Each task gets the variables that Slurm, its plug-ins and the site's TaskProlog
set for it, and loses those that they unset.

Slurm allocates the step's GPUs. Ramify binds them to the tasks if the site has
ConstrainDevices=yes, or if it pins tasks and the binding follows their CPUs.
Otherwise Slurm does. Slurm's *scontrol* must be on *PATH* to tell which.

With *--mpi=cray_shasta*, Slurm's plug-in of that name serves the tasks, and
Ramify offers no protocol.

# FILE PATTERNS

In *-o*, *-e* and *-i*: *%j* is the job, *%s* the step, *%J* both, *%A* and *%a* an
array and its index, *%x* the job's name, *%u* the user, *%t* the task, *%n* its
node's number and *%N* that node's name. *%4t* pads with zeros, and a backslash
anywhere turns all fields off. A pattern with *%t*, *%n* or *%N* is opened on the
task's node. *none* discards the stream, and a task's number picks that task's.

# OPTIONS

; options srun

# ENVIRONMENT

Tasks get the variables of *ramify-run*(1), those of the job in
*ramify-sbatch*(1), and these, each after *SLURM\_*: PROCID, LOCALID, NODEID,
GTIDS, TASK\_PID, NTASKS, NPROCS, NNODES, TASKS\_PER\_NODE, CPUS\_ON\_NODE,
STEP\_ID, STEP\_NODELIST, STEP\_NUM\_NODES, STEP\_NUM\_TASKS and
STEP\_TASKS\_PER\_NODE. *SLURMD_NODENAME* is the node's name.
*SLURM_GPUS_ON_NODE* is the number of the step's GPUs on the task's own node, and
is unset where it has none.

*SLURM_HOSTFILE*
	A node for each task, as with *-m arbitrary*.

*SLURM_EXIT_ERROR*, *SLURM_EXIT_IMMEDIATE*
	The status for a failure of *srun* itself, and for *-I* when it would wait.

# EXIT STATUS

The highest of the tasks' statuses, where a signal outranks any code and counts
as 128 plus its number. A program that cannot be run gives its errno: 2 if it
is missing, 13 if it is not executable. A request that is refused gives 1, and
an option that cannot be read 255. A step that is cancelled or runs out of time
gives 143.

# SEE ALSO

*ramify-run*(1), *ramify-sbatch*(1), *ramify-mpirun*(1)
