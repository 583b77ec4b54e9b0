ramify-squeue(1)

# NAME

ramify-squeue - Ramify's versions of squeue, sinfo, scancel, sbcast and scontrol

# DESCRIPTION

These show and control a Ramify cluster with the options and the output of
Slurm 24.11, so that tools which parse Slurm's output can parse theirs. The
commands of *ramify-queue*(1) explain more. Where no cluster is up and Slurm is
configured, each runs the site's own command.

Each exits with 1 when it fails. An error holds the phrase that tools look for,
such as *Invalid job id specified* or *Unable to contact slurm controller*, and
then says what to do.

Every field and every state of Slurm's is accepted. A field for something that
Ramify lacks, such as a federation, has Slurm's value for "not set". Of a filter
that is given twice, the last counts.

Control characters in names, comments and reasons are printed as spaces. Where a
format has a bar, a comma, a semicolon or a caret between its columns, that character is printed
as *\_* within such text. *--json* gives the text exactly.

*SLURM\_TIME\_FORMAT* chooses how times are printed: *standard*
(2030-01-31T18:00:00), *relative*, or a format for *strftime*(3).

# SQUEUE

*squeue* [_option_...]

Lists the jobs that have not ended. With *--states* it also lists those that
ended within the last *MinJobAge* seconds, by default 300; *sacct* has the rest.
A job that is unknown, or that ended before that, is an error if it is the only
one named.

Tasks of an array that wait for the same thing, or that were cancelled together
before they ran, share a line unless *--array* is given.

A job's state is PENDING, RUNNING, SUSPENDED or COMPLETING, and in the end
COMPLETED, FAILED, CANCELLED, TIMEOUT, OUT\_OF\_MEMORY or NODE\_FAIL. A waiting
job's reason is Resources, Priority, Dependency, JobHeldUser, BeginTime,
JobArrayTaskLimit, Reservation, ReqNodeNotAvail, PartitionDown, BadConstraints or
SystemFailure. The priority is 0 for a job that is held, and otherwise at least 1.

In *--format*, *%10j* is a column of 10 characters, *%.10j* is aligned to the
right, and *%#j* is as wide as its widest value. *%all* gives every letter. In
*--Format*, the same are *name:10* and *name:.10*; the default width is 20, and
text after the width follows the column. Unlike in Slurm, an unknown field is an
error.

; options squeue

## squeue: Fields

; fields squeue

## squeue: Fields of steps

With *--steps*, these come before the fields of the step's job.

; fields steps

# SINFO

*sinfo* [_option_...]

A node is idle, mixed, allocated, reserved, draining, drained or down. A star
marks one whose daemon is lost. As in Slurm, *--states=idle* also takes idle
nodes that are drained, and *--states=alloc* takes mixed ones.

The load, an average over five minutes, and the free memory are at most a minute
old. *--long* has the column RESERVATION only while the cluster has reservations.

; options sinfo

## sinfo: Fields

; fields sinfo

# SCANCEL

*scancel* [_option_...] [_job_...]

A job is such as *17*, *17\_3* or *17\_[3-5]* for tasks of an array, or *17.0* for
a step. It is no error to cancel a job that has ended or is unknown, but it is one
to signal it.

; options scancel

# SBCAST

*sbcast* [_option_...] _source_ _target_

Copies a file to every node of the caller's job.

; options sbcast

# SCONTROL

The words after *show* may be in any case and cut short, and a name may follow
*=*, as in *scontrol show JobId=17*. There is no interactive mode.

*scontrol show* *hostnames*|*hostlist*|*hostlistsorted* [_list_|_/file_]
	Expand or fold a host list, by default the job's. These need no cluster.

*scontrol show job* [_job_]
	Show the jobs that *squeue -t all* lists, or one of any age. The last line,
	*Explanation=*, is Ramify's own, and gives the scheduler's reason in words.

*scontrol show* *step*|*node*|*partition*|*reservation* [_name_]
	Show one, or all. Only the steps that run are shown.

*scontrol show config*
	Show the settings that hold for the whole cluster, such as *MinJobAge*,
	*MaxArraySize* and *SelectTypeParameters*.

*scontrol show* *licenses*|*federation*|*topology*|*burstbuffer*
	Answer as a Slurm does that has none.

