"""Ramify in a job of PBS, LSF or Grid Engine, whose tools are mocks and whose hosts bar ssh."""

import shutil

import pytest

from harness import assert_hello
from lab.machines import HERE
from lab.processes import Descendants, wait_until
from lab.programs import RAMIFY, kvs_client, mpi_program
from shell_harness import Shell
from test_spawn import SAY_WHERE, family

TOOLS = ["pbs_tmrsh", "pbsdsh", "blaunch", "qrsh"]
WHERE = "sh -c 'echo $(hostname)'"
GPUS = "sh -c 'echo $(hostname):${CUDA_VISIBLE_DEVICES-none}:${ZE_AFFINITY_MASK-none}'"


class Job(Shell):
    """The shell of a job's script. The tool is where its manager installs it, and not on PATH."""

    def __init__(self, lab, cwd, tool, hosts="login n1 n1 n2", ssh=False):
        super().__init__(lab, cwd)
        self.folder = cwd / "the manager"
        for name in ["bin/lx-amd64", "aux", "barred"]:
            (self.folder / name).mkdir(parents=True)
        programs = self.folder / ("bin/lx-amd64" if tool == "qrsh" else "bin")
        self.tool = programs / tool
        self.tool.symlink_to(HERE / "manager")
        self.write("the manager/barred/ssh", "#!/bin/sh\necho ssh is barred >&2; exit 255\n")
        self.prologue = "" if ssh else 'PATH="$JOB_DIR/barred:$PATH"\n'

        slots = {host: hosts.split().count(host) for host in hosts.split()}
        nodes = self.folder / "aux/7.server"
        self.variables = {"JOB_DIR": str(self.folder)}
        if tool == "blaunch":
            pairs = " ".join(f"{host} {count}" for host, count in slots.items())
            self.variables |= {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": pairs,
                               "LSF_BINDIR": str(programs)}
        elif tool == "qrsh":
            nodes.write_text("".join(f"{h} {n} all.q@{h} UNDEFINED\n" for h, n in slots.items()))
            self.variables |= {"JOB_ID": "7", "PE_HOSTFILE": str(nodes),
                               "SGE_ROOT": str(self.folder), "ARC": "lx-amd64"}
        else:
            nodes.write_text("".join(f"{host}\n" for host in hosts.split()))
            self.write("the manager/pbs.conf", f"PBS_SERVER=server\nPBS_EXEC={self.folder}\n")
            self.variables |= {"PBS_JOBID": "7.server", "PBS_NODEFILE": str(nodes),
                               "PBS_CONF_FILE": str(self.folder / "pbs.conf")}

    def start(self, line):
        return super().start(self.prologue + line)

    def calls(self):
        log = self.folder / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def set_on(self, host, *variables):
        (self.folder / f"{host}.env").write_text("\n".join(variables) + "\n")

    def key_files(self):
        home = self.machine.path("/run/lab/home")
        return [*home.glob(".ramify-key-*"), *self.cwd.glob(".ramify-key-*")]


@pytest.fixture
def job_of(shared_lab, tmp_path):
    """Makes a job, and checks afterwards that it has left nothing."""
    jobs, files, processes = [], shared_lab.temporary_files(), Descendants()

    def make(*arguments, **options):
        jobs.append(Job(shared_lab, tmp_path, *arguments, **options))
        return jobs[-1]

    yield make
    wait_until(lambda: not list(processes))
    assert shared_lab.temporary_files() == files
    assert jobs[-1].key_files() == []


@pytest.fixture(params=TOOLS)
def job(request, job_of):
    return job_of(request.param)


@pytest.fixture(params=TOOLS[:2])
def pbs(request, job_of):
    return job_of(request.param)


@pytest.mark.parametrize("launcher", ["mpirun", "srun -n4", "ramify run --fanout 1"])
def test_hello_without_ssh(job, launcher):
    output = job.run(f"{launcher} {mpi_program('hello', 'ompi4')}")
    assert_hello(output, [1, 2, 1])
    assert output.stderr == ""
    assert [call.split()[:2] for call in job.calls()] == [["login", job.tool.name]] * 2


