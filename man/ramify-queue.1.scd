ramify-queue(1)

# NAME

ramify-queue - the commands that show and control a cluster's jobs and nodes

# SYNOPSIS

*ramify jobs* [*--all* | *--plan*] [_job_...]++
*ramify nodes*++
*ramify explain* _job_++
*ramify log* _job_++
*ramify wait* [_job_...]++
*ramify cancel* _job_... | *--all*++
*ramify hold* | *release* _job_...++
*ramify drain* [*--reason* _text_] _hosts_...++
*ramify resume* _hosts_...++
*ramify reserve* [_name_ _hosts_... [_option_...] | *--delete* _name_]++
*ramify bcast* [*--job* _job_ | *-H* _hosts_ | *--hostfile* _file_] _source_ _target_++
*ramify adopt* _job_ [_pid_]++
*ramify usage* [*--since* _when_] [*--until* _when_] [*--by* *name*|*partition*|*account*]++
*ramify prune* *--older-than* _age_ | *--before* _when_ [*--dry-run*]

# DESCRIPTION

Each takes *--state* _dir_, as in *ramify-up*(1). The first four, *reserve* and
*usage* take *--json*. A _job_ is an id such as *17*, which for an array means all of its
tasks, or a task such as *17_3*. Several may be written as *17,18*, *17_[3-5]* or
*17_[0-900000:2]*. A list with a stride, or of over 1,000 tasks, may include indexes that
the array lacks.
Among _hosts_, *ALL* stands for every node.

Within a job, a command waits for a controller that is away. Elsewhere it fails
at once, unless the controller dies while it is asking: it then asks the next
one, for up to 10 seconds. A request that is sent twice is carried out once.

# COMMANDS

*jobs*
	List the jobs that have not ended, or those named, and what each waits for.
	*--all* adds those that have ended. *--plan* draws the nodes against time.

*nodes*
	List the nodes, what is free on them, and why any takes no jobs.

*explain*
	Say what a job waits for: jobs, a reservation, a dependency, or nodes that are
	drained or down. Show how many nodes each requirement removes, when the job
	should start, and which single changes to its request would start it now.

*log*
	List the events of a job and of its steps, which are named *17.batch*,
	*17.extern*, *17.0* and so on. A step's first 100 restarts are listed, and then
	those whose number is a power of two.

*wait*
	Wait for the jobs to end. Return the status of the oldest that failed, and say
	why it did. With no _job_, wait for all that are in the queue now, and return 0.

*cancel*
	End jobs, or steps such as *17.0*. It does not wait for them to be gone.

*hold*, *release*
	Keep pending jobs from starting, or let them start again.

*drain*, *resume*
	Start no more jobs on some nodes, and undo that. *resume* also starts daemons
	on those that are down.

*reserve*
	Keep nodes for the jobs that give *--reservation* _name_. Other jobs start
	there only if they will end in time; those that run already are left alone.
	*--start* and *--end* take *now*, *+2h*, *18:00* or *2030-01-31T18:00*, and
	*--duration* a time as *--time* does. By default it lasts from now until it is
	deleted. With no operands, list the reservations.

*bcast*
	Copy a file, with its permissions, to each node of the enclosing job, of
	_job_, or else of the cluster. _hosts_ are reached by ssh, and need no cluster. It streams down a step's tree. _target_ is
	replaced whole or not at all. It may be a directory, and *%N* in it stands for the
	node's name.

*adopt*
	Put a process of this host, by default the caller, and all below it into the
	job's *extern* step. They are held to the job's CPUs and memory, and end with
	it. Where no cgroup is writable, a child that is orphaned within a quarter of a
	second of its birth escapes.

*usage*
	Sum up a period, by default the last 30 days: the jobs, the CPU hours that they
	were given and used, their GPU hours, and the most memory that one run was given
	and used. Every run counts, earlier and running ones too, for the part of it that
	is within the period. A run of which nothing was measured is left out of what was
	used, and of the efficiency. _when_ is a time as in *sacct*, or an _age_ before now.

	It then lists jobs that had at least three times the CPUs, memory or time that
	they used, and what would have been enough: the CPUs that were busy on average,
	a quarter more than the peak memory of a node, or half again as much time. Ended
	runs of one name and size are judged together, by the one that used the most,
	and only if one of them completed.

*prune*
	Forget the jobs that ended before a time, or at least an _age_ ago, such as *12h*,
	*90d* or *6months*, and give their disk space back. Their runs, steps, logs and
	scripts go with them. An array goes whole, by the end of its last task. A job
	stays while one in the queue depends on it, and an ended job cannot be requeued
	once one that it depends on is gone. Ids are never used again.
	*--dry-run* only says what would go. The cluster works on meanwhile, and an
	interrupted *prune* can be repeated. See also *PurgeJobAfter* in *ramify.conf*(5).

# JSON

Times are seconds since 1970, sizes are bytes, and what does not apply is null.

A job, in *jobs* and *explain*
	*id*, *label*, *name*, *state*, *status*, *uncertain*, *why*, *reason*, *nodes*,
	*partition*, *priority*, *time_limit*, *submitted*, *started*, *ended*,
	*expected_start*, *expected_end*, *expected_nodes*, *array*, *task*, *restarts*,
	*time_suspended*.

	*state* is *pending*, *running*, *suspended*, *completing*, or an ending listed in
	*ramify-submit*(1). For a pending job *reason* is *resources*, *priority*,
	*reservation*, *unavailable_nodes*, *throttle*, *partition_down*, *dependency*, *held*,
	*begin_time*, *configuration*, *paused* or *starting*.

*jobs --plan* lists the 10,000 waiting jobs that are nearest to a start, and counts
the rest in *jobs_left_out*. Beyond 10,000 entries, a range of tasks takes one.

*explain* adds, for a job that waits for nodes
	*needs*, *requirements* (each with *requirement*, *removed* and *left*),
	*blocking_jobs*, *jobs_ahead*, *reservations*, *unavailable_nodes* and
	*suggestions*.

A node
	*name*, *state*, *reason*, *cpus*, *free_cpus*, *memory*, *free_memory*,
	*gpus*, *free_gpus*, *weight*, *features*, *partitions*, *jobs*.

	*state* is *idle*, *mixed*, *allocated*, *reserved*, *draining*, *drained*,
	*not_responding*, *down*, *returning*, *full*, *upgrading* or *incompatible*.
	*full* means that the node's daemon has no file descriptors for another job, and
	*incompatible* that the host has another version of Ramify installed than the
	controller. Each node is listed with its daemon's version.

A reservation
	*name*, *nodes*, *start*, *end*.

A line of *log*
	*time*, *subject*, *text*.

*jobs --plan*
	*now*, *jobs*, *nodes*, *reservations*.

*usage*
	*since*, *until*, *groups*, *total*, *excesses*. The total has *jobs*, *runs*,
	*cpu_hours*, *cpu_hours_used*, *cpu_efficiency*, *gpu_hours*, *memory* and
	*peak_memory*, and a group also its *name*, *partition* or *account*. An excess has
	*job*, *name*, *runs*, *resource* (*cpus*, *memory* or *time*), *given*, *used* and *enough*.

# EXIT STATUS

0, or 125 if the command could not be carried out. *wait* returns a job's.

# LIMITS

A cluster has up to 1,000 reservations.

# SEE ALSO

*ramify-submit*(1), *ramify-up*(1), *ramify-run*(1)
