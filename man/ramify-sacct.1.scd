ramify-sacct(1)

# NAME

ramify-sacct - Ramify's versions of sacct, sstat, seff, sacctmgr and sshare

# DESCRIPTION

These print what Slurm 24.11 prints when it has an accounting database. They read
the queue of a Ramify cluster, which must be up. Where no cluster is up and Slurm
is configured, each runs the site's own command.

Ramify does not record what a job used. TotalCPU, UserCPU and SystemCPU are
00:00:00, ConsumedEnergy is 0, and MaxRSS and the other fields of usage are empty,
as in a Slurm that gathers nothing.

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

Lists the steps that run. It also takes the fields of *sacct*.

; options sstat

# SEFF

*seff* _job_

Prints a job's state, size and time. Its efficiencies are 0, and a last line says
why. The exit status is 2 if there is no such job.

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
