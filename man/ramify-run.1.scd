ramify-run(1)

# NAME

ramify-run - start a parallel program and wire up its MPI ranks

# SYNOPSIS

*ramify run* [_option_...] _program_ [_argument_...] [*:* [_option_...] _program_ [_argument_...]]...

# DESCRIPTION

Starts copies of _program_, called ranks, on one or many hosts, and waits for
them. One such launch is a step. Every rank is offered PMI-1, PMI-2 and PMIx at
once, so an MPI program needs no option that names its protocol.

Options end at the first word that is not one, or at *--*. A lone *:* begins
another program of the same step. Only *-n*, *--env* and *--chdir* may follow a
*:*, and they apply to that program alone. Before the first program, *--env* and
*--chdir* apply to all.

Other hosts are reached with *ssh*(1), which must log in without a prompt.
Ramify brings itself to those that lack it: see *RAMIFY_BRING_SELF*. In a job of
Slurm's, that Slurm's own *srun* takes the place of ssh. So does *pbs_tmrsh* or
*pbsdsh* in a job of PBS, *blaunch* in LSF, and *qrsh -inherit* in Grid Engine;
only mocks of these have been run. If the tool is missing, or a host is not the
job's, ssh is used with a warning.

The hosts are the first of these that there is:

. those of *-H*, *--hostfile* or *--virtual-hosts* _count_;
. the scheduler's choice from the file of *--config*;
. those of the job that the caller runs in, or of *--job*;
. those of a new job in the running cluster, for which the step may have to wait;
. those of the caller's job in Slurm, PBS, LSF or Grid Engine;
. the scheduler's choice from the file in *RAMIFY_CONFIG*;
. this machine.

Whichever it is either honours an option or refuses it. For instance, a list of
hosts has no features, so *-H* with *-C* is an error.

# OPTIONS

## Ranks and hosts

*-n*, *--ranks*, *--ntasks* _count_
	How many ranks run the program. The default is one for each slot, or one on
	each host with *-N*. Among several programs, it is 1.

*-H*, *--hosts* _list_
	The hosts to use, such as *n[01-04],big:8*. May be repeated. See *HOSTS*.

*--hostfile* _file_
	Read the hosts from _file_.

*--config* _file_
	Choose among the nodes of _file_, as if they were idle. See *ramify.conf*(5).

*--virtual-hosts* [_count_]
	Run _count_ agents on this machine as separate hosts, named *v1*, *v2* and so
	on. They form a real tree over loopback, and MPI sees separate nodes.
	With no _count_, do so for the hosts of *-H* or *--hostfile*, or for the nodes
	that are chosen from the file.

*-N*, *--nodes* _count_[*-*_most_]
	Use the first _count_ hosts, or up to _most_, and spread the ranks over them as
	evenly as their slots allow.

*--ranks-per-node*, *--ntasks-per-node* _count_
	Give every host _count_ slots, whatever the list says.

*--layout* *block*|*cyclic*
	With *block*, the default, each host gets consecutive ranks. With *cyclic*,
	ranks are dealt to the hosts in turn.

*--oversubscribe*
	Allow more ranks than slots. The surplus is shared evenly.

*--dry-run*
	Print each host with its ranks, and start nothing.

## With the scheduler

*-p*, *-C*, *--prefer*, *-w*, *--exclude*, *--reservation*, *--exclusive*,
*--mem-per-cpu*, *--gpus-per-node*, *-t*, *-J*, *--priority*, *-d* and *--hold* are
those of *ramify-submit*(1). So is what *-n*, *-N*, *--ranks-per-node*, *-c*, *--gpus-per-rank*, *--mem* and
*--oversubscribe* ask of the scheduler. With no file and no cluster, they are
checked against this machine. With a file but no cluster, the time limit acts as
*--timeout*, and neither CPUs nor GPUs are set aside.

*--state* _dir_
	Use the cluster in _dir_. See *ramify-up*(1).

*--job* _job_
	Run as a step of that job, from outside it.

*--overlap*
	Share the CPUs of the job's other steps, rather than wait for them.

## What ranks get

