"""Each back end contains, limits and measures a step or a job, for root and for an ordinary user.

Few kernels offer them all. `./dev vm` runs these tests on one that has all of cgroup v2.
"""

import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import WAIT, Ramify, python, sh
from lab import Unsupported, needs_true_memory_use
from lab.cgroups import V2, cgroup_of
from lab.machines import Machine
from lab.processes import wait_until
from lab.programs import public_ramify
from lab.systemd import booted_systemd
from queue_harness import Queue, running, until_opened

# Prints its step's directory, and waits for its input to end.
WHERE = sh('printf rank >/proc/$$/comm; echo "${RAMIFY_HOSTFILE%/*}"; read go; exit 0')


def holding(megabytes):
    """A command that holds so much memory for ever."""
    return f"dd if=/dev/zero of=/dev/null bs={megabytes}M"


@dataclass
class BackEnd:
    option: str
    title: str
    hierarchy: str | None = None
    cgroups: Path | None = None
    limits_memory: bool = False


@pytest.fixture(params=["v2", "v1", "none"])
def back_end(request, in_cgroups):
    """One that works in the test's parent cgroups, which are delegated to the user."""
    parents = in_cgroups.cgroups
    parents.delegate(in_cgroups.user)
    match request.param:
        case "v2" if parents.v2:
            return BackEnd("--cgroup v2", "cgroup v2", V2, parents.v2, parents.v2_offers("memory"))
        case "v1" if parents.v1:
            return BackEnd("--cgroup v1", "cgroup v1", "memory", parents.v1, True)
        case "none":
            return BackEnd("--cgroup none", "its keeper alone")
    raise Unsupported(f"cgroup {request.param} is not mounted here, or not writable")


def containment(output):
    """What -v says of each host."""
    return dict(re.findall(r"^ramify: (\S+): contained by (.+)$", output.stderr, re.M))


def mebibytes(name, text):
    number, unit = re.search(rf"{name}\D*([\d.]+) ([MG])iB", text).groups()
    return float(number) * {"M": 1, "G": 1024}[unit]


def test_verbose_names_the_back_end(in_cgroups, back_end):
    output = in_cgroups.run(f"-v --virtual-hosts 2 {back_end.option}", ["true"])
    assert containment(output) == {"v1": back_end.title, "v2": back_end.title}


@pytest.mark.parametrize("options", [
    pytest.param("-n 1", id="this machine"), "--virtual-hosts 2 --fanout 1",
])
def test_verbose_says_what_enforces_the_limit(in_cgroups, back_end, options):
    output = in_cgroups.run(f"-v {options} {back_end.option} --mem 1G", ["true"])
    how = "the kernel enforces --mem" if back_end.limits_memory else "--mem is enforced by sampling"
    assert set(containment(output).values()) == {f"{back_end.title}; {how}"}


@pytest.mark.parametrize("back_end", ["v2", "v1"], indirect=True)
def test_each_host_has_a_cgroup_named_like_its_directory(in_cgroups, back_end):
    step = in_cgroups.start(f"--virtual-hosts 2 --input all {back_end.option}", WHERE)
    directories = [Path(line) for line in step.read_lines(2)]
    cgroups = [cgroup_of(rank.pid, back_end.hierarchy) for rank in step.processes.named("rank")]
    assert {cgroup.relative_to(back_end.cgroups).parts[0] for cgroup in cgroups} == {
        directory.name for directory in directories
    }
    step.finish()
    assert not any(directory.exists() for directory in directories)


@pytest.mark.parametrize("back_end", ["none"], indirect=True)
def test_keeper_alone_makes_no_cgroup(in_cgroups, back_end):
    before = in_cgroups.cgroups.state()
    step = in_cgroups.start(f"--virtual-hosts 2 --input all --mem 1G {back_end.option}", WHERE)
    step.read_lines(2)
    assert in_cgroups.cgroups.state() == before
    step.finish()


@pytest.mark.parametrize("user", ["user"], indirect=True)
@pytest.mark.parametrize("version", ["v2", "v1"])
def test_cgroup_that_is_not_writable(in_cgroups, version):
    for cgroup in in_cgroups.cgroups:
        cgroup.chmod(0o555)
    output = in_cgroups.run("-v --virtual-hosts 1", ["true"])
    assert containment(output) == {"v1": "its keeper alone"}
    output = in_cgroups.run(f"--virtual-hosts 1 --cgroup {version}", ["true"], status=125)
    assert f"cgroup {version}" in output.message


