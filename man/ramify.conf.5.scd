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

*check* prints the partitions, and lists the keys that Ramify ignores. If there
are mistakes it prints up to 20, each with its file and line, and exits with 125.
It warns, as *ramify up* does, of what is probably not meant, such as a key that
is nearly one that Ramify knows.

*detect* asks each host, or this machine, for its hardware and writes such a
file. The features are the architecture, and those of *intel*, *amd*, *avx2*,
*avx512*, *amx*, *sve*, *gpu*, *nvidia_gpu*, *amd_gpu* and *intel_gpu* that apply.
It overwrites no file.

# NODES

*NodeName*
	A host list, such as *n[01-16]*.

*NodeAddr*, *NodeHostname*
	The name that *ssh*(1) is given for each node. *NodeAddr* takes precedence. The
	default is the node's name.

*CPUs*, *Boards*, *Sockets*, *SocketsPerBoard*, *CoresPerSocket*, *ThreadsPerCore*
	Each is 1 by default, and *CPUs* their product. If *CPUs* counts the cores, a
	core is one CPU. *--ntasks-per-socket* relies on *Sockets*.

*RealMemory*
	In mebibytes. Without it, the node's memory is not counted.

*Features*, *Feature*
	A comma-separated list of names, for constraints.

*Gres*
	*gpu:*[_type_*:*]_count_. On a node with several types, GPUs can be asked for
	only by number. Other resources, such as *dcu:4*, only pick nodes for
	*--gres* in *ramify-sbatch*(1).

*Weight*
	Nodes of lower weight are used first. The default is 1.

*State*, *Reason*
	With *DOWN*, *DRAIN*, *FAIL* or *FUTURE* the node is not used until
	*ramify resume* names it. A line *DownNodes=*_hosts_ does the same.

A line *NodeSet=*_name_ with *Nodes* or *Feature* names a group for partitions.

# PARTITIONS

If the file defines no partition, all nodes form one called *all*.

*PartitionName*, *Nodes*
	Its name, and a host list, which may hold node sets and *ALL*.

*Default*
	*YES* for jobs that name no partition. Otherwise they get the first.

*MaxTime*, *DefaultTime*
	As *--time* in *ramify-submit*(1). The second defaults to the first.

*MinNodes*, *MaxNodes*
	The fewest and the most nodes that a job may have.

*DefMemPerCPU*, *DefMemPerNode*, *MaxMemPerNode*
	In mebibytes. On a line of their own they apply to all partitions.

*OverSubscribe*
	With *EXCLUSIVE*, each job gets whole nodes.

*State*
	Unless it is *UP*, the partition's jobs are refused.

# LIMITS

A file has up to 64 MiB, a cluster 1,048,576 nodes and a node 65,535 CPUs.

# EXAMPLE

```
NodeName=DEFAULT Sockets=2 CoresPerSocket=16 RealMemory=256000
NodeName=n[01-32] Features=rack1,ib
NodeName=g[1-4] Features=rack2,ib,cuda=12.4 Gres=gpu:a100:4 Weight=10
PartitionName=main Nodes=ALL Default=YES MaxTime=2-0 DefMemPerCPU=2000
```

# SEE ALSO

*ramify-up*(1), *ramify-run*(1), *ramify-submit*(1)
