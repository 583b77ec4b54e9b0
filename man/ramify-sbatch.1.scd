ramify-sbatch(1)

# NAME

ramify-sbatch - request jobs with the options of Slurm's sbatch and salloc

# SYNOPSIS

*sbatch* [_option_...] [_script_ [_argument_...]]

*salloc* [_option_...] [_command_...]

# DESCRIPTION

These are *submit* and *alloc* of *ramify-submit*(1), with Slurm's options and
variables. They need a cluster, which *ramify up* starts. A cluster with no
configuration file accepts any partition. If no cluster is up and Slurm is
configured, the site's own commands run. Elsewhere *salloc* and *sbatch --wait*
start a cluster for as long as the job lasts.

*sbatch* reads the lines that begin with *#SBATCH*, up to the script's first
command, and warns of one that comes later. The command line overrides the
*SBATCH\_* variables, which override the script. Output goes to
_slurm-%j.out_, or for an array to _slurm-%A\_%a.out_. *ramify-srun*(1) lists
the fields, and missing directories are made. A script that begins with *#!/bin/bash -l* gets Ramify's commands
back on its *PATH* after the profile has run.

# SCRIPTS FOR PBS AND LSF

*sbatch* also reads *#PBS* and *#BSUB* lines, unless *--ignore-pbs* is given.
Where they disagree with an *#SBATCH* line, that one counts. A line that cannot
be translated is an error, or a warning if the script has *#SBATCH* lines too.
The script gets *PBS\_O\_WORKDIR*, and otherwise only Slurm's variables.

*#PBS*
	The options -a, -A, -d, -e, -h, -J, -N, -o, -p, -q, -r, -t, -v, -W depend, and -l with
	nodes, select, walltime, mem, pmem, ncpus, procs, ngpus, place and their
	like. A select may have one kind of chunk, and each chunk gets a node.

*#BSUB*
	The options -cwd, -e, -H, -i, -J, -m, -M, -n, -nnodes, -o, -P, -q, -W, -x
	and -R with span[ptile=N] or span[hosts=1]. Other parts of -R get a warning.

# HETEROGENEOUS JOBS

A line *#SBATCH hetjob*, or a *:* among the options, begins another component.
A job has at most 128. They start together, each on nodes of its own, and the
script runs on the first. *srun --het-group* chooses among them, and *mpirun*
uses them all.

Options that size a job or choose its nodes hold for their component. The rest
hold for the whole job, and are taken from the first component that has them.
The job has the shortest of the time limits, and cannot be an array.

Job *17* has the components *17+0*, *17+1* and so on, which also go by *17*,
*18* and so on. They can be listed singly, but are held, requeued and cancelled
only together.

# OPTIONS

; options sbatch

; options salloc

# ENVIRONMENT

A job gets these, each after *SLURM\_*: JOB\_ID, JOBID, JOB\_NAME,
JOB\_PARTITION, JOB\_NODELIST, NODELIST, JOB\_NUM\_NODES, NNODES,
JOB\_CPUS\_PER\_NODE, TASKS\_PER\_NODE, SUBMIT\_DIR, SUBMIT\_HOST, JOB\_USER,
JOB\_START\_TIME, JOB\_END\_TIME, TASK\_PID, and
CLUSTER\_NAME, which is *ramify*. Options that were given add theirs, such as
NTASKS, CPUS\_PER\_TASK and MEM\_PER\_NODE. A task of an array gets
ARRAY\_JOB\_ID, and ARRAY\_TASK\_ID, \_COUNT, \_MIN, \_MAX and \_STEP. A job that
has been requeued gets RESTART\_COUNT. A script's *TMPDIR* is made if its node
lacks it, and is otherwise _/tmp_.

A heterogeneous job gets HET\_SIZE, and each component's variables under such
names as JOB\_NODELIST\_HET\_GROUP\_1. The plain names are the first's.

# EXIT STATUS

0 once the job is stored, 1 if it is refused, and 255 for an option that cannot
be read. With *--wait*, and for *salloc*, it is the job's own exit code, or 1
if it has none.

# SEE ALSO

*ramify-srun*(1), *ramify-squeue*(1), *ramify-up*(1)
