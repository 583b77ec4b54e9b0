ramify.conf(5)

# NAME

ramify.conf - a cluster's nodes and partitions

# SYNOPSIS

*ramify config check* [_file_] [*--json*]

*ramify config detect* [*-H* _hosts_ | *--hostfile* _file_] [*-o* _file_]

# DESCRIPTION

The file has the syntax of _slurm.conf_, so a site's own loads unchanged. It is
named by *--config* or *RAMIFY_CONFIG*.

A line holds _Key_*=*_value_ pairs. Keys may be in any letter case, and values in
quotes. *#* begins a comment, a backslash at the end continues a line, and
*Include* _file_ reads another, relative to this one. The name *DEFAULT* sets
values for the nodes or partitions after it.

*check* prints the partitions, and lists the keys that change no allocation and
those that Ramify does not know. If there are mistakes it prints up to 20, each
with its file and line, and exits with 125. It warns, as *ramify up* does, of each
key under *NOT OBEYED*, and of what is probably not meant, such as a key that is
nearly one that Ramify knows. With *--json*, *ignored* holds both lists, and
*unknown* the keys of the second.

*detect* asks each host, or this machine, for its hardware and writes such a
file. The features are the architecture, and those of *intel*, *amd*, *avx2*,
*avx512*, *amx*, *sve*, *gpu*, *nvidia_gpu*, *amd_gpu* and *intel_gpu* that apply.
It overwrites no file.

# THE CLUSTER

These keys may stand anywhere in the file, and several may share a line.

*SelectType*
	With *select/linear* a job gets whole nodes, and memory is counted only with
	*CR_Memory*. The default is *select/cons_tres*, and *select/cons_res* is the same.

*SelectTypeParameters*
	A comma-separated list. The default is *CR_Core_Memory*.

	*CR_CPU*, *CR_Core* and *CR_Socket* give a job just its CPUs, whole cores or whole
	sockets. Even with *CR_CPU*, two jobs never get threads of the same core. With
	*\_Memory* at the end, jobs wait for memory and are held to it. Without it,
	*--mem* only rules out nodes that have less.

	*CR_ONE_TASK_PER_CORE* makes *--ntasks-per-core=1* the default. *CR_LLN* prefers,
	among nodes of one weight, those with the most free CPUs. *CR_Pack_Nodes* fills
	each of a job's nodes with ranks before the next, unless *--distribution* says
	*cyclic* or *NoPack*.

*DefMemPerCPU*, *DefMemPerNode*, *DefMemPerGPU*
	In mebibytes, for a job that states no memory. For a job with GPUs the last
	takes precedence.

*DefCpuPerGPU*
	For a job that has GPUs and states no CPUs. *JobDefaults* may hold this key and
	*DefMemPerGPU*, as a comma-separated list.

*MaxMemPerCPU*, *MaxMemPerNode*
	In mebibytes. A job over the first gets more CPUs, and one over the second is
	refused.

*OverTimeLimit*
	The minutes that a job may run past its time limit, or *UNLIMITED*. Expected
	starts and ends, and *--signal*, count from the later time.

*MaxTasksPerNode*, *MaxArraySize*
	The most ranks that a job has on a node, and the bound on an array's indexes.
	Unlike in Slurm, they have no defaults.

*SlurmdTimeout*
	For how many seconds a node that does not respond keeps its jobs. The default is
	300, and 0 stands for a year.

*JobRequeue*, *MaxBatchRequeue*
	With *JobRequeue=1*, a batch job has *--requeue* unless it says otherwise. Unlike
	in Slurm, the default is 0. Such a job runs again after at most *MaxBatchRequeue*
	losses of a node, by default 5.

*MinJobAge*
	For how many seconds *squeue* can show a job that has ended. The default is 300.

*PurgeJobAfter*
	Forget each job so long after its end, as *ramify prune* does. As in
	_slurmdbd.conf_, it is *12hours*, *90days* or *6months*, and a bare number counts
	months. It is applied every hour. By default, or with *NONE* or 0, jobs are kept.

# NODES

*NodeName*
	A host list, such as *n[01-16]*.

*NodeAddr*, *NodeHostname*
	The name that *ssh*(1) is given for each node. *NodeAddr* takes precedence. The
	default is the node's name.

*CPUs*, *Boards*, *Sockets*, *SocketsPerBoard*, *CoresPerSocket*, *ThreadsPerCore*
	Each is 1 by default, and *CPUs* their product. If *CPUs* counts the cores, a
	core is one CPU. *--ntasks-per-socket* relies on *Sockets*, which follows from
	*CPUs* and *CoresPerSocket* if it is left out. *Procs* stands for *CPUs* on a line
	without that.

