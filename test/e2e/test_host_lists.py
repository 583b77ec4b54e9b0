"""What a hostfile says about reaching its hosts: ports, IPv6 addresses and interfaces."""

from harness import assert_hello
from lab.machines import open_lab
from lab.programs import mpi_program
from shell_harness import Shell


def test_each_level_of_the_tree_uses_the_hosts_port(login):
    login.write("ssh", f"""\
        #!/bin/sh
        echo "$(hostname) $1 $2" >>{login.cwd}/calls
        exec /run/lab/bin/ssh "$@"
        """)
    login.write("hosts", "n1 port=2201\nn2 port=2202 ifhn=n2-ib\nn3 slots=0\nn4\n^n4\n")
    output = login.run("RAMIFY_SSH=$PWD/ssh ramify run --hostfile hosts --fanout 1 "
                       "sh -c 'echo $(hostname) $MPICH_INTERFACE_HOSTNAME'")
    assert output.lines == ["n1", "n2 n2-ib"]
    assert login.text("cat calls") == "login -p 2201\nn1 -p 2202\n"


def test_hosts_that_have_only_ipv6(tmp_path):
    with open_lab(2) as lab:
        login = Shell(lab, tmp_path)
        login.run("""
            ip address add fd77::254/64 dev switch nodad
            for i in 1 2; do
              ssh n$i "ip -4 address flush dev eth0; ip address add fd77::$i/64 dev eth0 nodad"
              ln -s n$i /run/lab/hosts/fd77::$i
            done""")
        output = login.run("ramify run -v --fanout 1 -H 'fd77::1,[fd77::2]:2' hostname")
        assert output.lines == ["n1", "n2", "n2"]
        assert "fd77::2" in output.stderr and "pipe" not in output.stderr
        login.write("hosts", "fd77::2 slots=2\n")
        hello = login.run(f"mpirun --hostfile hosts {mpi_program('hello', 'ompi4')}")
        assert_hello(hello, [2])


def test_a_step_that_is_not_launched_contacts_no_host(login):
    login.write("hosts", "n1\nn2\n")
    output = login.run("RAMIFY_SSH=false mpirun --hostfile hosts --map-by node -n 2 "
                       "--do-not-launch true")
    assert output.lines == ["n1: rank 0", "n2: rank 1"]
    assert "taken to have this one's cores" in output.stderr