@pytest.mark.parametrize("victim", ["ramify", "ramify-agent"])
def test_nothing_escapes_when_ramify_is_killed(in_cgroups, back_end, victim):
    step = in_cgroups.start(f"--virtual-hosts 2 --fanout 1 --mem 1G {back_end.option}", sh(
        f"setsid --fork sh -c 'trap \"\" TERM; echo up; {WAIT}'; {WAIT}"))
    step.read_lines(2)
    step.processes.named(victim)[0].signal(signal.SIGKILL)
    step.finish(-signal.SIGKILL if victim == "ramify" else 125)


def assert_out_of_memory(output, who):
    assert output.message.startswith(f"{who} ran out of memory: ")
    assert mebibytes("limit", output.message) == 64
    assert 60 <= mebibytes("peak", output.message) <= 300


@pytest.mark.parametrize("hog", [
    pytest.param(f"exec {holding(200)}", id="itself"),
    pytest.param(f"{holding(200)}; exit", id="its child"),
])
def test_rank_exceeds_the_limit(in_cgroups, back_end, hog):
    needs_true_memory_use()
    output = in_cgroups.run(f"--virtual-hosts 2 -n 4 --mem 64M {back_end.option}", sh(
        f"if [ $RAMIFY_RANK = 3 ]; then {hog}; fi; {WAIT}"), status=137)
    assert_out_of_memory(output, "rank 3 on v2")


def test_rank_exceeds_the_limit_with_whatever_back_end_the_site_gives(site):
    needs_true_memory_use()
    output = site.run(f"{site.hosts(3)} --fanout 1 -n 6 --mem 64", sh(
        f"[ $RAMIFY_RANK = 3 ] && exec {holding(200)}; {WAIT}"), status=137)
    assert_out_of_memory(output, f"rank 3 on {site.host(2)}")


def test_limit_is_for_each_host(in_cgroups, back_end):
    needs_true_memory_use()
    hold = python("""
        import os
        held = b"x" * 40_000_000
        os.write(1, b"holding\\n")
        os.read(0, 1)
    """)
    options = f"--input all --mem 64M {back_end.option}"
    step = in_cgroups.start(f"--virtual-hosts 2 -n 2 {options}", hold)
    step.read_lines(2)
    step.finish()

    reader, writer = os.pipe()
    with open(reader) as endless, open(writer, "w"):
        output = in_cgroups.run(f"--virtual-hosts 1 -n 2 {options}", hold, stdin=endless,
                                status=137)
    assert " on v1 ran out of memory: " in output.message


def test_sigkill_is_not_taken_for_lack_of_memory(in_cgroups, back_end):
    output = in_cgroups.run(f"--virtual-hosts 1 --mem 1G {back_end.option}", sh("kill -KILL $$"),
                            status=137)
    assert output.message == "rank 0 on v1 was killed by SIGKILL"


def test_summary_names_the_rank_of_each_maximum(in_cgroups, back_end):
    needs_true_memory_use()
    options = f"--virtual-hosts 3 --fanout 1 -n 6 --summary {back_end.option}"
    output = in_cgroups.run(options, sh(f"""
        case $RAMIFY_RANK in
          2) {holding(40)} count=1 status=none ;;
          5) ulimit -St 1; trap exit XCPU; while :; do :; done ;;
        esac
    """))
    memory, = [message for message in output.messages if message.startswith("peak memory: ")]
    cpu, = [message for message in output.messages if message.startswith("CPU time: ")]
    assert re.match(r"peak memory: \S+ MiB in rank 2 on v2(;|$)", memory)
    assert 40 <= mebibytes("peak memory", memory) < 60
    assert " in rank 5 on v3" in cpu


def test_summary_counts_orphans(local):
    needs_true_memory_use()
    output = local.run("--virtual-hosts 1 -n 2 --summary", sh(f"""
        [ $RAMIFY_RANK = 1 ] || exit 0
        mkfifo go
        (sh -c 'read go <go; exec {holding(40)} count=1 status=none' & echo $! >orphan)
        echo >go
        while [ -e /proc/$(cat orphan) ]; do :; done
    """))
    assert re.match(r"peak memory: \S+ MiB in rank 1 on v1", output.messages[0])
    assert 40 <= mebibytes("peak memory", output.messages[0]) < 60


