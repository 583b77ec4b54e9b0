ramify-libpmi(7)

# NAME

ramify-libpmi - Ramify's PMI-1 and PMI-2 client libraries

# SYNOPSIS

*cc* _program.c_ *-I*_PREFIX_*/include/ramify* *-L*_PREFIX_*/lib/ramify* *-lpmi2*

*I_MPI_PMI_LIBRARY=libpmi2.so.0 ramify run* _program_

# DESCRIPTION

_lib/ramify/_ holds *libpmi.so.0* and *libpmi2.so.0*, which have the functions and
the binary interface of Slurm's. Ramify adds that directory to the end of each
rank's *LD_LIBRARY_PATH*, so a program that was linked with Slurm's libraries
gets these without relinking. A library that the caller's own path or the
program's *DT_RPATH* finds still comes first. Slurm's libpmi2 then works over
the socket, but Slurm's libpmi works only under Slurm. The program's
*DT_RUNPATH*, which is what *-rpath* usually makes, comes after Ramify's.

A rank maps its host's dictionary, and cannot write to it. A get reads that
memory and makes no system call. Puts are sent in batches of 32 KiB, at the
latest with the rank's next request. Other ranks see them after the next fence.
A program that the same rank runs later may not see them before that either.

Any thread may call any function between the initialization and the
finalization. A thread that waits in a fence does not hold up the others.

The libraries send each request over the socket in these cases:

- The launcher is not Ramify, or is a release with another layout of the
  dictionary. Threads then take turns, and a value of PMI-1 cannot hold a space.
- The rank connects to *PMI_PORT*, as a program started from an interactive
  shell does, or *ulimit -f* is set. Puts are still sent in batches.
- A rank gets a key that it has put since the last fence.
- The dictionary would take more than a sixteenth of the rank's *ulimit -v*.

With neither *PMI_FD* nor *PMI_PORT*, a process is rank 0 of 1. But libpmi fails
if *SLURM_STEP_NUM_TASKS* is above 1, since Slurm's would have found the others.

# ENVIRONMENT

*RAMIFY_LIBPMI*
	With *no*, ranks get the caller's *LD_LIBRARY_PATH* and *I_MPI_PMI_LIBRARY*
	unchanged. Use it for a program that needs another vendor's libpmi, such as
	Cray's, and finds that outside *LD_LIBRARY_PATH*.

*RAMIFY_LIBPMI_DIRECTORY*
	Ramify sets it to what it has added to *LD_LIBRARY_PATH*. A step that a rank
	starts takes that out again, and then adds its own.

*I_MPI_PMI_LIBRARY*
	With *libpmi2.so.0* or *libpmi.so.0*, Intel MPI uses that library in place of
	its own client. A full path to any *libpmi.so*, which sites set for Slurm's,
	is replaced with the path of Ramify's.

*RAMIFY_PMI_FD*
	*srun --mpi=none* sets it in place of *PMI_FD*, since Slurm's libpmi works
	there. Only libpmi reads it. In a site's own Slurm that option leaves the
	ranks with the site's libraries.

# DIFFERENCES FROM SLURM'S

- libpmi can publish names and spawn.
- *PMI_Get_appnum* gives the program's number, and not the job's.
- *PMI_KVS_Iter_first* sees only the pairs that a fence has made visible, and
  fails if not all of the dictionary is mapped. Each thread has one iterator.
- The socket stays open after the finalization, so a script can run one program
  after another.
- *PMI2_Job_Connect* is refused by Ramify's server.

# LIMITS

A key has up to 255 bytes, and a value up to 1,024. A client that uses the socket
alone has keys of up to 64 bytes.

# SEE ALSO

*ramify-run*(1), *ramify-conformance*(1)