*-x*, *--env* _name_*=*_value_
	Set a variable. May be repeated. A bare _name_ only checks that the variable
	is set, since the whole environment is passed on anyway. In another manager's
	job, each node keeps its own *CUDA_VISIBLE_DEVICES* and the like, unless a
	_value_ is given here.

*-D*, *--chdir* _directory_
	Start the ranks in _directory_. The default is the current one.

*--copy* _file_
	Bring a file or a folder to every host, through that host's cache. It may be
	repeated. Without *--chdir*, the ranks start in a folder that holds the copies.
	A program that is among them runs from there, and brings the shared libraries
	that a host lacks, except glibc. Files that the ranks write there stay on their
	hosts. See _docs/copying.md_.

*--input* *0*|*all*|*none*
	Who reads standard input: rank 0 (the default), every rank, or none. The
	others read end of file.

*--preset torch*
	Set what torchrun does, for each attempt: *RANK*, *WORLD_SIZE*, *LOCAL_RANK*,
	*LOCAL_WORLD_SIZE*, *GROUP_RANK*, *GROUP_WORLD_SIZE*, *ROLE_NAME*, *ROLE_RANK*,
	*ROLE_WORLD_SIZE*, *TORCHELASTIC_RESTART_COUNT*, *TORCHELASTIC_MAX_RESTARTS*,
	*TORCHELASTIC_RUN_ID* and *TORCHELASTIC_USE_AGENT_STORE*.
	Unless the caller has set them, *MASTER_ADDR* is the host of
	rank 0, and *MASTER_PORT* a port that Ramify holds there for that rank.

*--literal*
	Treat *:* as an ordinary argument.

## Containers

*--container* _image_
	Run the ranks in a container, of which each host has one. _image_ is a squashfs
	or SIF file, an OCI or Docker archive, a folder, or a name in a registry. It
	travels to the hosts that cannot see it. The working directory is mounted, and
	the image's variables replace all but those of *--env*. Each host needs
	bubblewrap or Apptainer. See _docs/containers.md_.

*--mount* _source_[*:*_target_[*:ro*]]
	Show each host's file or folder _source_ in the container, at _target_ or else at
	its own path. With *ro* it is read-only. May be repeated.

## Binding

By default nothing is pinned. These options apply on each host, within the CPUs
that the caller's affinity mask and the host's cpuset allow. A CPU is a hardware
thread. Steps that share a machine are pinned to different cores. If the ranks
of a host do not all fit, none is pinned, and a warning says why.

*--bind* *none*|*thread*|*core*|*l3*|*numa*|*socket*
	Pin each rank to such a unit. With *l3*, *numa* and *socket* a rank gets
	every free core of the unit, and ranks of the step may share it.

*-c*, *--cpus-per-rank*, *--cpus-per-task* _count_
	Give each rank _count_ CPUs, rounded up to whole cores except with *--bind
	thread*. Alone, it implies *--bind core*.

*--bind-order* *packed*|*spread*
	Fill one socket or wide unit before the next, or deal the ranks to them in
	turn. The default is *spread* for *l3*, *numa* and *socket*, and otherwise
	*packed*.

*--bind-cpus* _list_[*:*_list_...]
	The CPUs of each rank of a host in turn, such as *0-3:4-7*. They are used
	even if another step holds them. A CPU that is not allowed is an error.

*--mem-bind* *none*|*local*|*preferred*|*interleave*
	Take memory only from the NUMA nodes of the rank's CPUs, from those first,
	or in turn from the nodes of all the allowed CPUs.

*--gpus-per-rank*, *--gpus-per-task* _count_
	Give each rank its _count_ nearest GPUs, through *CUDA_VISIBLE_DEVICES*,
	*ROCR_VISIBLE_DEVICES* or *ZE_AFFINITY_MASK*. If the caller has set that
	variable, only the GPUs in it are used. Too few is an error.

*--show-binding*
	Draw each host's cores and ranks on standard error. Set *HWLOC_SYNTHETIC* or
	*HWLOC_XMLFILE* to see the map of another machine; nothing is then pinned.

## Containment

*--mem* _size_
	Limit the memory of each host's ranks, with all that they start. A size is a
	number with *K*, *M*, *G* or *T*, in powers of 1,024; a bare number counts
	mebibytes, and 0 means no limit. The kernel enforces it where a cgroup allows,
	and otherwise Ramify samples. Exceeding it ends the step with status 137.

