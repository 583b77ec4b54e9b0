ramify-timeline(1)

# NAME

ramify-timeline - draw where the time of a launch went

# SYNOPSIS

*ramify timeline* _file_ [*--svg* _out_]

# DESCRIPTION

Reads the events that *ramify run --events* _file_ wrote, or standard input if
_file_ is *-*. For each stage it prints the median and the slowest time among
the hosts that finished it, a bar, and the three slowest hosts.

If the step failed, the second line gives the *cause* from the event log, such as
*out_of_memory* or *host_lost*. Logs of older releases have no cause.

If the step may restart, each attempt gets a line with its hosts, its times and
the cause of its failure. The stages are those of the first attempt.

A bar is *#* up to the median and *-* up to the slowest. A full bar is the
longest stage of the launch, and *>* marks a later stage that took longer.

Hosts that did not finish a stage follow as folded lists, then the signals, the
notices and the failure. The page stays short for any number of hosts: a list is
cut at 160 bytes and a message at 600, and of over twelve signals and notices it
shows the first six, the last six and the failure.

# OPTIONS

*--svg* _out_
	Also write a self-contained SVG drawing to _out_. With *-*, print the SVG in
	place of the text.

	The drawing adds a row on a time axis for each of the 24 slowest hosts, and
	one for the median host if there are more. Hosts that did not finish come
	first, then those that were last to enter the first fence or, without one, to
	spawn. If the launch finished, the axis covers at most 1.5 times its length.

*-h*, *--help*
	Print a summary.

# STAGES

*starting agents*
	From the launcher's start until the host's agent is in the tree. It includes
	ssh, for this host and those above it.

*preparing*
	The agent reads the topology, and sets up the cgroup and the PMIx server.

*spawning*
	The agent starts the host's ranks.

*rank start-up*
	Until all the host's ranks have entered their first fence: loading the
	program and its libraries, and the first part of *MPI_Init*.

*waiting for others*
	Until the last host has entered that fence. No hosts are named, since those
	that wait longest were the fastest.

*first fence*
	From then until the host has the other hosts' data.

*running*
	Until the host's last rank has ended.

*ending*
	From the end of the step's last rank until the launcher is done.

If no host entered a fence, as without MPI, *running* follows *spawning*. The
launch lasts until the last host begins *running*.

# INPUT

The format is in _docs/events.md_ in Ramify's sources. Blank lines, CRLF, a byte
order mark, and unknown events, fields and stages are skipped. So is a last line
that was cut off, with a note. A line may hold 64 MiB and nest 64 deep.

# EXIT STATUS

0 if the timeline was drawn, however the step ended. 125 if _file_ cannot be
read, is malformed, has a newer version or does not hold exactly one step, or if
_out_ cannot be written.

# EXAMPLE

```
ramify run --events launch.jsonl -H n[1-64] ./hello
ramify timeline launch.jsonl --svg launch.svg
```

# SEE ALSO

*ramify*(1), *ramify-run*(1)
