"""Every fault ends the step soon, is named in one message, and leaves nothing.

Each test runs as root and as an ordinary user. The harness checks that no process, cgroup or file
remains. Running out of memory is in test_containment.py.
"""

import os
import re
import shutil
import signal

import pytest
from harness import WAIT, python, sh, taking
from lab.cgroups import frozen
from lab.programs import faulty_open_mpi_program, mpi_program, program_with_library

STUBBORN = sh(f"trap '' TERM; echo ready; {WAIT}")
# Comes after any fork, since a child bears its parent's name until it runs a program.
NAME_THE_RANK = "printf marked >/proc/$$/comm"

# Does over PMI-1 or PMI-2 what mpi-tests/faults.c does over PMIx.
PMI_RANK = python("""
    import os, sys
    version, fd = sys.argv[1], int(os.environ["PMI_FD"])

    def ask(pmi1, pmi2=None, news=None):
        request = f"{len(pmi2):<6}{pmi2}" if pmi2 and version == "2" else f"{pmi1}\\n"
        os.write(fd, request.encode())
        if news:
            os.write(1, news)
        os.read(fd, 4096)

    ask(f"cmd=init pmi_version={version} pmi_subversion={int(version == '1')}")
    ask("cmd=get_maxes", "cmd=fullinit;")
    ask("cmd=barrier_in", "cmd=kvs-fence;", news=b"in the fence\\n")
    if "unfinalized" not in sys.argv:
        ask("cmd=barrier_in", "cmd=kvs-fence;")
        ask("cmd=finalize", "cmd=finalize;")
""")


@pytest.fixture(params=["ompi", "pmi1", "pmi2"])
def mpi(request):
    """A rank that says "in the fence" when it is."""
    if request.param == "ompi":
        return [faulty_open_mpi_program()]
    return [*PMI_RANK, request.param[-1]]


def chain(ramify):
    """Two ranks on each of three hosts, each host below the last. Rank 3 is on the middle one."""
    return f"{ramify.hosts(3)} --fanout 1 -n 6 --input all"


def rank_3_runs(script, others):
    return [*sh(f'if [ $RAMIFY_RANK = 3 ]; then {script}; fi; exec "$@"'), "-", *others]


def install(lab, file, name, hosts):
    """Puts a file where only these hosts see it."""
    for host in hosts:
        shutil.copy(file, lab.path(f"/run/lab/tmp/{name}", host))


# Ranks that fail

def test_segfault_while_others_are_in_mpi_init(site, mpi):
    step = site.start(chain(site), rank_3_runs("read go; kill -SEGV $$", mpi))
    assert step.read_lines(5) == ["in the fence"] * 5
    output = step.finish(139, input=b"go\n")
    assert output.message == f"rank 3 on {site.host(2)} was killed by SIGSEGV"


def assert_rank_3_left_early(site, step):
    with taking(at_most=5):
        output = step.finish(1, input=b"go\n")
    assert output.message.startswith(f"rank 3 on {site.host(2)} exited with status 0 without "
                                     "entering a fence that other ranks wait in")


def test_exit_after_the_others_enter_the_fence(site, mpi):
    step = site.start(chain(site), rank_3_runs("read go; exit 0", mpi))
    assert step.read_lines(5) == ["in the fence"] * 5
    assert_rank_3_left_early(site, step)


def test_exit_before_the_others_enter_the_fence(site, mpi):
    step = site.start(chain(site), rank_3_runs(
        f"{NAME_THE_RANK}; echo ready; read leave; exit 0",
        [*sh('read leave; read go; exec "$@"'), "-", *mpi]))
    step.read_lines(1)
    marked, = step.processes.named("marked")
    step.tell("leave")
    assert marked.ends_within(30)
    assert_rank_3_left_early(site, step)


def test_exit_without_mpi_finalize(site, mpi):
    output = site.run(chain(site), rank_3_runs('exec "$@" unfinalized', mpi), status=1)
    assert output.message.startswith(
        f"rank 3 on {site.host(2)} exited without calling MPI_Finalize")


def test_program_dies_under_a_wrapper_that_runs_on(local):
    output = local.run(chain(local), rank_3_runs(
        f'"$@" unfinalized; {WAIT}', [faulty_open_mpi_program()]), status=1)
    assert output.message.startswith("rank 3 on v2 runs on, but the MPI program that it started")


def test_mpi_abort(site):
    output = site.run(chain(site), [mpi_program("abort", "ompi4")], status=7)
    assert output.message.startswith(f"rank 5 on {site.host(3)} aborted the step with code 7")


# Ranks that hang

