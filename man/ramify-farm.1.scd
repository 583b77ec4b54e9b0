ramify-farm(1)

# NAME

ramify-farm - run each line of a file as a task

# SYNOPSIS

*ramify farm* [_option_...] _tasks_

# DESCRIPTION

Runs each line of _tasks_ with _/bin/sh_, as many at once as the hosts have room
for. If _tasks_ is *-*, or is left out and standard input is no terminal, the
lines come from standard input, and start as they arrive.

Blank lines and lines that begin with *#* are skipped. CRLF and a byte order
mark are accepted. A line that ends in a backslash goes on in the next. A task
may hold 1.5 MiB, and there may be any number. A file is copied at the start, so
changing it has no effect on a running farm.

A first line such as *#!/bin/bash* chooses another shell. *SHELL* does not.

A task has the caller's directory, variables and limits, and _/dev/null_ as its
input. Its output and its errors are printed when it ends, each in one piece.
If the farm's two streams are one file, a task's stay in the order written.

Each host is divided into equal slots, as many as its CPUs, memory and GPUs
allow, and each rank takes one. A host's CPUs are its slots in a host list, or
those of the job, or else all that it has. Virtual hosts divide this machine's.

# OPTIONS FOR EACH TASK

*-n*, *--ranks* _count_
	Run it as a step of so many ranks, with PMI and PMIx. Every rank runs the
	line. The step takes as few hosts as it can, which must reach each other over
	TCP. Without this option a task is one plain process, which starts faster.

*-c*, *--cpus-per-rank* _count_
	Give each rank so many CPUs, and pin it to them. The binding options of
	*ramify-run*(1) apply too.

*--gpus-per-rank* _count_
	Give each rank so many GPUs, and hide the others from it.

*--mem* _size_, *--mem-per-cpu* _size_
	The task's memory, of which each of its hosts gives its ranks' part. A task
	that takes more fails.

*--timeout* _time_
	End an attempt after so long, with SIGTERM. It counts as failed.

*--grace* _time_
	How long after SIGTERM comes SIGKILL. The default is 5s.

*--retries* _count_
	Run a task that has failed again, up to so many times. The default is 0. The
	output of every attempt is printed, unless it lost a host.

*-x*, *--env* _name_=_value_; *-D*, *--chdir* _dir_
	Set a variable; start in this directory.

# OPTIONS FOR THE FARM

*--log* _file_
	Append a line of JSON for each attempt, and skip the tasks that the file
	shows to have succeeded. Only one farm can use a log at a time. The format is
	in _docs/farm.md_ in Ramify's sources.

*--summary*
	Print the totals at the end. Without it they are printed on a terminal, and
	whenever a task failed or was skipped or a host was lost.

*-v*, *--verbose*
	Say how many slots each host has.

*-N*, *--nodes* _count_[-_most_]
	Use so many hosts. By default a farm uses all, and asks a cluster for every
	node that is free when its job starts.

*-j*, *--ranks-per-node* _count_
	Give each host so many slots whatever its CPUs, if its memory and GPUs allow.
	A cluster is then asked for that much of each node, and otherwise for whole
	nodes.

*--oversubscribe*
	Run one task at a time if it needs more CPUs than the hosts are said to have.

*-t*, *--time* _time_
	The limit of the farm as a whole.

The options that choose hosts, place a job in the queue and shape the tree are
those of *ramify-run*(1), such as *-H*, *--hostfile*, *--virtual-hosts*, *--job*,
*-p* and *--link-timeout*. *ramify farm --help* lists them.

# SIGNALS

SIGINT, SIGTERM, SIGHUP and SIGQUIT end the farm: its tasks get SIGTERM, and
SIGKILL after the grace period or a second SIGINT. SIGUSR1 and SIGUSR2 go to the
running tasks. Ctrl-Z stops them, but not the clock of *--timeout*.

# ENVIRONMENT

A task gets these, and *RAMIFY_HOST*, *RAMIFY_JOB*, *RAMIFY_RANK* and
*RAMIFY_SIZE* as in *ramify-run*(1).

*RAMIFY_TASK*
	The number of its line, from 1.

*RAMIFY_ATTEMPT*
	From 1, in each run of the farm.

*RAMIFY_SLOT*
	Without *-n*, its slot on its host, from 0. No two running tasks share one.

The launcher keeps a large file of tasks, large output and its index of the log
in files without a name in *TMPDIR*, or else in _/var/tmp_.

# EXIT STATUS

*0*
	Every task has succeeded, now or in an earlier run, even if hosts were lost.

*1*
	Some tasks failed, and the others have run.

*124*
	The farm reached *--time*.

*125*
	Ramify failed or was used wrongly, or no hosts were left with room for a task.

*128* + _n_
	Signal _n_ ended the farm.

# EXAMPLE

```
for x in *.in; do echo "./solve $x >$x.out"; done >tasks
ramify farm -H n[1-8] -n 16 --retries 1 --log log tasks
```

# SEE ALSO

*ramify*(1), *ramify-run*(1)
