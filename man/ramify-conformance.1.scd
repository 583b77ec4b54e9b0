ramify-conformance(1)

# NAME

ramify-conformance - check that an MPI library and a launcher work together

# SYNOPSIS

_prefix_*/share/ramify/mpi-tests/run* *--launcher* _command_ [_option_...] [_test_...]

# DESCRIPTION

Builds small C programs that check their own results, runs each under the
launcher, and prints a table. Any MPI and any launcher will do. In Ramify's
sources the command is *mpi-tests/run*. It needs Python 3.9 or later.

The tests are named _level_/_case_. The levels are *mpi*, *pmi1*, *pmi2*,
*libpmi*, *libpmi2* and *pmix*. A _test_ is a word or a glob, and chooses the names that hold it as whole
words: *pmix*, *spawn*, *mpi/ring*, *pmi?/names*. Without one, all tests run.

The tests that spawn need four free slots beyond the ranks.

# OPTIONS

A _command_ is split into words as a shell would, and nothing in it is expanded.

*--launcher* _command_
	The launcher, with its hosts. The runner adds *-n* _ranks_ _program_, and for
	two programs *:* and the second. A launcher named *srun* gets two programs by
	*--multi-prog*.

*--reference* _command_
	The MPI's own launcher, with the same hosts. Each test runs under it too.

*--mpicc* _command_
	The compiler for the MPI tests. The default is *mpicc*.

*--cc* _command_
	The compiler for the other tests. The default is *cc*.

*-n*, *--ranks* _count_
	The ranks in each test, 2 or more. The default is 4.

*--spawn-host* _host_
	The host that *mpi/spawn-host* asks for. By default the runner compares the
	hosts of a job with those of a larger one, to find a free slot.

*--timeout* _seconds_
	The limit for each launch, 60 by default. The launcher then gets SIGTERM, and
	SIGKILL 3 seconds later.

*--exclude* _test_
	Leave these tests out. May be repeated.

*--build-dir* _directory_
	Build the programs there and keep them, so that a failed test can be run by
	hand. Every host must see the directory. The default is a temporary directory in
	the working directory.

*--json* _file_, *--junit* _file_
	Also write JSON or JUnit XML. With *-* it goes to standard output, and the
	table to standard error.

*--list*
	Print the names of the chosen tests, and run nothing.

*-h*, *--help*
	Print a summary.

# RESULTS

A row holds the test's result, its result under the reference, how many hosts
had a rank that passed, the seconds that the launch took, and the reason. Each
failure's command and last 12 lines follow the table.

*passed*
	Every rank, spawned ones too, said that it passed, and the launcher exited
	with 0. Where a rank fails on purpose, the launcher ended the job and
	failed, with the code of an abort if there was one.

*FAILED*
	Anything else, a program that does not build and a timeout included.

*excused*
	It failed, and also failed under the reference. In JUnit XML it counts as
	skipped.

*skipped*
	The library or the launcher lacks something optional, which the note names.
	The *pmix* tests need *pkg-config* to find PMIx, and the *libpmi* and *libpmi2*
	tests need Slurm's headers and libraries to link with.

# JSON

One object, with *version* (1), *mpicc*, *launcher*, *reference*, *ranks*, *ok*,
*counts* by result, and *tests*.

A test has *name*, *result*, *reason* and *reference*. If it was launched it also
has *command*, *status* (null after a timeout), *hosts*, *seconds* and the last
8,000 characters of *output*. Its *reference* is null, or has the same fields
from *result* on.

# EXIT STATUS

0 if no test failed, 1 if one did, and 2 for wrong usage or a file that cannot be
written. A reference that cannot even start *sh* excuses nothing, and gives 1.

# EXAMPLES

On this machine, with each of three virtual hosts given three slots:

```
mpi-tests/run --launcher 'ramify run --virtual-hosts 3 -H v[1-3]:3'
```

Across hosts, beside the MPI's own launcher:

```
mpi-tests/run --mpicc mpicc.mpich --junit results.xml \\
    --launcher 'ramify run -H n1:3,n2:3,n3:3' \\
    --reference '/usr/bin/mpiexec.mpich -hosts n1:3,n2:3,n3:3'
```

Slurm's PMI-2 server:

```
mpi-tests/run --launcher 'srun -N 2 -K --mpi=pmi2' pmi2
```

# SEE ALSO

*ramify*(1), *ramify-run*(1)
