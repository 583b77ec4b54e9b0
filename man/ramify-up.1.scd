ramify-up(1)

# NAME

ramify-up, ramify-reload, ramify-backup, ramify-down - start, change and end a cluster

# SYNOPSIS

*ramify up* [*--config* _file_] [*--virtual-hosts* [_count_]] [*--force*] [*--state* _dir_] [*--foreground* | *--* _command_...]

*ramify reload* [*--config* _file_] [*--force*] [*--state* _dir_]

*ramify backup* [*--state* _dir_] _file_

*ramify down* [*--state* _dir_]

# DESCRIPTION

*up* starts a controller on this machine and a daemon on each node. They run as
the caller, and serve nobody else. The controller starts up to 16 daemons at
once through *ssh*(1), and each that has joined starts more. Every node must be
able to reach the controller and the other nodes over TCP. Ramify brings itself to
a node that lacks it: see *RAMIFY_BRING_SELF* in *ramify-run*(1).

Alone, *up* returns when each node has come up or failed to, and names the
failures. It succeeds if any node is up. The controller tries the others again
every 15 seconds.

With a _command_, *up* sets *RAMIFY_CLUSTER*, runs the command, goes down and
returns the command's status. Unless a state directory is named, it uses a
temporary one and removes it.

If the controller has died, *up* starts another, with the same file unless it is
given one. The daemons and their jobs have run on, and report to it. If the
controller is just exiting, or the cluster is going down, *up* waits for that.

*down* cancels the running jobs, and ends the daemons and the controller, even
if the file or the database is damaged. Batch jobs that have not started stay
queued for the next *up*, as do reservations, drained nodes and the history.
While any is queued, an *up* with no file serves the last one again.

## Changing and upgrading

*reload* moves the cluster to its file as that is now, and to the Ramify that
runs the command. *scontrol reconfigure* does the same. So does SIGHUP to the
controller, with whatever is now at the path that the controller was started by;
its outcome goes to the log.

The new Ramify first checks the file and the database's format, and no job
starts meanwhile. Nothing changes if either is bad, if that Ramify cannot run, or
if a running job would lose its node, a CPU, a GPU or memory. Otherwise the
controller executes the new Ramify and keeps its process id. Commands wait for
it and do not fail. Idle daemons follow at once, and busy ones when they can.

*reload* prints the file's warnings, and the pending jobs that no longer fit.
Those stay queued, and run if a later file lets them. It returns when the nodes
have reported, but waits at most 10 seconds, and 1 second for a node that was
absent before. A silent node's *SlurmdTimeout* counts anew.

The controller of release 0.1.0 cannot reload. Run the new *ramify reload* on its
host and outside any job: it checks the file, stops that controller and starts
another. Only the old release's commands can fail in that moment.

## Backing up

*backup* writes a consistent copy of _queue.db_ to _file_, whether the cluster is
up or not. The copy holds the jobs' scripts and environments, so only its owner
may read it. To restore it, run *down*, move _queue.db_ aside together with
_queue.db-wal_ and _queue.db-shm_, copy _file_ to _queue.db_, and run *up*.

The copy's pending batch jobs are held, since they may have run since it was
made; see *ramify release*. Its running jobs end as *node_fail*. New jobs get
ids that no job has had, as long as _next-job_ is kept.

## As a service

The packages hold two units for *systemd*(1), which run *up --foreground*:

_ramify@.service_
	For root to enable, as *systemctl enable --now ramify@*_user_. It reads
	variables from _/etc/default/ramify_, and lets a user other than root linger.

_ramify.service_
	For a user to enable, as *systemctl --user enable --now ramify*, after
	*loginctl enable-linger*. It reads _~/.config/default/ramify_.

Set *RAMIFY_CONFIG* there. *systemctl reload* runs *reload*. *stop* and *restart*
end only the controller, and spare the daemons and the jobs; to end those too,
run *down*. The units look for *ramify* in _/usr/local/bin_ and _/usr/bin_. From
the archive, link _bin/ramify_ into the former, and copy the unit from
_lib/systemd_.

# OPTIONS

*--config* _file_
	The nodes and partitions, as *ramify.conf*(5) describes. For *up* the default is
	*$RAMIFY_CONFIG*, or else the hosts of the caller's job in Slurm, PBS, LSF or
	Grid Engine, or else this machine. The manager's own *srun*, *pbs_tmrsh*,
	*pbsdsh*, *blaunch* or *qrsh* then takes the place of ssh. For *reload* it is
	what the cluster serves.

*--force*
	Take a file although running jobs use what it removes. The jobs of a removed
	node end as *node_fail*. Those of a node that has shrunk run on.

*--foreground*
	Be the controller, and log to standard error. It keeps running while no node is
	up, and at first tries the absent ones again every few seconds. It tells
	systemd when it is ready or reloading, as *sd_notify*(3) describes.

*--virtual-hosts* [_count_]
	Run every daemon on this machine: one for each node of the file or, with
	_count_, that many copies of this machine, named *v1*, *v2* and so on.

*--ssh-args* _arguments_
	Give these to ssh on the way to each node, as *ramify-run*(1) does.

*--state* _dir_
	The state directory. The default is *$RAMIFY_CLUSTER*, or else
	_/var/tmp/ramify-UID_, with _-job-ID_ after it in another manager's job. It must
	be the caller's own, and on a local disk: *up* refuses NFS, Lustre, GPFS, CIFS,
	sshfs and their like, where SQLite's write-ahead log is not safe.

# SIGNALS

*SIGHUP*
	The controller reloads.

*SIGTERM*, *SIGINT*
	The controller exits with 0. The daemons and the jobs run on.

# ENVIRONMENT

*RAMIFY_NODE_SCOPE*
	With *yes*, this machine's daemons leave the systemd service that started them
	for scopes of their own, so that the service can be restarted. The units set it.

# FILES

In the state directory:

_queue.db_
	The queue and its history, in SQLite, with format version 3. A file of version
	1 or 2 is converted. One that is damaged or newer is refused and left as it is.

_contact_
	The controller's addresses and the cluster's secret, while it is up.

_next-job_
	The lowest id that a new job may get, even with another _queue.db_.

_last-setup_
	What the cluster served when it last went down.

_accounts_
	The accounts that *sacctmgr add* has added. See *ramify-sacct*(1).

_controller.pid_, _controller.log_
	The controller's process id, and its errors, reloads and exits. The log may be
	rotated by renaming it.

A directory never has two controllers, whatever is removed from it. While one
runs, *systemd-tmpfiles*(8) spares the directory. If anything else removes
_queue.db_, _contact_, _next-job_, _controller.pid_ or the whole directory, the
controller writes them again within 2 seconds. Nothing guards a cluster that is
down, so keep a lasting one outside _/var/tmp_.

# EXIT STATUS

0, the status of _command_, or 125 for Ramify's own failures.

# LIMITS

One machine plays up to 1,024 virtual hosts. A host has 20 seconds to start its
daemon. A daemon that has no controller and nothing running exits after an hour, or
after 30 days if it has the ends of jobs to report.
The check of a reload may take 30 seconds.

# EXAMPLES

```
ramify up --config /etc/slurm/slurm.conf --virtual-hosts
ramify up -- sh -c 'ramify submit --array 1-100 job.sh && ramify wait'
/opt/ramify-new/bin/ramify reload
```

# SEE ALSO

*ramify*(1), *ramify-submit*(1), *ramify-queue*(1), *ramify.conf*(5)