@pytest.mark.parametrize("back_end", ["v2"], indirect=True)
def test_bound_ranks_cannot_leave_their_cpus(in_cgroups, back_end):
    if not in_cgroups.cgroups.v2_offers("cpuset"):
        raise Unsupported("cgroup v2 has no cpuset controller here")
    cpu = max(os.sched_getaffinity(0))
    output = in_cgroups.run(f"-n 1 --bind-cpus {cpu} {back_end.option}", python("""
        import os
        os.sched_setaffinity(0, range(os.cpu_count()))
        print(*os.sched_getaffinity(0))
    """))
    assert output.lines == [str(cpu)]


# Jobs in a cluster

ONE_NODE = "NodeName=n1 CPUs=4 RealMemory=1000"


def holding_idly(megabytes):
    """Like `holding`, in a program whose name is like those of Ramify's own processes."""
    return f"./ramify-x if=/dev/zero bs={megabytes}M count=1 | {WAIT}"


@pytest.fixture(params=["cgroup", "none"])
def node(request, in_cgroups):
    """A cluster whose daemon has a delegated cgroup, or can write none."""
    needs_true_memory_use()
    parents = in_cgroups.cgroups
    if request.param == "cgroup":
        parents.delegate(in_cgroups.user)
        if not parents.v1 and not parents.v2_offers("memory"):
            raise Unsupported("no cgroup with the memory controller is writable here")
    else:
        if not list(parents):
            raise Unsupported("the daemon's cgroups cannot be chosen here")
        for cgroup in parents:
            cgroup.chmod(0o555)
    shutil.copy("/bin/dd", in_cgroups.cwd / "ramify-x")
    with running(in_cgroups, ONE_NODE) as queue:
        queue.has_cgroup = request.param == "cgroup"
        queue.hierarchy = "memory" if parents.v1 else V2
        yield queue


with_cgroup = pytest.mark.parametrize("user, node", [("user", "cgroup")], indirect=True)
with_and_without_cgroup = pytest.mark.parametrize(
    "user, node", [("root", "cgroup"), ("user", "cgroup"), ("user", "none")], indirect=True)


def assert_limit_covers_all_steps(queue, by_kernel):
    step = f"ramify run -v -n 1 sh -c '{holding_idly(60)}'"
    job = queue.submit("-n 2 --mem 100M", f"{step} & {step}; wait")
    message = queue.do(f"wait {job}", status=137).message
    assert re.match(rf"job {job} ran out of memory in step {job}\.[01]: ", message)
    assert mebibytes("limit", message) == 100 <= mebibytes("peak", message)
    assert ("the kernel enforces --mem" in queue.output(job)) == by_kernel


@with_and_without_cgroup
def test_a_jobs_limit_covers_all_its_steps_whatever_their_names(node):
    assert_limit_covers_all_steps(node, by_kernel=node.has_cgroup)


@with_and_without_cgroup
def test_a_script_goes_on_after_its_only_step_has_run_out_of_memory(node):
    job = node.submit("--mem 64M", f"ramify run {holding(200)}; ramify run echo next $?")
    node.do(f"wait {job}")
    failure, after = node.output(job).splitlines()
    assert failure.startswith("ramify: rank 0 on n1 ran out of memory: ")
    assert (mebibytes("limit", failure), after) == (64, "next 137")


def start_outside_job(queue, name):
    """Starts a process outside any job, and returns it once it has this name."""
    ramify = queue.ramify
    script = f"printf {name} >/proc/$$/comm; echo; read never"
    process = ramify.machine.start([*ramify.cgroups.enter(), *ramify.user.become(), *sh(script)],
                                   cwd=queue.cwd, stdin=-1, stdout=-1)
    process.stdout.readline()
    return process


@with_cgroup
def test_a_jobs_steps_are_beneath_its_cgroup(node):
    node.submit("--mem 100M", "printf script >/proc/$$/comm; ramify run --cgroup none sh -c "
                f"'printf rank >/proc/$$/comm; {until_opened()}'; true")
    node.await_file("began-1")
    outsider = start_outside_job(node, "outsider")
    node.do(f"adopt 1 {outsider.pid}")
    steps = [cgroup_of(node.processes.named(name)[0].pid, node.hierarchy)
             for name in ["script", "rank", "outsider"]]
    assert [step.stem for step in steps] == ["step_batch", "step_0", "step_extern"]
    job, = {step.parent for step in steps}
    limit = job / ("memory.max" if node.hierarchy == V2 else "memory.limit_in_bytes")
    assert (job.name, int(limit.read_text())) == ("job_1", 100 * 2**20)
    node.open()
    assert outsider.wait() == -signal.SIGTERM
    wait_until(lambda: not job.exists())


