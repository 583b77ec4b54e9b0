"""Within a job of a site's Slurm, a step gets what Slurm's own srun would give it.

These pass on Slurm 22.05 and 24.11. Where the two differ, the installed srun is the reference.
"""

import shutil

import pytest

from lab import Unavailable
from lab.machines import SLURM_ENVIRONMENT, START_SLURM, open_lab
from lab.programs import PMI_LIBRARIES, exchange_client
from shell_harness import Shell

SALLOC = "/usr/bin/salloc --quiet"
GPU_EACH = "-N2 --ntasks-per-node=2 --gpus-per-task=1"

PROLOG = """#!/bin/sh
[ "$SLURM_PROCID" = "$SITE_FAILING_TASK" ] && kill -KILL $PPID
echo "export SITE_SCRATCH=/scratch/$SLURMD_NODENAME"
echo "export SITE_TASK=$SLURM_PROCID"
echo "export SITE_THREADS=$SLURM_CPUS_PER_TASK"
echo "export SITE_PATH=/site:$SITE_PATH"
echo "unset SITE_BANNED"
[ "$SLURM_LOCALID" = 1 ] && echo "unset SITE_EVEN"
[ "$SITE_DEALS_GPUS" ] && echo "export CUDA_VISIBLE_DEVICES=$((1 - SLURM_LOCALID))"
exit 0
"""

SHOW = """#!/bin/sh
/usr/bin/env | /usr/bin/grep -E '^(SITE_|CUDA_VIS|ROCR_|ZE_AFF|GPU_DEV|SLURMD_NODENAME|SLURM_(\
STEP_GPUS|GPUS_ON_NODE|CPUS_ON_NODE|CPUS_PER_TASK|NTASKS|LOCALID|NETWORK|TOPOLOGY))' |
  /usr/bin/sed "s/^/$SLURM_PROCID /"
"""


@pytest.fixture(scope="module")
def site_lab(tmp_path_factory):
    if not shutil.which("slurmctld", path="/usr/sbin"):
        raise Unavailable("Slurm is not installed")
    prolog = tmp_path_factory.mktemp("site") / "prolog"
    prolog.write_text(PROLOG)
    prolog.chmod(0o755)
    with open_lab(2) as lab:
        lab.run(["env", f"LAB_TASK_PROLOG={prolog}", START_SLURM])
        yield lab


@pytest.fixture
def slurm(site_lab, tmp_path):
    shell = Shell(site_lab, tmp_path,
                  {**SLURM_ENVIRONMENT, "SITE_PATH": "/mine", "SITE_BANNED": "1", "SITE_EVEN": "1"})
    shell.write("show", SHOW)
    yield shell
    site_lab.await_idle_slurm()


def assert_as_real(slurm, job, steps, variables=""):
    """Compares the tasks' variables under both sruns, within one job that runs on its first node.

    A step that needs only some of the nodes must name them, since 24.11 takes them in turn.
    """
    slurm.write("job", "#!/bin/bash -e\nset -o pipefail\n" + "".join(
        f"{variables} /usr/bin/srun {step} $PWD/show | sort >real.{i}\n"
        f"{variables} srun {step} $PWD/show | sort >ours.{i}\n" for i, step in enumerate(steps)))
    slurm.run(f"{SALLOC} {job} /usr/bin/srun --interactive --preserve-env ./job")
    for i, step in enumerate(steps):
        real = (slurm.cwd / f"real.{i}").read_text()
        assert "SITE_SCRATCH=/scratch/n" in real
        assert (slurm.cwd / f"ours.{i}").read_text() == real, step


def gpus_by_host(slurm, job, launcher):
    return slurm.run(
        f"{SALLOC} {job} {launcher} sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'").lines


def test_steps_of_a_job_with_gpus_for_each_task(slurm):
    assert_as_real(slurm, f"{GPU_EACH} -c2", [
        "", "-n1 -w n2", "--gres=none", "-m cyclic", "--exact -n2", "--export=NONE",
        "--export=ALL,SITE_NEW=1", "--gpu-bind=map_gpu:1,0"])


def test_steps_of_a_job_with_gpus_on_each_node(slurm):
    assert_as_real(slurm, "-N2 --ntasks-per-node=2 --gres=gpu:4 --mem=1000", [
        "", "--gres=none", "--gres=gpu:1", "--gpus=2", "--gpus-per-node=2", "--gpus-per-task=2",
        "--gpu-bind=mask_gpu:0x3,0xc", "--network=def_tles=0", "--gpu-bind=closest",
        "--ntasks-per-node=1 -n2"])


@pytest.mark.parametrize("job", ["-N2 -n3 --gpus-per-task=1", "-N2 -n4 --gpus=5",
                                 "-N2 -n4 --ntasks-per-gpu=2"])
def test_a_plain_step_of_other_jobs(slurm, job):
    assert_as_real(slurm, job, [""], "SLURM_NETWORK=def_tles=0")