def test_timeout_names_the_ranks_missing_from_the_fence(site):
    output = site.run(f"{chain(site)} --timeout 8s", [
        *sh(f'[ $RAMIFY_NODE_RANK = 1 ] && {WAIT}; exec "$0"'), faulty_open_mpi_program(),
    ], status=124)
    assert output.message == (f"the step timed out after 8s; ranks 2-3 on {site.host(2)} had not "
                              "entered the fence that the others wait in")


@pytest.mark.parametrize("version", ["1", "2"])
def test_timeout_names_the_rank_missing_from_a_pmi_fence(local, version):
    output = local.run(f"{chain(local)} --timeout 5s", rank_3_runs(WAIT, [*PMI_RANK, version]),
                       status=124)
    assert output.message == ("the step timed out after 5s; rank 3 on v2 had not entered the "
                              "fence that the others wait in")


@pytest.mark.slow
def test_long_wait_in_a_fence_is_noticed_and_may_still_end_well(local):
    with taking(at_least=10):
        step = local.start(chain(local), rank_3_runs("read go", [*PMI_RANK, "1"]))
        assert "rank 3 on v2" in step.read_message()
    assert step.finish(input=b"go\n").messages == []


def test_ranks_that_ignore_sigterm_are_killed_after_the_grace(site):
    step = site.start(f"{chain(site)} --grace 500ms", STUBBORN)
    step.read_lines(6)
    with taking(at_least=0.5, at_most=4):
        step.launcher.signal(signal.SIGTERM)
        step.finish(143)


@pytest.mark.parametrize("redirection", [
    pytest.param("", id="holding the output"), pytest.param(">&- 2>&-", id="detached"),
])
@pytest.mark.parametrize("status", [0, 3])
def test_setsid_child_ends_with_the_step(site, redirection, status):
    step = site.start(f"{chain(site)} --grace 1h", sh(
        f"setsid --fork sh -c 'echo up; {WAIT} {redirection}'; read go; exit {status}"))
    assert step.read_lines(6) == ["up"] * 6
    with taking(at_most=4):
        step.finish(status, input=b"go\n")


@pytest.mark.parametrize("host", [pytest.param(2, id="inner"), pytest.param(3, id="leaf")])
def test_process_that_cannot_be_killed_is_reported_once(site, host):
    step = site.start(f"{chain(site)} --grace 100ms", sh(
        f"[ $RAMIFY_RANK = {2 * host - 1} ] || {WAIT}; {NAME_THE_RANK}; echo $$; read never"))
    pid, = step.read_lines(1)
    with frozen(*step.processes.named("marked")), taking(at_least=3):
        step.launcher.signal(signal.SIGTERM)
        output = step.wait(143)
    report, ending = output.messages
    assert ending == "the step was ended by SIGTERM"
    assert re.match(rf"{site.host(host)}: process {pid} \(.+\) outlived SIGKILL in state D, "
                    r"waiting in \w+", report)
    step.assert_nothing_is_left()


# Ramify's own processes and links

def test_killed_launcher_takes_every_rank_with_it(site):
    step = site.start(f"{chain(site)} --grace 1h", sh(
        f"trap '' TERM; sleep 1000 & {NAME_THE_RANK}; echo ready; wait"))
    step.read_lines(6)
    ranks = step.processes.named("marked")
    with taking(at_most=2):
        step.launcher.signal(signal.SIGKILL)
        assert [rank.ends_within(2) for rank in ranks] == [True] * 6
    step.finish(-signal.SIGKILL)


@pytest.mark.parametrize("host", [pytest.param(2, id="inner"), pytest.param(3, id="leaf")])
def test_killed_agent_is_named(site, host):
    step = site.start(chain(site), sh(f"echo ready; {WAIT}"))
    step.read_lines(6)
    step.processes.named("ramify-agent")[host - 1].signal(signal.SIGKILL)
    assert step.finish(125).message.startswith(f"lost the agent on {site.host(host)}: ")


def test_stuck_agent_is_killed_by_its_keeper(in_cgroups):
    step = in_cgroups.start("--virtual-hosts 2 --link-timeout 1s",
                            sh(f"echo $RAMIFY_HOSTFILE; {WAIT}"))
    hostfiles = step.read_lines(2)
    with frozen(step.processes.named("ramify-agent")[1]):
        assert step.wait(125).message.startswith("lost the agent on v")
        assert not any(map(os.path.exists, hostfiles))
        assert all(rank.ends_within(0) for rank in step.processes.named("sleep"))
    step.assert_nothing_is_left()