*CoreSpecCount*, *CpuSpecList*
	Cores that no job gets: so many from the ends of the sockets, or those that hold
	CPUs such as *0,8-9*. CPUs are numbered by socket, then core, then thread.

*RealMemory*
	In mebibytes. Without it, the node's memory is not counted.

*MemSpecLimit*
	The mebibytes of that memory that no job gets.

*Features*, *Feature*
	A comma-separated list of names, for constraints.

*Gres*
	A comma-separated list of *gpu:*[_type_*:*]_count_. Devices are numbered in that
	order, unless *gres.conf* gives another. Other resources, such as *dcu:4*, only pick nodes for
	*--gres* in *ramify-sbatch*(1).

*Weight*
	Nodes of lower weight are used first. The default is 1.

*State*, *Reason*
	With *DOWN*, *DRAIN*, *FAIL* or *FUTURE* the node is not used until
	*ramify resume* names it. A line *DownNodes=*_hosts_ does the same.

A line *NodeSet=*_name_ with *Nodes* or *Feature* names a group for partitions.

# GRES.CONF

If a file of this name lies beside the configuration, its lines with *Name=gpu*
give the types of the GPUs, by *NodeName*, *Type*, and *File*, *MultipleFiles* or
*Count*. Devices are numbered from 0 in the order of their files. If they do not
add up to a node's *Gres*, that is used, with a warning. *AutoDetect* and *Flags*
are ignored, and *Cores* and *Links* are warned of.

# PARTITIONS

If the file defines no partition, all nodes form one called *all*. A partition
may have its own *SelectTypeParameters*, *OverTimeLimit*, defaults and memory limits.

*PartitionName*, *Nodes*
	Its name, and a host list, which may hold node sets and *ALL*.

*Default*
	*YES* for jobs that name no partition. Otherwise they get the first.

*MaxTime*, *DefaultTime*
	As *--time* in *ramify-submit*(1). The second defaults to the first.

*MinNodes*, *MaxNodes*
	The fewest and the most nodes that a job may have.

*MaxCPUsPerNode*, *MaxCPUsPerSocket*
	The most CPUs that all of its jobs together have of a node, rounded up to whole
	cores. The second is counted over all the sockets, and a job gets cores of the
	least busy ones.

*OverSubscribe*, *Shared*
	With *FORCE*[*:*_n_], its jobs together may hold _n_ times a node's cores, and each
	gets the least used ones. The default _n_ is 4. With *YES*[*:*_n_], that holds for
	jobs with *--oversubscribe* in *ramify-sbatch*(1). A node never runs such jobs
	beside others, a job with *--exclusive* never shares, and memory and GPUs are
	never shared. With *EXCLUSIVE*, each job gets whole nodes.

*Exclusive*
	With *NODE* or *TOPO*, each job gets whole nodes. So it does with *ExclusiveTopo=YES*.

*LLN*
	*YES* is as *CR_LLN*.

*PriorityTier*
	Jobs of a higher tier go first, whatever their own priority. The default is 1.

*State*, *Alternate*
	With *DOWN* its jobs wait, and with *DRAIN* new ones are refused. *INACTIVE* does
	both. In the last two states, new jobs go to the partition that *Alternate* names.

*ReqResv*
	With *YES*, a job must name a reservation.

*Hidden*
	With *YES*, *sinfo* shows it only if asked to.

# NOT OBEYED

Each of these brings a warning, unless its value asks for nothing, as *OFF* does:

- Preemption and gang scheduling, and a *SchedulerType* without backfill.
- Accounts, QOS, licences, and limits on who may use a partition.
- Priorities by a job's size, partition, QOS or resources.
- Slurm's plugins, and the site's prologs and epilogs.
- *TopologyPlugin*, *TmpDisk*, *AllowSpecResourcesUsage*, *RestrictedCoresPerGPU*,
  *FrontendName*, *RequeueExit*, *ResvOverRun* and *VSizeFactor*.
- The site's defaults for binding, frequencies, *--open-mode*, *--kill-on-bad-exit*
  and *--wait*.

# LIMITS

A file has up to 64 MiB, a cluster 1,048,576 nodes and a node 65,535 CPUs. GPUs
of several types can be told apart on a node with up to 64.

# EXAMPLE

```
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 RealMemory=256000
NodeName=n[01-32] Features=rack1,ib
NodeName=g[1-4] Features=rack2,ib,cuda=12.4 Gres=gpu:a100:4 Weight=10
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0 DefMemPerCPU=2000
```

# SEE ALSO

*ramify-up*(1), *ramify-run*(1), *ramify-submit*(1)