@pytest.mark.parametrize("variables", ["", "SRUN_CPUS_PER_TASK=2"])
def test_cpus_for_each_task_follow_the_release(slurm, variables):
    assert_as_real(slurm, "-N1 -n2 -c4", ["-n1", "--exact -n1", "-n1 -c3"], variables)


def test_each_task_sees_its_own_gpu(slurm):
    assert gpus_by_host(slurm, GPU_EACH, "srun") == ["n1 0", "n1 1", "n2 0", "n2 1"]
    assert gpus_by_host(slurm, GPU_EACH, "ramify run --gpus-per-rank 1") == [
        "n1 0", "n1 1", "n2 0", "n2 1"]


def test_a_step_overrules_the_binding_that_follows_from_its_job(slurm):
    job = "-N1 -n2 --gpus-per-task=2"
    assert gpus_by_host(slurm, job, "srun --gpus-per-task=1") == ["n1 0", "n1 1"]


def test_joined_programs_have_the_largest_gpu_count(slurm):
    launcher = "srun -n1 --gpus-per-task=2 printenv CUDA_VISIBLE_DEVICES : -n1 --gpus-per-task=1"
    assert gpus_by_host(slurm, "-N1 -n2 --gres=gpu:4", launcher) == ["0,1", "n1 2,3"]


def run_with_config(slurm, config, job, step):
    """Each task's GPUs, where scontrol claims a configuration that the lab cannot have."""
    (slurm.cwd / "bin").mkdir()
    slurm.write("bin/scontrol", f"#!/bin/sh\necho '{config}'\n")
    return slurm.run(f"{SALLOC} -N1 -n2 {job} env PATH=$PWD/bin:$PATH "
                     f"srun {step} -l printenv CUDA_VISIBLE_DEVICES").lines


CONFINES = "TaskPlugin = task/cgroup\nConstrainDevices = yes"


@pytest.mark.parametrize("config, step, expected", [
    (CONFINES, "--gpu-bind=map_gpu:3,1", ["0: 3", "1: 1"]),
    (CONFINES, "--gpus-per-task=2 -n1", ["0: 0,1"]),
    ("TaskPlugin = task/affinity", "--gpu-bind=closest", ["0: 0,1", "1: 2,3"]),
    ("TaskPlugin = task/affinity", "--ntasks-per-gpu=1 --gres=gpu:2", ["0: 0", "1: 1"]),
    ("", "--gpus-per-task=1", ["0: 0", "1: 1"]),
    ("", "--gpu-bind=per_task:1", ["0: 0", "1: 1"])])
def test_gpus_are_bound_where_slurm_confines_or_pins_tasks(slurm, config, step, expected):
    assert run_with_config(slurm, config, "--gres=gpu:4", step) == expected


def test_ranks_that_inherit_nothing_still_get_their_nodes_gpus(slurm):
    launcher = "env CUDA_VISIBLE_DEVICES=0,1 mpirun -genvnone -ppn 1 -n 2"
    assert gpus_by_host(slurm, "-N2 --gres=gpu:2", launcher) == ["n1 0,1", "n2 0,1"]


def test_the_sites_own_choice_of_gpus_stands(slurm):
    assert_as_real(slurm, GPU_EACH, [""], "SITE_DEALS_GPUS=1")


@pytest.mark.parametrize("job", [GPU_EACH, "-N2 -n3 --gpus-per-task=1", "-N2 -n4 --gpus=5",
                                 "-N2 --gpus-per-node=3", "-N2 -n4 --ntasks-per-gpu=2"])
def test_mpirun_has_all_of_the_jobs_gpus(slurm, job):
    slurm.write("job", """
        /usr/bin/scontrol -d show job $SLURM_JOB_ID | sed -n 's/^ *Nodes=//p' |
          while read -r nodes _ _ gres; do
            range=${gres#*IDX:} range=${range%)}
            /usr/bin/scontrol show hostnames $nodes | sed "s/$/ $(seq -s, ${range%-*} ${range#*-})/"
          done >expected
        mpirun sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES' | sort -u
        """)
    seen = slurm.run(f"{SALLOC} {job} bash job").lines
    assert len(seen) == 2 and seen == (slurm.cwd / "expected").read_text().splitlines()


def test_a_private_queue_has_all_of_the_jobs_gpus(slurm):
    launcher = ("/usr/bin/srun --interactive --preserve-env env SLURM_TASKS_PER_NODE='2(x2)' "
                "ramify up -- srun -N2 -n2 --gpus-per-node=2")
    assert gpus_by_host(slurm, GPU_EACH, launcher) == ["n1 0,1", "n2 0,1"]


@pytest.mark.parametrize("options, expected", [
    ("--tres-per-task=cpu=2,gres/gpu=2", ["n1 0,1", "n1 2,3"]),
    ("--tres-bind=gres/gpu:map:3,1", ["n1 1", "n1 3"]),
    ("--external-launcher -n1 --gpus-per-task=1", ["n1 0,1,2,3"])])