*--cgroup* *auto*|*v2*|*v1*|*none*
	What contains the ranks on each host. With *auto*, the default, it is a cgroup
	of whichever version is writable, or else the keeper, the agent's supervisor,
	alone. It has no effect in a cluster's job that has a cgroup.

## The step

*-l*, *--label*
	Begin each line of output with its rank, a colon and a space.

*--timeout* _time_
	End the step after _time_, with status 124. A time is a number of seconds,
	numbers with the units *ms*, *s*, *m*, *h* and *d* (*1h30m*), or
	a clock's reading (*1:30* is 90 seconds, *1:00:00* an hour). 0 means no limit.

*--stacks-on-timeout*
	When that time has passed, first print what *ramify stacks* would, on standard
	error. That can put off the end by up to 45 seconds. See *ramify-ps*(1).

*--grace* _time_
	How long ranks may take to end before they get SIGKILL. The default is 5
	seconds.

*-v*, *--verbose*
	Say how each host was started, linked and contained, which libpmix serves it,
	and whether a workaround for that library is off.

*--summary*
	At the end, print the peak memory and the CPU time, with the rank and host of
	each maximum. A rank's figures cover the children that it waited for, and the
	orphans in its process group. Other orphans count in the total CPU time, and
	what outlives the host's last rank may not count at all. A peak below the
	agent's own size, about 10 MiB, is known only as a bound.

*--events* _file_
	Record the step as JSON lines, which *ramify-timeline*(1) draws. If they
	cannot all be written, the step goes on but does not exit with 0. A reader
	may fall 16 MiB behind, and gets 2 seconds at the end to catch up.

*--debug-log* _directory_
	Have the agent on each host log what it does, and why, to
	_directory_/ramify-_job_._step_-_host_.log on that host. The directory is
	created if necessary. The file also receives what the agent's libraries
	write to standard error. Ramify logs no secret, no argument and no
	variable's value. A log that cannot be written causes a warning that names
	the host and the reason, and the step goes on.

## Outliving failures

_docs/long-jobs.md_ has the whole rules, and an example.

*--survive*
	Go on without a rank that dies, or a host that is lost. The other ranks are
	told, and fences finish without the dead. *MPI_Abort* still ends the step.

*--restarts* _count_
	Start a step that has failed again, up to _count_ times, once its processes
	are gone. A signal to *ramify*, a cancel and a time limit are final.

*--no-restart-on* _status_[*,*_status_...]
	It is final too if any rank exits with one of these, or the step does.

*--spares* _count_
	Keep the last _count_ hosts idle. At a restart, one replaces a host that is
	lost or has been the culprit twice. *-N* and *-n* count only the other hosts.
	With no spare left and *-N* _min_*-*_max_, the step goes on with fewer.

*--hang-timeout* _time_
	Fail the attempt with 124 if for so long nothing is printed and the ranks
	only wait, asleep or spinning in one MPI call. Ramify names the rank that
	holds up the others, its host and its function, or says that it cannot
	tell. A rank that computes is not hung. See _docs/inspecting.md_.

## The tree

*--fanout* _count_
	How many agents the launcher, and each agent, starts. The default is 16.
	Through the tool of PBS, LSF or Grid Engine, the launcher starts them all.

*--ssh-args* _arguments_
	Give these to ssh at every level of the tree, as in *--ssh-args '-p 2222'*.
	They are split as by a shell, and come before *RAMIFY_SSH_ARGS*. The option
	may be repeated.

*--transport* *tcp*|*pipe*|*ofi*
	With *tcp*, the default, a parent dials its child, and uses ssh's own pipe
	only if no address answers within half a second. With *pipe* it never dials.

	With *ofi* it dials through libfabric, and a host that cannot be reached so is
	an error. The caller's *FI_PROVIDER* and other *FI_\** variables apply on every
	host. The provider must have connected endpoints, as listed by *fi_info -t
	FI_EP_MSG*, and the hosts IPv4 addresses. Only the provider *tcp* is tested, and
	no RDMA provider has been run. Loading libfabric adds 0.2 seconds or
	more for each level of the tree. MPI's own messages are not affected.

