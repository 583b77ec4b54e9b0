ramify-up(1)

# NAME

ramify-up, ramify-down - start and end a cluster

# SYNOPSIS

*ramify up* [*--config* _file_] [*--virtual-hosts* [_count_]] [*--state* _dir_] [*--* _command_...]

*ramify down* [*--state* _dir_]

# DESCRIPTION

*up* starts a controller on this machine and a daemon on each node. They run as
the caller, and serve nobody else. The controller starts up to 16 daemons at
once through *ssh*(1), and each that has joined starts more. Every node needs
Ramify at the same path, and must be able to reach the controller and the other
nodes over TCP.

Alone, *up* returns when each node has come up or failed to, and names the
failures. It succeeds if any node is up. The controller tries the others again
every 15 seconds.

With a _command_, *up* sets *RAMIFY_CLUSTER*, runs the command, goes down and
returns the command's status. Unless a state directory is named, it uses a
temporary one and removes it.

If the controller has died, *up* starts another, with the same file unless it is
given one. The daemons and their jobs have run on, and report to it. To make a
cluster read a changed file, send its controller SIGTERM and run *up*. Changes
to a node's CPUs or GPUs take effect for binding only after *down*.

*down* cancels the running jobs, and ends the daemons and the controller. Batch
jobs that have not started stay queued for the next *up*, as do reservations,
drained nodes and the history. While any is queued, an *up* with no file serves
the last one again.

# OPTIONS

*--config* _file_
	The nodes and partitions, as *ramify.conf*(5) describes. The default is
	*$RAMIFY_CONFIG*, or else the hosts of the caller's job in Slurm, PBS, LSF or
	Grid Engine, or else this machine. The manager's own *srun*, *pbs_tmrsh*,
	*pbsdsh*, *blaunch* or *qrsh* then takes the place of ssh.

*--virtual-hosts* [_count_]
	Run every daemon on this machine: one for each node of the file or, with
	_count_, that many copies of this machine, named *v1*, *v2* and so on.

*--ssh-args* _arguments_
	Give these to ssh on the way to each node, as *ramify-run*(1) does.

*--state* _dir_
	The state directory. The default is *$RAMIFY_CLUSTER*, or else
	_/var/tmp/ramify-UID_, with _-job-ID_ after it in another manager's job. It must
	be the caller's own, and on a local disk.

# FILES

In the state directory:

_queue.db_
	The queue and its history, in SQLite, with format version 3. A file of version
	1 or 2 is converted. One that is damaged or newer is refused and left as it is.

_contact_
	The controller's addresses and the cluster's secret, while it is up.

_last-setup_
	What the cluster served when it last went down.

_accounts_
	The accounts that *sacctmgr add* has added. See *ramify-sacct*(1).

_controller.pid_, _controller.log_
	The controller's process id, and its own errors.

# EXIT STATUS

0, the status of _command_, or 125 for Ramify's own failures.

# LIMITS

One machine plays up to 1,024 virtual hosts. A host has 20 seconds to start its
daemon. A daemon that has no controller and nothing running exits after an hour, or
after 30 days if it has the ends of jobs to report.

# EXAMPLES

```
ramify up --config /etc/slurm/slurm.conf --virtual-hosts
ramify up -- sh -c 'ramify submit --array 1-100 job.sh && ramify wait'
```

# SEE ALSO

*ramify*(1), *ramify-submit*(1), *ramify-queue*(1), *ramify.conf*(5)
