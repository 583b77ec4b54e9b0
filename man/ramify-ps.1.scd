ramify-ps(1)

# NAME

ramify-ps, ramify-stacks - look inside a running step

# SYNOPSIS

*ramify ps* [_step_] [*--json*]++
*ramify ps* *--steps* [*--json*]++
*ramify stacks* [_step_] [*--full*] [*--threads*] [*--json*]

# DESCRIPTION

*ps* lists a step's ranks, and *stacks* shows where each is. Both ask the step's
launcher, be that *ramify run*, *srun* or *mpirun*. Run them on the launcher's
machine, as its user. In a batch job that is the job's first node.

_step_ is the launcher's pid, or else _job_ or _job_._step_ as in *RAMIFY_JOB*
and *RAMIFY_STEP*. It may be left out if only one step runs.

Spawned ranks are numbered after the step's own, and are shown until all of
their spawn have ended.

# PS

*PID*, *PROGRAM*
	The rank's process. If it has several, the largest that is not a shell,
	*time*, *timeout*, *strace*, *perf*, *sleep*, *tee* or *cat*.

*STATE*
	*starting*, *running*, *sleeping*, *uninterruptible*, *stopped*, *traced* or
	*exited*.

*MEMORY*
	The resident memory of all the rank's processes. A shared page counts for
	each.

*FENCE*
	*in* if the rank waits in a PMI or PMIx fence, as in *MPI_Init* and
	*MPI_Finalize*, and *missing* if others wait for it there. *MPI_Barrier* is
	no fence: use *stacks* for that.

*SPAWN*
	Only if the step has spawned: the spawn's number, a colon, and the rank in
	that spawn's *MPI_COMM_WORLD*.

# STACKS

Ranks with equal stacks are shown once, the largest group first. A stack runs
from the call into MPI, or else the innermost function, out to *main*. Frames
have a file and a line if the program was built with *-g*. Stacks that differ
only in the place within the innermost function count as equal.

If *py-spy* is on a Python rank's *PATH*, beside its interpreter or on the agent's
*PATH*, Python's functions take the place of the interpreter's frames. Their
*module* is *Python*.

If more than half of the ranks are in one MPI function or have one stack, the
last line names the others. It also does so if half are in one MPI function and
the rest are outside MPI. Calls of Gloo, NCCL and PyTorch's c10d count as MPI's
do.

Each thread is stopped by *ptrace*(2) while its stack is walked. As under a
debugger, a call such as *epoll_wait*(2) may then return EINTR. On x86-64 the
call is repeated instead, with its whole timeout. A stopped rank stays stopped.
For a rank that cannot be traced, the reason is shown, with the kernel's function
in which it sleeps if that is known.

# OPTIONS

*--steps*
	List your steps on this machine.

*--full*
	Show the frames inside MPI too. Ranks that wait in one call then often
	differ.

*--threads*
	Show every thread, and not only the first.

*--json*
	Print one object. Both commands give *launcher_pid*, *job*, *step*, *size*,
	*program*, *seconds* and *silent_hosts*. *--steps* gives a list of objects
	with the first six. What is not known is null.

	*ps* adds *ranks*, each with *rank*, *spawn*, *rank_in_world*, *host*, *pid*,
	*wrapper_pid*, *state*, *memory_bytes*, *in_fence*, *missing_from_fence* and
	*program*. *spawn* is 0 for the step's own ranks, and *size* counts all that
	were ever spawned too.

	*stacks* adds *odd_ranks* and *stacks*, each with *ranks*, *hosts*,
	*main_thread*, *remark* and *frames*. A frame has *function*, *module*, and
	either *file* and *line* or *offset*.

*-h*, *--help*
	Print a summary.

# LIMITS

*stacks* needs elfutils' _libdw.so.1_ on the ranks' hosts. Inlined functions
do not appear. *py-spy* gets 5 seconds for a rank, and must know its version of
Python.

It walks the innermost 1,000 frames of a stack and shows 100, and keeps 1,000
different stacks. A host traces 8 ranks at a time, and gives up on a rank after
15 seconds and on all after 30. The launcher stops waiting for the remaining hosts
when none has sent anything for 5 seconds.

Where _kernel.yama.ptrace_scope_ is 1, a program below a wrapper can be traced
only if the wrapper ran it with *exec*, or if its MPI allows tracing. Above 1,
only ranks that run as root can be traced, and at 3 none.

# EXIT STATUS

0 if every host answered, and 1 if some did not. 125 if there is no such step,
if there are several, or if the launcher is stopped.

# EXAMPLE

```
ramify run -H n[1-64]:8 ./solver &
ramify stacks
ramify ps --json | jq '.ranks[] | select(.state != "running")'
```

# SEE ALSO

*ramify*(1), *ramify-run*(1), and _docs/inspecting.md_ in Ramify's sources, which
covers debuggers and *--hang-timeout*.