def test_host_that_falls_silent_is_blamed_alone(local):
    step = local.start(f"{chain(local)} --grace 100ms", sh(f"echo ready; {WAIT}"))
    step.read_lines(6)
    step.processes.named("ramify-agent")[2].signal(signal.SIGSTOP)
    step.launcher.signal(signal.SIGTERM)
    assert step.finish(143).messages == [
        "lost the agent on v3: it did not confirm that its ranks are gone; check there",
        "the step was ended by SIGTERM"]


@pytest.mark.slow
def test_link_goes_down(own_site, user):
    """Root waits for the default --link-timeout. That takes too long to do twice."""
    options = "" if user.uid == 0 else "--link-timeout 2s"
    # As with real ssh, no signal to the remote shell reaches the far side.
    step = own_site.start(f"-H n[1-3]:2 {options}", sh(f"echo ready; {WAIT}"),
                          env={"RAMIFY_SSH": "setsid --fork --wait ssh"})
    step.read_lines(6)
    with taking(at_most=30):
        own_site.machine.unplug("n2")
        output = step.finish(125)
    assert output.message.startswith("lost the agent on n2: ")


# Steps that cannot start

def test_program_is_missing_on_one_host(own_site):
    install(own_site.machine, shutil.which("sleep"), "x", ["n1", "n3"])
    output = own_site.run("-H n[1-3] --fanout 1", ["/run/lab/tmp/x", "1000"], status=127)
    assert output.message == ("rank 1 on n2: cannot start '/run/lab/tmp/x': "
                              "No such file or directory. Install it on that host, "
                              "or bring it with --copy")


def test_directory_is_missing_on_one_host(own_site):
    for host in ["n1", "n3"]:
        own_site.machine.run(["mkdir", "-m", "755", "/run/lab/tmp/d"], host)
    output = own_site.run("-H n[1-3] --fanout 1 -D /run/lab/tmp/d", sh(WAIT), status=125)
    assert output.message == (
        "rank 1 on n2: cannot enter the directory '/run/lab/tmp/d': No such file or directory. "
        "Create it on that host, or choose another with --chdir. "
        "--copy brings the files that the ranks need")


def test_library_is_missing_on_one_host(own_site):
    program, library = program_with_library()
    install(own_site.machine, library, library.name, ["n1", "n3"])
    message = own_site.run("-H n[1-3] --fanout 1 -x LD_LIBRARY_PATH=/run/lab/tmp", [program],
                           status=127).message
    assert message.startswith("rank 1 on n2") and library.name in message


def assert_unreachable(output, host, cause):
    assert output.message.startswith(f"cannot start an agent on {host}: ")
    assert cause in output.message
    assert "Check that this works without a prompt: " in output.message


def real_ssh_for_n2(ramify):
    """The variable that takes OpenSSH's client to n2, where no server runs."""
    script = ramify.cwd / "ssh"
    script.write_text("""#!/bin/sh
        case " $* " in *" n2 "*) exec /usr/bin/ssh -F none "$@" ;; esac
        exec /run/lab/bin/ssh "$@"
    """)
    script.chmod(0o755)
    return {"RAMIFY_SSH": str(script)}


def test_unknown_host(own_site):
    output = own_site.run("-H n1,nowhere,n3 --fanout 1", sh(WAIT), status=125)
    assert_unreachable(output, "nowhere", "Could not resolve hostname")


def test_advice_has_the_whole_remote_shell(local):
    output = local.run("-H nowhere", ["true"], status=125, env={"RAMIFY_SSH": "/bin/false -p 2"})
    assert "without a prompt: /bin/false -p 2 nowhere " in output.message


def test_start_timeout_of_zero_is_none(local):
    local.run("--virtual-hosts 2 --fanout 1 --start-timeout 0", ["true"])


def test_ssh_is_refused(own_site):
    output = own_site.run("-H n[1-3] --fanout 1", sh(WAIT), status=125,
                          env=real_ssh_for_n2(own_site))
    assert_unreachable(output, "n2", "Connection refused")


def test_ssh_is_silent(own_site):
    own_site.machine.firewall("tcp dport 22 drop")
    output = own_site.run("-H n[1-3] --start-timeout 2s", sh(WAIT), status=125,
                          env=real_ssh_for_n2(own_site))
    assert_unreachable(output, "n2", "no answer in 2s (--start-timeout)")


# Output that cannot be written

def test_reader_of_the_output_goes_away(site):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as unread:
        site.run(chain(site), ["yes"], stdout=unread, status=141)


def test_disk_of_the_output_is_full(site):
    with open("/dev/full", "w") as full:
        output = site.run(chain(site), ["echo", "lost"], stdout=full, status=125)
    assert output.message.startswith("cannot write standard output: No space left on device")
