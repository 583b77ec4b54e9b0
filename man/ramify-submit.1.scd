ramify-submit(1)

# NAME

ramify-submit, ramify-alloc - ask a cluster for a job

# SYNOPSIS

*ramify submit* [_option_...] [_script_ [_argument_...]]

*ramify alloc* [_option_...] [_command_...]

# DESCRIPTION

*submit* queues a batch job and prints its id, once the job is on disk. The
script runs on the job's first node, with the caller's environment, directory,
umask and limits. It is copied when it is submitted, and with no *#!* line it
goes to _/bin/sh_. In its place may stand a program, which is not copied. With
neither, or with *-*, the script is read from standard input. Its *#SBATCH* lines
are not read, and draw a warning.

*alloc* waits for nodes, and runs _command_, or *$SHELL*, on this machine. The
job ends when that does, and its status is returned.

In either, *ramify run* starts steps on the job's nodes. A job that the cluster
could never run is refused, with the number of nodes that each requirement
leaves.

# OPTIONS

*--state* _dir_
	The cluster's state directory. See *ramify-up*(1).

## Size

A CPU is a hardware thread, but jobs get whole cores. With *-n* alone, ranks fill
one node before the next. With *-N*, *-w* or *--ranks-per-node* they are spread,
and the first nodes take the remainder. Nodes of lower weight are used first.

*-n*, *--ranks*, *--ntasks* _count_
	Room for so many ranks. The default is one on each node.

*-N*, *--nodes* _count_[*-*_most_]
	So many nodes. With a range, as many as are free when the job starts.

*--ranks-per-node*, *--ntasks-per-node* _count_
	So many ranks on each node or, with *-n*, at most so many.

*-c*, *--cpus-per-rank*, *--cpus-per-task* _count_
	CPUs for each rank.

*--mem* _size_, *--mem-per-cpu* _size_
	Memory on each node, or for each CPU. A bare number counts mebibytes. The
	default is the partition's, and with none the job's memory is neither counted
	nor limited.

*--gpus-per-node*, *--gres* [*gpu:*][_type_*:*]_count_, *--gpus-per-rank*, *--gpus-per-task* _count_
	GPUs on each node, or for each rank.

*--exclusive*
	All of each node's CPUs and GPUs.

*--oversubscribe*
	If the ranks outnumber the CPUs, crowd them onto whole nodes.

## Choosing nodes

*-p*, *--partition* _name_
	The default is the file's.

*-C*, *--constraint* _expression_
	The features that the nodes must have. See *CONSTRAINTS*.

*--prefer* _expression_
	A further constraint, which holds if the job can start with it, and is
	otherwise dropped.

*-w*, *--nodelist* _hosts_, *--exclude* _hosts_
	Nodes that the job must have, and must not. Both may be repeated.

*--reservation* _name_
	Run on that reservation's nodes, and end when it does.

*-t*, *--time* _time_
	The job's limit. Slurm's spellings are rounded up to minutes: _minutes_,
	_minutes_:_seconds_, _hours_:_minutes_:_seconds_, _days_-_hours_ and so on. With
	units, as in *45s* or *1h30m*, nothing is rounded. 0 and *UNLIMITED* mean none.
	The default is the partition's.

## In the queue

*-J*, *--name*, *--job-name* _name_
	The default is the script's name.

*--priority* _number_
	Higher goes first. The default is 0, and it may be negative.

*-d*, *--dependency* _list_
	Wait for *afterok:*_job_, *afternotok:*_job_ or *afterany:*_job_, each of which
	may name more jobs after more colons, or for *singleton*: the end of all older
	jobs of this name. *after:*_job_ waits only for its start, and with
	*aftercorr:*_job_ each task of an array waits for that array's task of the
	same index to succeed. With commas between them all must be met, and with *?* any
	one. A job whose dependency can no longer be met is cancelled, even if that
	is so already when it is submitted.

*--hold*
	Wait for *ramify release*.

*-k*, *--no-kill*
	Go on without a node that is lost, unless it runs the script or is the last.
	Later steps use the remaining nodes. *ramify run* lacks this option, and gives
	it to the job of a step that has *--survive* or *--restarts*.

## For submit alone

*--wrap* _line_
	Run this line of shell in place of a script.

*-a*, *--array* _list_[*%*_most_]
	Make a task for each index in a list such as *0-15* or *1,3,8-20:4*, of which
	at most _most_ run at once. Task 3 of array 17 goes by *17_3*, and *17* names
	them all.

