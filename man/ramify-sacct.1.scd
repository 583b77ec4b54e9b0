ramify-sacct(1)

# NAME

ramify-sacct - Ramify's versions of sacct, sstat, seff, sacctmgr and sshare

# DESCRIPTION

These print what Slurm 24.11 prints when it has an accounting database. They read
the queue of a Ramify cluster, which must be up. Where no cluster is up and Slurm
is configured, each runs the site's own command.

## What is measured

Each node measures the batch step, every numbered step, and the processes given
to *ramify adopt*, which are the step *extern*. It reports them however the step
ends, and keeps the report while the controller is away. The figures come from
*wait4*(2) and _/proc_, so they are the same with cgroups of either version, or none.

A task is a rank, or the batch script, with all the processes that it starts. One
that leaves both its parent and its process group counts for the node's first task.
The batch step includes *srun* itself, but none of the ranks that it starts.

[[ *Field*
:[ *Holds*
|  TotalCPU, UserCPU, SystemCPU
:  The CPU time of all of a step's tasks. For a job, the sum of its steps, also with *-X*
|  MaxRSS, MaxRSSNode, MaxRSSTask
:  The peak memory of the largest task, and which that is
|  AveRSS, AveCPU
:  The mean of the tasks' peaks, and of their CPU times
|  MinCPU, MinCPUNode, MinCPUTask
:  The least CPU time of a task, and which that is
|  TRESUsageInMax, Min, Ave, Tot
:  The same for *cpu* and *mem*. *Tot* is the sum over the tasks
|  CPUTime, AllocTRES, ReqMem
:  What was given or asked for, whether it was used or not

The figures have these limits:

- The peak of a single process is exact, however brief. It is the resident size,
  which includes mapped files but not the page cache of *read*(2) and *write*(2).
  A page that several tasks share counts for each.
- The sum of a task's processes is sampled, with the pages that they share counted
  once. Samples are 0.2 s apart at first, and 5 s from an age of 50 s on. They
  are rarer where they would take over 1% of a CPU.
- A task that is smaller than Ramify's agent, and ends before the first sample,
  shows the agent's size, which is about 10 MB.
- CPU time lacks the children of a process that ignores SIGCHLD, since the kernel
  keeps no record of them. That of an adopted process is sampled, and counts from its adoption.
- A lost node leaves the figures of its last report. If it returns, those of its
  steps are corrected, and the job's too if the script ran there.
- Where nothing is known, as for a job that release 0.1.0 ran, the fields are
  empty. The three CPU times of the job's own line are then 00:00:00, because
  tools fail on an empty one.
- Virtual memory, page faults, disk transfers and energy are not measured.

## Columns

A field may be written in any case, or cut short: it is then the first of
*--helpformat* that begins so. *ALL* stands for every field. *JobName%30* gives a
width, *%-30* aligns to the left, and *%0* fits any value. A text that does not
fit ends in *+*. Options that take a list may be repeated, and add up.

In users' text, such as a job's name, a control character becomes a space and the
delimiter of *-p* or *-P* becomes *\_*. *--json* gives the text unchanged.

# SACCT

*sacct* [_option_...]

Lists jobs, each with its batch step and the steps that it started. The tasks of
an array that have not started share a line, such as *17\_[4-9]*. *CANCELLED* is never
followed by a uid, which Snakemake would not understand. A job is *RUNNING* until its nodes are clear.
A requeued job shows the latest of its runs that the options admit, and with *-D*
all of them. An earlier run is *NODE_FAIL* if it lost a node, and otherwise
*REQUEUED*. The whole history is searched, but for what *ramify prune* has removed.

## The time window

[[ *Given*
:[ *-S defaults to*
:[ *-E defaults to*
|  Neither -j nor -s
:  Midnight
:  Now
|  -j
:  1970
:  Now
|  -s
:  Now
:  -S
|  -j and -s
:  1970
:  -S if it is given, or else now

A job is shown if it was eligible or ran within the window. So a job that is held,
or waits for a dependency or for *--begin*, is shown only if *--jobs* names it.
With *-s*, a job must have been pending, running or suspended within the window,
or have ended in it.

A time is such as *2030-01-31T18:00*, *01/31*, *013130*, *18:00* (today's), *noon* or
*now-2days*. *SLURM_TIME_FORMAT* decides how times are printed.

; options sacct

# SSTAT

*sstat* [_option_...] [_job_]

Lists the steps that run, with what they have used so far. Name the script as
*17.batch*. It also takes the fields of *sacct*.

The figures are those of each node's last report, and are empty until the first.
A node reports when a step's peak has grown by 6%, or its CPU time by an eighth
and at least 1 s. It reports any smaller change within 30 s.

; options sstat

# SEFF

*seff* _job_

Prints a job's state and size, and how much of its CPUs and memory it used. The
exit status is 2 if there is no such job.

The CPU efficiency is TotalCPU over the product of the CPUs and the time that the
job ran, which is not cut to whole seconds here. The memory is the sum over the
job's nodes of each one's peak. That is the largest step's TRESUsageInTot there,
or what its steps held at once if a sample found more. A last line warns if the job
still runs, or has lost a node.

For an array's id, it prints the first task and then sums up those that have
ended. Name another task as *17\_3*.

; options seff

# SACCTMGR

A cluster has one user, accepts any account and any QOS, and sets no limits on
them. Some tools submit only with an account that *sacctmgr* lists. It lists those
that were added, those of the cluster's jobs, and those in *SBATCH_ACCOUNT*,
*SALLOC_ACCOUNT* and *SLURM_ACCOUNT*.

*sacctmgr* *list*|*show* _entity_ [_name_...] [*WithAssoc*] [*where*] [_key_*=*_list_...] [*format=*_list_]
	The entity is *user*, *account*, *association*, *qos*, *cluster* or *tres*. The keys
	are *Name*, *User*, *Account*, *DefaultAccount*, *QOS*, *Type*, *Cluster* and *Partition*;
	every association meets the last two. The fields are Slurm's, and those of
	limits are empty.

*sacctmgr add account* _name_..., *sacctmgr add user* _user_ *Account=*_list_
	Add the accounts to the file _accounts_ in the cluster's state directory. Edit
	that file to remove one. A limit such as *MaxJobs=* is refused, and so is another
	user. Adding a cluster or a QOS does nothing, and says so.

*sacctmgr ping*
	Show whether the controller answers.

; options sacctmgr

# SSHARE

*sshare* [_option_...]

Lists the same accounts, with equal shares and no usage.

; options sshare

# SEE ALSO

*ramify-squeue*(1), *ramify-sbatch*(1), *ramify-queue*(1)