*--pmix-data* *auto*|*whole*|*stored*
	What becomes of the data that a PMIx fence collects. With *whole* libpmix gets
	all of it, which takes some 35 times its size on every host. With *stored* the
	agent keeps it, and hands over only what ranks ask for. A get with
	*PMIX_IMMEDIATE* or *PMIX_RANK_UNDEF* may then miss other hosts' keys, and any get
	may see a value that was committed after the fence. *auto*, the default, means
	*stored* above 4 MiB or 8,192 ranks.

*--start-timeout* _time_
	How long a host may take to start its agent. The default is 20 seconds, and 0
	means for ever. Where an agent fails to start a host, the launcher then tries
	as long again.

*--link-timeout* _time_
	How long a host may be silent before it counts as lost. The default is 20
	seconds, or in a cluster its *SlurmdTimeout* if that is longer. 0 means for ever.
	Loading a rank's program may take three quarters of it.

# HOSTS

A host list holds names separated by commas or spaces. Brackets expand:
*r[1-2]n[08-10,12]*. A name or a pattern may end in *:*_slots_, and begin
with _user_*@*. An IPv6 address needs brackets before its slots: *[fd00::3]:4*.
A last entry *port=*_number_ gives the port of ssh on the hosts of that list.

A hostfile holds one such entry a line, in any of these spellings. Comments
begin with *#* or *//*, or lie between */\** and *\*/*.

```
n1 slots=4 max_slots=8    # Open MPI
n2:4                      # Hydra
n3                        # PBS: once for each slot
n3
^n4                       # Takes no ranks, as with slots=0
```

*slots*, *cpu*, *count*
	The number of slots. With *\** or *auto* the host has no count.

*max_slots*
	Counts only where *slots* is missing.

*user*, *username*, *port*
	The login and the port for ssh.

*ifhn*
	The host's name on MPICH's network. Its ranks get it in
	*MPICH_INTERFACE_HOSTNAME*.

*binding*
	The host's own *-bind-to*. Only *ramify-mpirun*(1) reads it.

*boards*, *sockets*, *cores*
	Ignored, since each host counts its own.

Slots are filled in the order of the list. A host named twice has two slots. A
host named once with no count has one slot, or as many as are needed: such hosts
share evenly the ranks that the others cannot hold, and the first ones take the
remainder. Names are compared without regard to letter case.

A host that gets more ranks than it has CPUs tells MPI to yield while it waits.

# WHAT A RANK INHERITS