*-o*, *--output* _file_, *-e*, *--error* _file_
	Where the script writes. The default for both is _ramify-%j.out_, or
	_ramify-%A\_%a.out_ for a task. *%j* is the job's id, *%A* the array's, *%a* the
	index, *%x* the name, *%u* the user, *%N* the first node and *%%* a percent sign.
	A width, as in *%3a*, pads a number with zeros.

*-D*, *--chdir* _directory_
	Start the script there.

*--requeue*
	Run the job again if it loses a node, up to *MaxBatchRequeue* times, which is 5
	by default.

# CONSTRAINTS

*a&b*, *a,b*, *a|b*, *(a|b)&c*
	True of every node. *&* and *|* have equal precedence, and bind left to right.

*a\*2*
	At least two of the nodes have *a*.

*[a|b]*
	All nodes have *a*, or all have *b*.

*[a\*2&b\*4]*
	Two nodes have *a* and four others *b*. Every node has one of the two.

A term in parentheses may stand for a feature in each of these, and they may be
joined by *&*. Features may hold *=*, *.* and *-*, and their letter case counts.
A request that some choice of nodes satisfies is never refused.

# STEPS

A step takes CPUs, and the GPUs that it asks for, from its job, and waits while
other steps hold them. With no size of its own, it takes the whole job. It keeps
the job's CPUs and GPUs for each rank, unless it says otherwise or they do not
fit. With
*--overlap*, or when launched from a rank, it takes nothing and does not wait.
The job's memory is common to its steps.

# HOW A JOB IS HELD AND ENDED

A job's processes are pinned to its CPUs, unless the machine has fewer than the
file says. On a node that has GPUs, they see only the job's. All steps on a node
share the job's memory limit, which the kernel enforces where a cgroup allows.
A step that exceeds it by itself fails alone. Otherwise the job ends as
*out_of_memory*.

A job that is cancelled or reaches its limit gets SIGTERM, and after 5 seconds
SIGKILL. When its script ends, what the script has left behind on its node is
killed, and its steps are ended.

|[ *State*
:[ *Status*
|  completed
:  0
|  failed
:  the script's, or 125 to 127 if it could not start
|  timeout
:  124
|  node_fail
:  125
|  out_of_memory
:  137
|  cancelled
:  143

# ENVIRONMENT

These are set in a job and in its steps:

*RAMIFY_JOB*, *RAMIFY_JOB_NAME*, *RAMIFY_JOB_NODES*
	Its id, its name, and its nodes as a host list.

*RAMIFY_JOB_RESTARTS*
	How often it has been requeued, if it has.

*RAMIFY_ARRAY_JOB*, *RAMIFY_ARRAY_TASK*
	For a task, the array's id and the index.

*RAMIFY_CLUSTER*, *RAMIFY_CONTACT*, *RAMIFY_ALLOCATION*
	How Ramify's commands find the cluster, and the job that they run in.

A script also gets *RAMIFY_STEP=batch*, *RAMIFY_HOST*, and *RAMIFY_HOSTFILE*, which
names a file with a line *NAME slots=COUNT* for each node. By *RAMIFY_DAEMON_ID*,
a node's next daemon finds the processes that a dead one has left.

If the job's *PATH* names a directory of Ramify's commands that has been removed,
or that holds release 0.1.0, the installed commands are added to it.

# LIMITS

A script has up to 16 MiB, and a job 10,000 dependencies. A job's comment, account
and file names have up to 128 KiB together, and an array's comments 4 KiB. Its
environment and arguments have up to 8 MiB, and its name 1 KiB.

An array has up to 4,000,001 tasks, in up to 100,000 ranges of evenly rising
indexes. Each task that runs keeps a copy of the job's options. The copies may take
256 MiB at a time, and 8 GiB in all.

The queue holds up to 1,000,000 jobs, whose options take up to 256 MiB. A range of
waiting tasks counts as one job. Every task has an id, and ids end at 4,000,000,000.
A constraint has up to 8,192 bytes, 32 levels of
parentheses, 64 counts, and 1,024 combinations of its matching ORs.

# EXAMPLES

```
ramify submit -N 16 -C 'ib&[rack1|rack2]' -t 2:00:00 job.sh
ramify submit -d afterok:$(ramify submit prepare.sh) -a 1-100%5 task.sh
ramify alloc -N 2 ramify run ./hello
```

# SEE ALSO

*ramify-run*(1), *ramify-queue*(1), *ramify-up*(1), *ramify.conf*(5)
