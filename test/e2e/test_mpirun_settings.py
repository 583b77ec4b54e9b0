"""mpirun's parameters, variables and files of defaults, and the arguments of ssh."""

import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from lab import Unsupported
from lab.programs import installed, peer
from option_tables import assert_all_known, table

# The launcher's frameworks. orte-info also lists those of the library beneath it.
ORTE_FRAMEWORKS = ("orte errmgr ess filem grpcomm hwloc iof odls oob plm ras regx rmaps rml routed "
                   "rtc schizo snapc sstore state").split()
FILES_AND_VARIABLES = r"mca_(base_)?(param_file|override|env)"


def output_of(*command):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


def orte_parameters(program):
    found = re.findall(r"mca:(\w+):\w+:param:(\w+):", output_of(program, "--all", "--parsable"))
    return {name for framework, name in found
            if framework in ORTE_FRAMEWORKS or re.match(FILES_AND_VARIABLES, name)}


def prte_parameters(program):
    found = re.findall(r'"(\w+)"\s+\(current\s+value', output_of(program, "--all"))
    return {name for name in found
            if not name.startswith(("pmix_", "mca_")) or re.match(FILES_AND_VARIABLES, name)}


def debians_parameters():
    installed("/usr/bin/ompi_info", "openmpi-bin")
    if not Path("/usr/bin/orte-info").exists():
        raise Unsupported("this release of Debian has Open MPI 5, which is checked as a peer")
    return orte_parameters("/usr/bin/orte-info")


def hydra_variables(*programs):
    """Hydra has no list of its variables, so these are the names among its strings."""
    text = b"".join(Path(program).read_bytes() for program in programs).decode("latin-1")
    names = set(re.findall(r"\b(?:HYDRA|I_MPI|MPIEXEC)_[A-Z][A-Z0-9_]+\b", text))
    return names - {"HYDRA_LAUNCH", "HYDRA_LAUNCH_END", "MPIEXEC_CMD_TYPE__SIGNAL"}  # Messages.


PEERS = {
    "Debian's Open MPI": debians_parameters,
    "Open MPI 4.1": lambda: orte_parameters(peer("ompi41") / "bin/orte-info"),
    "Open MPI 5": lambda: prte_parameters(peer("ompi5") / "bin/prte_info"),
    "Debian's MPICH": lambda: hydra_variables(installed("/usr/bin/mpiexec.hydra", "mpich")),
    "MPICH 5": lambda: hydra_variables(peer("mpich5") / "bin/mpiexec.hydra"),
    "Intel MPI": lambda: hydra_variables(peer("impi") / "bin/mpiexec.hydra",
                                         peer("impi") / "bin/mpirun"),
}


def in_prte_spelling(name):
    return re.sub("^plm_rsh_", "plm_ssh_", re.sub("^orte_", "prte_", name))


@pytest.mark.parametrize("launcher", PEERS)
def test_every_parameter_of_the_peers_has_a_verdict(launcher):
    rows = {in_prte_spelling(name): verdict
            for name, verdict in table("parameters", "mpirun").items()}
    names, verdicts = PEERS[launcher](), {}
    for name in names:
        key = in_prte_spelling(name)
        matches = [key] if key in rows else [row for row in rows if fnmatchcase(key, row)]
        if matches:
            verdicts[name] = rows[matches[0]]
    assert_all_known(f"parameters of {launcher}", names, verdicts)


@pytest.fixture
def home(login):
    """A shell with a home of its own, a hostfile, and a program that says where it runs."""
    login.variables = {"HOME": str(login.cwd)}
    login.write("where", "#!/bin/sh\necho $RAMIFY_RANK@$(hostname)$A\n")
    login.write("hosts", "n1 slots=1\nn2 slots=1\n")
    (login.cwd / ".openmpi").mkdir()
    return login