Arguments and environment arrive byte for byte, and never pass through a shell.
Ranks have the caller's umask, ignored and blocked signals, and resource limits
(cut to the host's hard limits). A CPU mask that the caller has narrowed, as
with *taskset*(1), applies on every host that has any of those CPUs. A rank
holds four descriptors: the standard three and its PMI socket.

A *ramify run* inside a rank is an independent job. In a cluster it is another
step of the same job.

# STANDARD STREAMS

Every byte arrives. A slow reader slows the ranks that write, and a slow rank
slows the reading of input; neither delays signals or MPI's start-up.

Lines of up to 1 MiB are never mixed with another rank's. A longer line passes
in pieces. An unfinished line, such as a prompt, appears within about 0.1
seconds, or within 1 second while other ranks are printing. The others then wait
for its end. If that takes over 2 seconds or 8 MiB, or the rank has ended,
Ramify adds a newline and lets them go on. Unless *--label* is given, it adds none
after binary data: bytes with a NUL or another control character that text does
not hold. A step of one rank is passed on untouched.

Ranks write to pipes, so C's stdio buffers their output until they flush it.
Output and error each keep their order, but not with respect to each other.

What a rank gives to *PMIx_Log* for either stream, as Open MPI 5 does with its
errors, joins that stream. Behind a stalled reader, each host keeps 1 MiB of it
for each stream, and drops the rest without a message.

Output is lost in two more cases, each with a message. A process that a rank leaves
behind may write for 1 second after the host's last rank has ended. After a
signal or a timeout, the reader gets 2 seconds to catch up.

Input is read ahead, whether or not a rank wants it. In a *while read* loop, or
before a pager, use *--input none*.

# PMI

A request that cannot be granted gets an error reply, and a warning that names
the rank. Bytes that are no request at all end the step.

A rank that has begun to use PMI must finalize it. If it exits without, or while
a fence still waits for it, the step fails. So it does if a PMIx program ends
unfinalized and its wrapper still runs 3 seconds later. When a fence has waited
for 10 seconds, Ramify says which ranks are missing, and again after twice as
long each time.

If ranks start an MPI that never contacts Ramify, so that each is rank 0 of 1, a
warning names the likely cause.

# SPAWNING

*MPI_Comm_spawn* takes the free slots of the step's hosts, or of its job. Those
and the step's own make up *MPI_UNIVERSE_SIZE*. Hosts with no stated slots take
any surplus, and all do with *--oversubscribe*. While an earlier spawn holds
slots, a spawn waits for them for up to 10 seconds.

The info keys *host* (a list as for *-H*), *wdir* and *path* are obeyed.
*hostfile*, *add-host* and *add-hostfile* are refused.

Labels and messages number spawned ranks on from the step's last. They are not
pinned, and read no input. *--mem* holds for each spawn by itself.

Published names are shared by all ranks of the step, and by no others.

# SIGNALS

SIGINT, SIGTERM, SIGHUP and SIGQUIT are sent on to every process of the step, and
end it. A rank that ignores the signal gets SIGTERM too. When a rank fails, the
others get SIGTERM. What is left after *--grace* gets SIGKILL, and a SIGINT
skips that wait. A process that outlives SIGKILL by 3 seconds is reported, and
the step still ends.

SIGUSR1 and SIGUSR2 are sent on to the process group of each rank that has
started. SIGTSTP (Ctrl-Z) stops the ranks and then the launcher, and SIGCONT
resumes them. The clock of *--timeout* runs on meanwhile.

# EXIT STATUS

*0*
	Every rank exited with 0. With *--survive*, those that were killed or lost do
	not count, unless all were.

*1* to *255*
	The status of the rank that failed first, or its code for *MPI_Abort*.
	It is 1 if a rank exited with 0 too early. With *--survive* it is the highest
	status with which a rank exited, other than 129 to 192.

*124*
	The time given by *--timeout* passed, or the job's time limit, or the step hung
	for *--hang-timeout*.

*125*
	Ramify itself failed: a bad option or hostfile, a host that could not be
	reached or was lost, a missing directory, a malformed PMI message, output that
	could not be written, or a process that could not be killed.

*126*, *127*
	The program could not be run, or it or a shared library was not found.

*128* + _signal_
	The first rank to fail was killed by _signal_, or *ramify* received it. It is
	137 when memory runs out, 141 when the reader of the output goes away, and 143
	when the job or the step is cancelled.

# ENVIRONMENT

*RAMIFY_SSH*
	The remote shell, with its options, split at spaces. The default is *ssh*,
	or in a job of PBS, LSF or Grid Engine that manager's tool, which may also be
	named here. *ssh* is told to run the command with no prompt or terminal,
	whatever its configuration says of *RemoteCommand*, *RequestTTY*,
	*SessionType*, *StdinNull*, *ForkAfterAuthentication*, *LocalCommand* and
	*ExitOnForwardFailure*. The login shell may be like sh, csh or fish.
	_/usr/bin/ssh_ runs without *LD_LIBRARY_PATH*, unless *LD_PRELOAD* is set.

*RAMIFY_SSH_ARGS*
	More arguments for the remote shell, split as by a shell. Every command obeys
	it. A manager's tool does not get them, but the ssh that is tried after it does.

*RAMIFY_BRING_SELF*
	Unless a host has this version of Ramify at the same path, a copy is sent to its
	cache through the remote shell, and is used from there. *no* forbids that, as
	does any value but *yes*, *on*, *true* and *1*. Every command obeys it, and a
	cluster keeps the value that *ramify up* had. Nothing is sent through Slurm's
	*srun* or another manager's tool.

*RAMIFY_TRANSPORT*, *RAMIFY_PMIX_DATA*
	The defaults of *--transport* and *--pmix-data*. *srun* and *mpirun* obey them too.

*RAMIFY_DEBUG_LOG*
	The default of *--debug-log*. *srun* and *mpirun* obey it too.

*RAMIFY_LIBPMIX*
	The path of the libpmix that serves the ranks, in place of the one that Ramify
	was installed with. It must be release 4.2 or later, and exist on every host.
	The ranks use their own, which may be any from 3.2 on. Hosts with release 6
	cannot share a step with hosts that have an earlier one.

*PMIX_MCA_gds*
	The store in which PMIx ranks find each other's data. It is *hash*, unless this
	list names a store in shared memory that the serving libpmix has: *ds21* or
	*ds12* in release 4.2, *shmem2* in 5 and 6. The ranks then get that name and
	*hash*, and *-v* prints the choice. *ds21* more than halves a step's time if every
	rank does little but read every rank's data. Use it only if the ranks have
	libpmix 3 or 4, number a few thousand at most, and put no value above 4 MiB,
	which crashes libpmix.

*LD_LIBRARY_PATH*, *LD_PRELOAD*, *LD_AUDIT*
	The ranks get them as given, except that the directory of Ramify's PMI
	libraries ends the first. Ramify's own processes ignore them.

*RAMIFY_LIBPMI*
	With *no*, that directory is left out. See *ramify-libpmi*(7).

*RAMIFY_CACHE*, *RAMIFY_CACHE_LIMIT*
	The absolute path of each host's cache, and its size. The defaults are
	_~/.cache/ramify_ and *50G*. *ramify cache* lists this host's, and *ramify cache
	clear* removes all that is not in use.

*RAMIFY_CONTAINER_RUNTIME*
	*bubblewrap* or *apptainer*. By default, a host uses the first that it has.

*RAMIFY_LIBFABRIC*
	The path of the libfabric for *--transport ofi* on every host, if the system's
	loader does not find the right one by itself.

*RAMIFY_CONFIG*, *RAMIFY_CLUSTER*
	The default configuration file, and the cluster's state directory. If that
	cluster is down, the step fails: it does not run here instead.

*SLURM_JOB_NODELIST*, *PBS_NODEFILE*, *LSB_MCPU_HOSTS*, *LSB_DJOB_HOSTFILE*, *LSB_HOSTS*, *PE_HOSTFILE*
	The hosts of another manager's job, in the order in which they are looked for.

These are set in every rank:

*RAMIFY_RANK*, *RAMIFY_SIZE*
	The rank, from 0, and the number of ranks.

*RAMIFY_LOCAL_RANK*, *RAMIFY_LOCAL_SIZE*
	The same among the ranks of this host.

*RAMIFY_HOST*, *RAMIFY_NODE_RANK*
	This host's name as it was listed, and its index from 0.

*RAMIFY_HOSTFILE*
	A file with a line *NAME slots=COUNT* for each host of the step.

*RAMIFY_JOB*, *RAMIFY_STEP*
	The job's number, and the step's within it.

*RAMIFY_RESTART*
	The attempt, from 0.

*RAMIFY_COPIES*
	The folder that holds what *--copy* has brought.

*PMI_FD*, *PMI_RANK*, *PMI_SIZE*, *PMI_JOBID*, *PMIX_\**
	How MPI finds its launcher.

*RAMIFY_DEFAULTS*
	The names of the MPI settings that Ramify supplied because the caller had not
	set them. A nested launch drops those and chooses its own.

# LIMITS

A step has up to 1,048,576 hosts and 16,777,216 ranks, with up to 65,535 on one
host and 1,024 virtual hosts. A hostfile has up to 256 MiB, and its ranges name
up to 1,048,576 hosts in all. PMI-1 and PMI-2 keys
have up to 64 bytes and values up to 1,024. The dictionary as a whole has no
limit. A step spawns up to 65,535 times, and publishes up to 100,000 names of
64 MiB in all. It restarts up to 1,000,000 times, as long as it has read no more
than 64 MiB of standard input. A folder that is copied has up to 5,000,000 files.

# EXAMPLES

Six ranks on three hosts:

```
ramify run -H n1:2,n2:2,n3:2 -n 6 ./hello
```

One manager and eight workers in one *MPI_COMM_WORLD*:

```
ramify run --hostfile hosts -n 1 ./manager : -n 8 -x THREADS=2 ./worker
```

# SEE ALSO

*ramify*(1), *ramify-ps*(1), *ramify-submit*(1), *ramify-timeline*(1), *ssh*(1)