def test_newer_options_work_on_any_release(slurm, options, expected):
    assert gpus_by_host(slurm, "-N1 -n2 -c2 --gres=gpu:4", f"srun {options}") == expected


# Neither step can pass the pipe until the other runs.
@pytest.mark.parametrize("job, step, expected", [
    ("--gres=gpu:4", "--gpus-per-task=1", ["gpu 0", "gpu 1"]),
    ("--gres=gpu:4", "--gres=gpu:2", ["gpu 0,1", "gpu 2,3"]),
    ("--gres=gpu:4", "--gpus=1", ["gpu 0", "gpu 1"]),
    ("--gres=gpu:4", "--gres=none", ["gpu", "gpu"]),
    ("--gpus-per-task=1", "", ["gpu 0", "gpu 1"]),
    ("", "", ["gpu", "gpu"])])
def test_steps_run_side_by_side(slurm, job, step, expected):
    slurm.write("job", f"""
        mkfifo pipe
        for way in '<' '>'; do
          srun --exact -N1 -n1 -c2 --mem=100 {step} \\
            sh -c "echo gpu \\$CUDA_VISIBLE_DEVICES; true $way pipe" &
        done
        wait
        """)
    assert slurm.run(f"{SALLOC} -N1 -n4 -c2 {job} bash job").lines == expected


def test_mpirun_passes_on_what_the_site_does_unless_told_otherwise(slurm):
    output = slurm.run(f"{SALLOC} -N2 -c3 mpirun -n 2 -ppn 1 -genv SITE_PATH /typed sh -c "
                       "'echo $SITE_SCRATCH $SITE_THREADS $SITE_PATH ${SITE_BANNED-unset} "
                       "${SLURM_CPU_BIND-unset} ${SLURM_EXTERNAL_LAUNCHER-unset}'")
    assert output.lines == [f"/scratch/{node} 3 /typed unset unset unset" for node in ["n1", "n2"]]


def test_what_only_slurm_can_obey_reaches_its_srun(slurm):
    (slurm.cwd / "bin").mkdir()
    slurm.write("bin/srun", """\
        #!/bin/sh
        echo "$@" "$SLURM_WORKING_CLUSTER" "$SLURM_NETWORK" >called
        """)
    slurm.run(f"{SALLOC} -n1 env PATH=${{PATH/:/:$PWD/bin:}} SLURM_WORKING_CLUSTER=b:head:6817 "
              "SLURM_NETWORK=no_vni srun --network=job_vni --resv-ports --gres=nic:1 true", 1)
    assert {"--network=job_vni", "--resv-ports", "--gres=nic:1", "b:head:6817",
            "no_vni"} <= set((slurm.cwd / "called").read_text().split())


def test_crays_pmi_is_left_to_slurm(slurm):
    output = slurm.run(f"{SALLOC} -N1 -n2 srun --mpi=cray_shasta sh -c "
                       "'test -e $PALS_APINFO && echo $PALS_RANKID ${PMI_FD-unset}'")
    assert output.lines == ["0 unset", "1 unset"]


def test_a_task_that_fails_before_it_starts_ends_the_step(slurm):
    output = slurm.run(f"SITE_FAILING_TASK=1 {SALLOC} -N1 -n2 srun true", 1)
    assert "a task of Slurm's failed before Ramify had started in it" in output.stderr


@pytest.mark.parametrize("option, reason", [
    ("--tres-per-task=gres/nic=1", "is neither cpu nor gres/gpu"),
    ("--tres-per-task=cpu=2 -c2", "it repeats --cpus-per-task"),
    ("--tres-bind=gres/nic:closest", "Ramify binds only gres/gpu"),
    ("--wait-for-children", "Have the task wait")])
def test_newer_options_that_cannot_be_obeyed_say_why(laptop, option, reason):
    assert reason in laptop.run(f"srun {option} true", 1).message


def test_newer_options_outside_slurm(laptop):
    assert laptop.text("srun --tres-per-task=cpu=2 --segment=2 --stepmgr --oom-kill-step "
                       "printenv SLURM_CPUS_PER_TASK") == "2\n"


@pytest.mark.parametrize("protocol", ["pmi1", "pmi2"])
def test_our_pmi_libraries_work_under_the_real_srun(slurm, protocol):
    line = (f"LD_LIBRARY_PATH={PMI_LIBRARIES} /usr/bin/srun --mpi=pmi2 -N2 -n4 "
            f"{exchange_client(protocol)} 2 40")
    assert slurm.text(line) == "verified 4 ranks\n"


def test_a_farm_uses_the_jobs_nodes_and_gpus(slurm):
    slurm.write("tasks", "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES\n")
    output = slurm.run(f"{SALLOC} {GPU_EACH} ramify farm -n 4 --gpus-per-rank 1 tasks")
    assert output.lines == ["n1 0", "n1 1", "n2 0", "n2 1"]