def test_the_link_through_the_tool_carries_a_whole_step(job):
    output = job.run(f"ramify run --transport pipe {kvs_client('pmi1')} 200 1000")
    assert "ok ranks=4 bytes_per_round=800000" in output.lines
    assert job.text("seq 300000 | ramify run --transport pipe -H n2 cat | wc -l") == "300000\n"


def test_space_in_the_install_path(job):
    folder = job.cwd / "it's my $HOME!"
    folder.mkdir()
    shutil.copy(RAMIFY, folder)
    assert job.run(f"./it*/ramify run -H n2 {WHERE}").lines == ["n2"]


def test_a_failing_tool_is_quoted(job):
    (job.folder / "n2.down").touch()
    message = job.run("ramify run sleep 1000", 125).message
    assert message.startswith(f"cannot start an agent on n2: {job.tool.name} exited with status ")
    assert f"saying '{job.tool.name}: " in message
    assert message.endswith("tried ssh, but ssh exited with status 255, saying 'ssh is barred'")


@pytest.mark.parametrize("tool", TOOLS)
def test_ssh_stands_in_for_a_failing_tool_that_the_user_did_not_name(job_of, tool):
    job = job_of(tool, ssh=True)
    (job.folder / "n2.down").touch()
    output = job.run(f"ramify run -H n1,n2 {WHERE}")
    assert output.lines == ["n1", "n2"]
    assert output.message.startswith("ssh starts the ranks on n2, outside the job's limits")
    assert f"saying '{tool}: " in output.message
    assert job.run(f"ramify up -- srun -w n2 {WHERE}").lines == ["n2"]
    assert "tried ssh" not in job.run(f"RAMIFY_SSH={tool} ramify run -H n2 true", 125).message


def test_arguments_for_ssh_pass_over_the_tool_and_reach_the_ssh_after_it(job_of):
    job = job_of("blaunch")
    job.write("the manager/barred/ssh", '#!/bin/sh\necho "got $1 $2" >&2; exit 255\n')
    assert job.run(f"ramify run --ssh-args '-p 2345' -H n2 {WHERE}").lines == ["n2"]
    (job.folder / "n2.down").touch()
    message = job.run("ramify run --ssh-args '-p 2345' -H n2 true", 125).message
    assert message.endswith("saying 'got -p 2345'")


def test_a_silent_tool_times_out(job):
    job.tool.unlink()
    job.write(job.tool, "#!/bin/sh\nexec sleep 1000\n")
    message = job.run("ramify run -H n2 --start-timeout 1s true", 125).message
    assert f"on n2: {job.tool.name} gave no answer in 1s" in message


def test_a_launcher_that_is_killed_leaves_no_task(job):
    processes = Descendants()
    step = job.start("ramify run sh -c 'echo up; exec sleep 1000' & echo $! >launcher; wait")
    assert [step.stdout.readline() for _ in range(4)] == [b"up\n"] * 4
    job.run("until test -s launcher; do :; done; kill -KILL $(<launcher)")
    step.communicate()
    wait_until(lambda: not list(processes))


def test_the_users_remote_shell_wins(job_of):
    job = job_of("blaunch", ssh=True)
    for line in ["RAMIFY_SSH=ssh ramify run", "mpirun -launcher ssh", "mpirun -bootstrap-exec ssh"]:
        output = job.run(f"{line} {WHERE}")
        assert (output.lines, output.stderr) == (["login", "n1", "n1", "n2"], "")
    assert job.calls() == []


def test_the_user_names_the_tool(job):
    output = job.run(f"RAMIFY_SSH={job.tool.name} mpirun {WHERE}")
    assert output.lines == ["login", "n1", "n1", "n2"]


@pytest.mark.parametrize("tool", TOOLS[1:])
def test_ssh_stands_in_for_a_missing_tool(job_of, tool):
    job = job_of(tool, ssh=True)
    job.tool.unlink()
    output = job.run(f"mpirun {WHERE}")
    assert output.lines == ["login", "n1", "n1", "n2"]
    assert f"{tool}, so ssh starts the ranks, outside the job's limits" in output.message
    assert job.run("mpirun -n 1 true").stderr == ""


def test_a_host_outside_the_job_is_reached_by_ssh(job_of):
    output = job_of("qrsh", ssh=True).run(f"ramify run -H n1,n5 {WHERE}")
    assert output.lines == ["n1", "n5"]
    assert output.message.startswith("n5 is not a node of this job, so ssh starts the ranks")


