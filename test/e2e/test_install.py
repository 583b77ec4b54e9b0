"""What 'cmake --install' and the Debian package put in place."""

import pytest

from harness import assert_hello
from lab.programs import RAMIFY, mpi_program

BUILD = RAMIFY.parents[1]


@pytest.fixture
def moved(login):
    login.run(f"cmake --install {BUILD} --prefix $PWD/first && mv first 'the prefix'")
    return login


def test_a_moved_prefix_runs_across_hosts(moved):
    output = moved.run(f"""
        PATH=/run/lab/bin:/usr/bin
        eval "$('the prefix'/bin/ramify env)"
        [[ $(command -v mpirun) == "$PWD/the prefix/"* ]] &&
          mpirun -H n1:2,n2 {mpi_program('hello', 'ompi4')}""")
    assert_hello(output, [2, 1])


def test_no_other_launcher_is_replaced(moved):
    assert moved.text("ls 'the prefix'/bin") == "ramify\n"


def test_man_pages_hold_the_tables(moved):
    page = moved.text("cat 'the prefix'/share/man/man1/ramify-srun.1")
    assert all(option in page for option in ["ntasks-per-node", "mail-user", "container-image"])


def test_the_units_run_commands_that_exist(moved):
    for unit in ["system/ramify@.service", "user/ramify.service"]:
        assert moved.text(f"""
            sed -En 's/^Exec(Start|Reload)=//p' 'the prefix'/lib/systemd/{unit} |
              while read -r line; do $line --help >/dev/null && echo "$line"; done
            """) == "ramify up --foreground\nramify reload\n"


def test_completion(moved):
    assert moved.text("""
        . 'the prefix'/share/bash-completion/completions/ramify
        COMP_WORDS=(ramify sub); COMP_CWORD=1 _ramify; echo $COMPREPLY
        COMP_WORDS=(ramify run --fano); COMP_CWORD=2 _ramify; echo $COMPREPLY
        """) == "submit\n--fanout\n"


def test_no_library_is_loaded_from_the_working_directory(laptop):
    laptop.write("libzstd.so.1", "not a library")
    assert laptop.text("ramify run echo ran") == "ran\n"