*scontrol* *ping*|*version*|*completing*
	Tell whether the controller answers, the version, or which jobs are ending.

*scontrol reconfigure*
	As *ramify reload*. See *ramify-up*(1).

*scontrol wait\_job* _job_
	Succeed if the job runs. Its nodes are then ready.

*scontrol* *hold*|*release* _job_...
	Keep jobs from starting, or let them start again.

*scontrol* *requeue*|*requeuehold* _job_...
	End a batch job's run as *scancel* would, and queue it again under the same id,
	held or not. A script may do so for itself, even once its time limit has
	brought SIGTERM, but not after *scancel*. Its output files are emptied unless it
	has *--open-mode=append*. A job that has ended can be requeued for as long as
	its script is kept. The id of an array stands for the tasks that have not ended,
	or for all of them once all have.

*scontrol* *suspend*|*resume* _job_...
	Stop a running job's processes and its time limit, or let them go on. Unlike in
	Slurm, the job keeps its CPUs. A new step of it waits.

*scontrol update* *JobId=*_job_ _key_*=*_value_...
	Change a job, by the keys below. If one change is refused, none is made.

*scontrol update* *NodeName=*_hosts_ *State=DRAIN* *Reason=*_text_ | *State=RESUME*
	As *ramify drain* and *ramify resume*.

*scontrol create reservation* *ReservationName=*_name_ *Nodes=*_hosts_ [_key_*=*_value_...]
	As *ramify reserve*. It lasts from *StartTime*, by default now, for *Duration* or
	until *EndTime*, by default for ever. *Users*, *Accounts* and *Flags* are ignored.

*scontrol delete* *ReservationName=*_name_
	Delete a reservation.

*scontrol write batch_script* _job_ [_file_|*-*]
	Copy the script of a job that has not ended, by default to _slurm-JOB.sh_.

; options scontrol

## scontrol: Keys of a job

A key may be in any case, and cut short while it stays clear. These change any
job that has not ended:

*TimeLimit*, *EndTime*
	*TimeLimit=+10* and *TimeLimit-=10* change the limit by that much. A running
	job's limit can be raised, up to its partition's limit and the start of any
	other reservation. Only a running job takes *EndTime*.

*Priority*, *Nice*
	*Priority=0* holds a pending job, and takes no other key beside it.

*Name* (or *JobName*), *Requeue*, *ArrayTaskThrottle*
	*Requeue* is 0 for *--no-requeue*, or 1 for *--requeue*. The throttle holds for the whole array.

*Comment*, *AdminComment*, *Account*, *QOS*, *WCKey*, *Extra*, *Licenses*, *MailUser*, *MailType*
	These are only shown.

These change only a pending job. An empty value clears the dependencies, or a list
of nodes or features.

*StartTime* (or *EligibleTime*), *Dependency*
	A dependency that would make a job wait for itself is refused.

*StdIn*, *StdOut*, *StdErr*, *WorkDir*
	Standard error follows *StdOut*, unless it has a file of its own.

*Partition*, *ReservationName*, *Features*, *Prefer*, *ReqNodeList* (or *NodeList*), *ExcNodeList*
	Where the job may run.

*NumNodes* (or *ReqNodes*), *NumTasks* (or *ReqProcs*), *TasksPerNode*, *CPUsPerTask*, *NumCPUs*, *MinCPUsNode*
	Its size. *NumCPUs* sets the CPUs of each task, so it must be a multiple of
	the tasks.

*MinMemoryNode*, *MinMemoryCPU*, *Gres* (or *TresPerNode*), *ReqSockets*, *ReqCores*, *ReqThreads*, *OverSubscribe* (or *Shared*)
	What it needs of each node. One kind of memory replaces the other.

The last three groups are checked as in a new job, against the partition's
limits. A heterogeneous job takes none of them.

*Clusters*, *ClusterFeatures*, *Contiguous*, *CoreSpec*, *ThreadSpec*, *Deadline*,
*DelayBoot*, *MinTmpDiskNode*, *TimeMin*, *Switches*, *wait-for-switch*,
*SiteFactor* and *UserID* are accepted and ignored.

# SEE ALSO

*ramify-sacct*(1), *ramify-sbatch*(1), *ramify-queue*(1)