@pytest.mark.parametrize("tool", TOOLS)
def test_names_with_a_domain(job_of, tool):
    job = job_of(tool, "login.site.example n1.site.example")
    assert job.run(f"mpirun {WHERE}").lines == ["login", "n1"]
    assert job.run(f"mpirun -H login,N1 {WHERE}").lines == ["login", "n1"]
    assert len(job.calls()) == 2


def test_srun_takes_names_without_their_domain(job_of):
    job = job_of("blaunch", "login.site.example n1.site.example")
    assert job.run(f"srun -w $(hostname) {WHERE}").lines == ["login"]
    assert job.run(f"srun -x login {WHERE}").lines == ["n1"]
    assert job.run(f"srun -l -m arbitrary -w n1,login {WHERE}").lines == ["0: n1", "1: login"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_node_file_with_the_names_of_a_second_network(job_of, line_end):
    job = job_of("pbsdsh", "login n1")
    job.write("nodes", f"login-ib{line_end}n1-ib{line_end}")
    assert job.run(f"PBS_NODEFILE=$PWD/nodes mpirun {WHERE}").lines == ["login", "n1"]


def test_a_spawn_uses_the_tool(job_of):
    job = job_of("pbs_tmrsh", "login n1 n2")
    python, script = family(job.cwd, "spawn(2).Disconnect()", SAY_WHERE)
    assert job.run(f"mpirun -n 1 {python} {script}").lines == ["child 0 n1", "child 1 n2"]


def test_a_private_queue(job):
    job.set_on("n2", "CUDA_VISIBLE_DEVICES=GPU-own")
    job.write("farm", f"""
        srun -N3 {GPUS}
        sbatch --quiet --wait -w n2 -o out --wrap 'echo script $CUDA_VISIBLE_DEVICES'; cat out
        CUDA_VISIBLE_DEVICES=GPU-own srun -w login sh -c 'echo step $CUDA_VISIBLE_DEVICES'
        """)
    output = job.run("CUDA_VISIBLE_DEVICES=GPU-first ramify up -- sh farm")
    assert output.lines == ["login:GPU-first:none", "n1:none:none", "n2:GPU-own:none",
                            "script GPU-own", "step GPU-first"]
    assert output.stderr == ""


def test_a_private_queue_names_a_failing_tool(job):
    (job.folder / "n2.down").touch()
    message = job.run("ramify up -- true").message
    assert message.startswith(f"n2 is down: {job.tool.name} exited with status ")
    assert f"saying '{job.tool.name}: " in message


def test_an_interrupted_private_queue_leaves_no_silent_tool(job):
    job.tool.unlink()
    job.write(job.tool, '#!/bin/sh\ntouch "$JOB_DIR/called"; exec sleep 1000\n')
    start = job.start("ramify up -- true & echo $!; wait")
    pid = int(start.stdout.readline())
    wait_until((job.folder / "called").exists)
    job.run(f"kill {pid}")
    start.communicate()


# PBS alone


def test_torques_pbsdsh(job_of):
    output = job_of("pbsdsh").run(f"PBS_VERSION=TORQUE-6.1.3 mpirun {WHERE}")
    assert output.lines == ["login", "n1", "n1", "n2"]


def test_ranks_stay_in_the_sessions_that_pbs_knows(pbs):
    leader = "sh -c 'echo $(hostname) $(ps -o comm= -p $(ps -o sid= -p $$))'"
    assert pbs.run(f"setsid --wait sh -c '\"$@\"; :' - ramify run -H login,n2 {leader}").lines == [
        "login sh", "n2 ramify-task"]


def test_the_key_is_private_and_in_no_argument(pbs):
    pbs.tool.unlink()
    pbs.write(pbs.tool, """#!/bin/sh
        for file; do :; done
        stat -c '%a %s' "$file" >mode; od -An -v -tx1 "$file" | tr -d ' \\n' >key; echo "$@" >said
        """)
    pbs.run("ramify run -H n2 true", 125)
    assert (pbs.cwd / "mode").read_text() == "400 32\n"
    assert (pbs.cwd / "key").read_text() not in (pbs.cwd / "said").read_text()


@pytest.mark.parametrize("home", ["/run/lab/tmp", "/absent"])
def test_a_home_that_is_not_shared(pbs, home):
    assert pbs.run(f"HOME={home} ramify run -H n2 {WHERE}").lines == ["n2"]


def test_no_shared_folder(pbs):
    message = pbs.run("cd /run/lab/tmp; HOME=$PWD ramify run -H n2 true", 125).message
    assert "n2 needs Ramify at the same path, your home or working directory" in message
    assert "on n2: cannot read /run/lab/tmp/.ramify-key-" in (pbs.folder / "output").read_text()


def test_an_edited_node_file_sends_no_rank_astray(job_of):
    job = job_of("pbsdsh")
    job.write("unique", "login\nn1\nn2\n")
    message = job.run("PBS_NODEFILE=$PWD/unique ramify run -H n2 true", 125).message
    assert "PBS started the task on n1" in message
    output = job.run(f'PBS_HOME="$JOB_DIR" PBS_NODEFILE=$PWD/unique ramify run {WHERE}')
    assert output.lines == ["login", "n1", "n2"]


@pytest.mark.parametrize("hosts, options, ranks", [
    ("n1", "-n1 -c2", ["n1"]),
    ("n1", "-n2", ["n1", "n1"]),
    ("n1 n2", "-n2", ["n1", "n2"]),
    ("n1 n1 n2", "-n3 -c2", ["n1", "n1", "n2"]),
])
def test_a_line_of_the_node_file_may_have_several_cpus(job_of, hosts, options, ranks):
    job = job_of("pbs_tmrsh", hosts)
    assert job.run(f"NCPUS=2 srun {options} {WHERE}").lines == ranks
    assert "can never run" in job.run("NCPUS=2 srun -n1 -c5 true", 1).message


# Lists of GPUs


def test_each_node_has_its_own_gpu_list(job):
    job.set_on("n2", "CUDA_VISIBLE_DEVICES=GPU-b,GPU-c")
    job.variables |= {"CUDA_VISIBLE_DEVICES": "GPU-a", "ZE_AFFINITY_MASK": "1"}
    assert job.run(f"mpirun -ppn 1 {GPUS}").lines == [
        "login:GPU-a:1", "n1:none:none", "n2:GPU-b,GPU-c:none"]
    assert job.run(f"ramify run -H n2:2 --gpus-per-rank 1 {GPUS}").lines == [
        "n2:GPU-b:none", "n2:GPU-c:none"]


def test_ssh_carries_no_gpu_list_in_a_job(job_of):
    job = job_of("pbs_tmrsh", "login n1", ssh=True)
    job.tool.unlink()
    assert job.run(f"CUDA_VISIBLE_DEVICES=GPU-first ramify run {GPUS}").lines == [
        "login:GPU-first:none", "n1:none:none"]


@pytest.mark.parametrize("launcher, value", [
    ("ramify run -x CUDA_VISIBLE_DEVICES=0", "0"),
    ("mpirun -x CUDA_VISIBLE_DEVICES=1", "1"),
    ("mpirun -genv CUDA_VISIBLE_DEVICES 0", "0"),
    ("srun --export=PATH,CUDA_VISIBLE_DEVICES=1", "1"),
    ("srun --export=ALL,CUDA_VISIBLE_DEVICES=0", "0"),
    ("mpirun -x CUDA_VISIBLE_DEVICES", "5"),
    ("mpirun -genvnone", "5"),
])
def test_only_a_typed_value_overrides_the_nodes_list(job_of, launcher, value):
    job = job_of("blaunch", "n1")
    job.set_on("n1", "CUDA_VISIBLE_DEVICES=5")
    assert job.run(f"CUDA_VISIBLE_DEVICES=0 {launcher} {GPUS}").lines == [f"n1:{value}:none"]


def test_with_no_manager_the_callers_gpu_list_goes_everywhere(login):
    assert login.run(f"CUDA_VISIBLE_DEVICES=1 ramify run -H n1 {GPUS}").lines == ["n1:1:none"]


def test_a_farm_uses_the_jobs_slots(pbs):
    pbs.write("tasks", "hostname\n")
    assert pbs.run("ramify farm -n 4 tasks").lines == ["login", "n1", "n1", "n2"]