@with_cgroup
def test_adoption_knows_the_clusters_processes_from_their_namesakes(node):
    node.occupy("")
    for own in [node.controller, *node.processes.named("ramify-node")]:
        assert "is part of the cluster" in node.do(f"adopt 1 {own.pid}", status=125).message
    namesake = start_outside_job(node, "ramify-node")
    for _ in range(2):
        node.do(f"adopt 1 {namesake.pid}")
    node.open()
    assert namesake.wait() == -signal.SIGTERM
    log = node.text("log 1").splitlines()
    assert sum("adopted process" in line and "(ramify-node)" in line for line in log) == 1


# Says who started it, and fails if it finds anything of its last run. Then it leaves things itself.
LITTER = """\
#!/bin/sh -e
directory=${RAMIFY_HOSTFILE%/*}
[ ! -e last ] || { read pid old <last; [ ! -e /proc/$pid/cwd ]; [ ! -e $old ]; }
[ ! -e $directory/litter ]
cat >/dev/null  # By the end of the input, the parent has closed what it needed for the start.
echo $PPID $(ls /proc/$PPID/fd | wc -l) >>parents
mkdir $directory/litter
setsid sleep 1000 >/dev/null 2>&1 &
echo $! $directory >last
"""


def write_litter(queue):
    (queue.cwd / "litter").write_text(LITTER)
    (queue.cwd / "litter").chmod(0o755)


def parents_of_litter(queue):
    return [line.split() for line in (queue.cwd / "parents").read_text().splitlines()]


@with_and_without_cgroup
def test_a_keeper_that_lasts_leaves_nothing_to_its_next_script(node):
    write_litter(node)
    large = "#" * 100_000  # It does not fit in a packet.
    node.submit("--array 1-8%1", f"{large}\nexec ./litter")
    node.do("wait 1")
    keepers = [pid for pid, _ in parents_of_litter(node)]
    assert len(set(keepers)) < len(keepers) == 8
    wait_until(lambda: not node.processes.named("ramify-idle"))


@with_and_without_cgroup
def test_an_agent_that_lasts_leaves_nothing_to_its_next_step(node):
    write_litter(node)
    node.submit("", """set -e
        (umask 077; ulimit -n 99; cd /; FIRST=yes ramify run --debug-log $OLDPWD/log true)
        logged=$(cat log/*)
        for step in $(seq 8); do
            echo | ramify run sh -c 'echo ${FIRST-no} $(umask) $(ulimit -n) $(pwd); exec ./litter'
        done >seen
        [ "$(cat log/*)" = "$logged" ]
        [ "$(uniq seen)" = "no $(umask) $(ulimit -n) $(pwd)" ]""")
    node.do("wait 1")
    agents, descriptors = zip(*parents_of_litter(node))
    assert len(set(agents)) < len(agents) == 8
    assert len(set(descriptors)) == 1


@with_cgroup
def test_idle_keepers_and_agents_may_be_killed(node):
    node.submit("", """set -e
        name() { cat /proc/$1/comm 2>/dev/null; }
        for victim in '$PPID' '$(cut -d" " -f4 /proc/$PPID/stat)'; do
            for signal in KILL TERM; do
                pid=$(ramify run sh -c "echo $victim")
                while name $pid | grep -qv ramify-idle; do sleep 0.01; done
                kill -$signal $pid || true
                while [ -e /proc/$pid/cwd ]; do sleep 0.01; done
            done
        done
        ramify run true""")
    node.do("wait 1")


@with_cgroup
def test_a_cgroup_is_kept_only_between_jobs_that_have_no_limit(node):
    if node.hierarchy == V2:
        raise Unsupported("only cgroup v1 can rename a cgroup")
    show = f"""own=$(echo {node.ramify.cgroups.v1}/ramify.node-*/job_*/step_batch.$PPID)
        job=${{own%/*}}
        echo ${{job##*/}} $(stat -c %i $job) $(cat $own/memory.limit_in_bytes) >>cgroups"""
    node.occupy("-n 4")
    for options, more in [("", ""), ("", ""), ("", ""), ("--mem 100M", ""), ("", ""),
                          ("", "echo 100M >$own/memory.limit_in_bytes"), ("", "")]:
        node.submit(f"-n 4 {options}", f"{show}; {more}")
    node.open()
    node.do("wait")
    lines = (node.cwd / "cgroups").read_text().splitlines()
    names, inodes, limits = zip(*map(str.split, lines))
    assert names == tuple(f"job_{job}" for job in range(2, 9))
    assert len(set(inodes)) < len(inodes) and inodes.count(inodes[3]) == 1
    assert len(set(limits)) == 1