@pytest.mark.parametrize("line, ranks", [
    ("echo \"orte_default_hostfile = $PWD/hosts\" >.openmpi/mca-params.conf; mpirun -np 2",
     "0@n1 1@n2"),
    ("PRTE_MCA_prte_default_hostfile=hosts mpirun", "0@n1 1@n2"),
    ("mpirun --prtemca prte_default_hostfile hosts -H n3", "0@n3"),
    ("mpirun --prtemca rmaps_default_mapping_policy node -H n1:2,n2:2", "0@n1 1@n2 2@n1 3@n2"),
    ("PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe mpirun --hostfile hosts -np 3",
     "0@n1 1@n1 2@n2"),
    ("OMPI_MCA_mca_base_env_list='A=-listed;B' mpirun -H n1", "0@n1-listed"),
    ("echo '-hosts n2 -genv A -default' >.mpiexec.hydra.conf; mpiexec -n 1", "0@n2-default"),
    ("HYDRA_IFACE=eth0 OMPI_MCA_plm_rsh_agent=ssh mpirun -host n1:2,n2:2 -n 3 --map-by node",
     "0@n1 1@n2 2@n1"),
])
def test_settings_place_the_ranks(home, line, ranks):
    assert home.run(f"{line} ./where").lines == ranks.split()


def test_hydras_file_of_defaults_may_hold_the_programs(home):
    home.write("job", "-hosts n2 -n 1 ./where\n")
    assert home.run("HYDRA_CONFIG_FILE=job mpiexec").lines == ["0@n2"]


@pytest.mark.parametrize("setting", ["--mca orte_abort_on_non_zero_status 0",
                                     "--prtemca state_base_error_non_zero_exit false"])
def test_a_failure_need_not_end_the_step(laptop, setting):
    laptop.write("rank", """\
        #!/bin/sh
        [ $RAMIFY_RANK = 0 ] && { echo $$ >pid; exit 3; }
        tail --pid="$(cat pid)" -s 0.01 -f /dev/null; echo alive
        """)
    assert laptop.run(f"mkfifo pid; mpirun {setting} -np 2 ./rank").lines == ["alive"]


@pytest.fixture
def strict(home):
    """A remote shell, ./agent, that answers only on port 2345, and notes who called it."""
    home.write("agent", f"""\
        #!/bin/sh
        [ "$1 $2" = "-p 2345" ] || {{ echo "port 22: Connection refused" >&2; exit 255; }}
        shift 2; echo "$(hostname)>$1" >>{home.cwd}/logins; exec ssh "$@"
        """)
    return home


@pytest.mark.parametrize("line", [
    "mpirun --mca plm_rsh_agent \"missing : $PWD/agent\" --mca plm_rsh_args '-p 2345' -H n1",
    "PRTE_MCA_plm_ssh_agent=$PWD/agent PRTE_MCA_plm_ssh_args='-p 2345' mpirun -H n1",
    "HYDRA_LAUNCHER_EXEC=$PWD/agent HYDRA_LAUNCHER_EXTRA_ARGS='-p 2345' mpiexec -hosts n1",
    "I_MPI_HYDRA_BOOTSTRAP=ssh I_MPI_HYDRA_BOOTSTRAP_EXEC=$PWD/agent "
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS='-p 2345' mpiexec -hosts n1",
    "RAMIFY_SSH=$PWD/agent RAMIFY_SSH_ARGS='-p 2345' ramify run -H n1",
])
def test_the_remote_shell_and_its_arguments(strict, line):
    assert strict.run(f"{line} -n 1 ./where; cat logins").lines == ["0@n1", "login>n1"]


def test_arguments_reach_every_level_of_the_tree(strict):
    strict.run("RAMIFY_SSH=$PWD/agent ramify run --ssh-args -p --ssh-args 2345 --fanout 1 "
               "-H n1,n2,n3 true")
    assert strict.run("cat logins").lines == ["login>n1", "n1>n2", "n2>n3"]


def test_arguments_reach_the_count_of_cores(strict):
    strict.run("echo n1 >bare; mpirun --mca plm_rsh_agent $PWD/agent --mca plm_rsh_args '-p 2345' "
               "--hostfile bare true")
    assert strict.run("cat logins").lines == ["login>n1", "login>n1"]


@pytest.mark.parametrize("command", ["doctor {} -H n1 --program true",
                                     "up {} --config conf -- ramify run true"])
def test_doctor_and_up_take_arguments_for_ssh(strict, command):
    strict.write("conf", "NodeName=n1 CPUs=1\n")
    strict.run("RAMIFY_SSH=$PWD/agent ramify " + command.format("--ssh-args '-p 2345'"))
    assert set(strict.run("cat logins").lines) == {"login>n1"}
