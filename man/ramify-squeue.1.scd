ramify-squeue(1)

# NAME

ramify-squeue - Ramify's versions of squeue, sinfo, scancel, sbcast and scontrol

# DESCRIPTION

These show and control a Ramify cluster with Slurm's options and output. Each
exits with 1 when it fails. The commands of *ramify-queue*(1) show more detail,
and can print JSON.
Where no cluster is up and Slurm is configured, each runs the site's own command.

# SQUEUE

*squeue* [_option_...]

A waiting job's reason is one of Resources, Priority, Dependency, JobHeldUser,
BeginTime, JobArrayTaskLimit, Reservation, ReqNodeNotAvail, BadConstraints and
SystemFailure.

; options squeue

## squeue: Fields

; fields squeue

# SINFO

*sinfo* [_option_...]

; options sinfo

## sinfo: Fields

; fields sinfo

# SCANCEL

*scancel* [_option_...] [_job_...]

A job is such as *17*, *17\_3* for a task of an array, or *17.0* for a step.

; options scancel

# SBCAST

*sbcast* [_option_...] _source_ _target_

Copies a file to every node of the caller's job.

; options sbcast

# SCONTROL

*scontrol show* *hostnames*|*hostlist*|*hostlistsorted* [_list_]
	Expand or fold a host list, by default the job's. These need no cluster.

*scontrol show* *job*|*node*|*partition* [_name_]
	For a waiting job, *Explanation=* gives the scheduler's own reason.

*scontrol show config*, *scontrol ping*
	Show the cluster's name and the limits of its queue, or whether its
	controller answers.

*scontrol* *hold*|*release* _job_...
	Keep jobs from starting, or let them start again.

*scontrol* *requeue*|*requeuehold* _job_...
	End a batch job's run as *scancel* would, and queue it again under the same id,
	held or not. A script may do so for itself, even once its time limit has
	brought SIGTERM, but not after *scancel*. Its output files are emptied unless it
	has *--open-mode=append*. A job that has ended cannot be requeued.

*scontrol update* *JobId=*_job_ _key_*=*_value_...
	Change *Name*, *Comment*, *Priority*, *Nice*, *StartTime*, *ArrayTaskThrottle*
	or *TimeLimit*. A running job's limit can be raised, up to its partition's
	limit and the start of any other reservation.

*scontrol update* *NodeName=*_hosts_ *State=DRAIN* *Reason=*_text_ | *State=RESUME*
	As *ramify drain* and *ramify resume*.

*scontrol write batch_script* _job_ [_file_|*-*]
	Copy the script of a job that has not ended, by default to _slurm-JOB.sh_.

; options scontrol

# SEE ALSO

*ramify-sacct*(1), *ramify-sbatch*(1), *ramify-queue*(1)