def assert_next_daemon_kills_leftovers(queue):
    job = queue.submit(
        "", f"setsid -f sh -c 'printf left >/proc/$$/comm; {until_opened()}'; {WAIT}")
    queue.await_file(f"began-{job}")
    left, = queue.processes.named("left")
    daemon, = queue.processes.named("ramify-node")
    keeper, = queue.processes.named("ramify-keeper")
    step = cgroup_of(left.pid, queue.hierarchy)
    directory = Path(re.search(r"RAMIFY_HOSTFILE=([^\0]+)/hosts",
                               Path(f"/proc/{left.pid}/environ").read_text())[1])
    shutil.rmtree(f"/proc/{left.pid}/root{directory}")  # Only the keeper would remove it.
    daemon.signal(signal.SIGSTOP)
    keeper.signal(signal.SIGKILL)
    daemon.signal(signal.SIGKILL)
    queue.do(f"wait {job}", status=125)
    queue.do("resume n1")
    queue.do("run true")
    assert left.ends_within(0)
    wait_until(lambda: not step.parent.exists())


@with_cgroup
def test_a_new_daemon_kills_what_a_dead_one_left(node):
    assert_next_daemon_kills_leftovers(node)


@pytest.mark.parametrize("name", ["root", "nobody"])
def test_a_daemon_in_a_login_session_gets_a_scope_from_systemd(name):
    with booted_systemd() as systemd, systemd.login(name) as (user, cwd):
        queue = Queue(Ramify(Machine(), cwd, public_ramify(), user, systemd.cgroups))
        queue.hierarchy = V2
        (cwd / "nodes.conf").write_text(ONE_NODE)
        shutil.copy("/bin/dd", cwd / "ramify-x")
        queue.do("up --config nodes.conf --virtual-hosts")
        daemon, = queue.processes.named("ramify-node")
        scope = cgroup_of(daemon.pid, V2).parent
        assert re.fullmatch(r"ramify-node-\d+\.scope", scope.name)
        assert (f"user@{user.uid}.service" in scope.parts) == (name != "root")

        # As on a node that ssh has reached, nothing else is left of the user's login.
        session = cgroup_of(queue.controller.pid, V2)
        queue.controller.signal(signal.SIGKILL)
        wait_until(lambda: not queue.processes.named("ramify-control"))
        holders = [cgroup_of(each.pid, V2) for each in queue.processes.named("ramify-session")]
        assert holders == [session] * (name != "root")
        queue.do("up")
        assert_limit_covers_all_steps(queue, by_kernel=True)
        assert queue.processes.named("ramify-node") == [daemon]

        assert_next_daemon_kills_leftovers(queue)
        queue.do("down")
        wait_until(lambda: not list(scope.parent.glob("ramify-node-*")))


@pytest.mark.parametrize("unit", ["ramify@nobody", "ramify"])
def test_restarting_the_service_spares_its_jobs_and_their_limits(unit):
    with booted_systemd() as systemd, systemd.login("nobody") as (user, cwd):
        systemd.install_units(f"RAMIFY_CLUSTER={cwd}/state RAMIFY_CONFIG={cwd}/nodes.conf")
        systemctl = [*systemd.enter, "systemctl"]
        if "@" not in unit:
            subprocess.check_call([*systemd.enter, "loginctl", "enable-linger", "nobody"])
            systemctl = [*user.become(), "systemctl", "--user"]
        queue = Queue(Ramify(Machine(), cwd, public_ramify(), user, systemd.cgroups))
        (cwd / "nodes.conf").write_text(ONE_NODE.replace("n1", "n1 NodeAddr=localhost"))
        shutil.copy("/bin/dd", cwd / "ramify-x")
        subprocess.check_call([*systemctl, "start", unit])
        job = queue.occupy("--mem 50M")
        daemon, = queue.processes.named("ramify-node")
        for verb in ["restart", "reload", "stop", "start"]:
            subprocess.check_call([*systemctl, verb, unit])
        queue.open()
        queue.do(f"wait {job}")
        assert_limit_covers_all_steps(queue, by_kernel=True)
        assert queue.processes.named("ramify-node") == [daemon]
        queue.do("down")
