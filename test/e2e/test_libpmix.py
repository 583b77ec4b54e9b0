"""Ramify hosts any libpmix from 4.2 to 6, for clients from 3.2 to 6, or says why it cannot."""

import json
import os
import re
import subprocess

import pytest
from harness import assert_hello, sh
from lab import Unsupported
from lab.programs import (LIBPMIX_RELEASES, RAMIFY, TOP, kvs_client, libpmix, mpi_program,
                          pmix_program)
from shell_harness import Shell

SERVERS = pytest.mark.parametrize("server", LIBPMIX_RELEASES)
ADVICE = "RAMIFY_LIBPMIX"


def serving(release):
    return {"RAMIFY_LIBPMIX": str(libpmix(release))}


def as_client(release, program):
    return ["env", f"LD_LIBRARY_PATH={libpmix(release).parent}", *program]


def pmix_flags(*kinds):
    return subprocess.check_output(["pkg-config", *kinds, "pmix"], text=True).split()


def altered_libpmix(directory, source):
    """The system's libpmix, with the functions that `source` defines overriding its own."""
    library = directory / "libaltered.so"
    subprocess.run(["cc", "-shared", "-fPIC", *pmix_flags("--cflags"), "-xc", "-", "-o", library,
                    "-xnone", "-Wl,--no-as-needed", libpmix("4.2")], input=source.encode(),
                   check=True)
    return {"RAMIFY_LIBPMIX": str(library)}


def client_that_runs(directory, statements):
    source = f"""#include <pmix.h>
        #include <stdio.h>
        int main(void) {{ pmix_proc_t self; PMIx_Init(&self, NULL, 0); {statements} }}"""
    flags = pmix_flags("--cflags", "--libs")
    subprocess.run(["cc", "-xc", "-", "-o", directory / "client", *flags], input=source.encode(),
                   check=True)
    return directory / "client"


def with_version(release, directory):
    return altered_libpmix(
        directory, f'const char* PMIx_Get_version(void) {{ return "OpenPMIx {release}"; }}')


def test_the_executable_binds_nothing_of_libpmix():
    symbols = subprocess.check_output(["readelf", "-W", "--dyn-syms", "-d", RAMIFY], text=True)
    assert " accept\n" in symbols
    assert [line for line in symbols.splitlines()
            if "pmix" in line.lower() and "RPATH" not in line] == []


def test_libpmix_is_loaded_only_when_a_rank_calls(local):
    count = "grep -c libpmix /proc/$PPID/maps || true"
    before, _, after = local.run("", sh(f"{count}; {kvs_client('pmix')} 1 1 | tail -n1; {count}")
                                 ).stdout.decode().splitlines()
    assert int(before) == 0 < int(after)


@SERVERS
def test_verbose_names_the_library(local, server):
    output = local.run("-v", [kvs_client("pmix"), "1", "1"], env=serving(server))
    [note] = [message for message in output.messages if "PMIx" in message]
    assert f"libpmix {server}." in note and str(libpmix(server).resolve()) in note


def test_the_choice_of_library_holds_when_no_variable_is_exported(local):
    output = Shell(local.machine, local.cwd, {"RAMIFY_LIBPMIX": "/absent.so"}).run(
        "srun --export=NONE /bin/true", 1)
    assert "/absent.so: cannot open" in output.stderr


@SERVERS
@pytest.mark.parametrize("client", LIBPMIX_RELEASES)
def test_a_client_places_every_rank_of_a_large_job(local, server, client):
    program = as_client(client, [pmix_program("pmix_job"), "nodes-alone"])
    output = local.run("--virtual-hosts 3 -n 1", [*program, ":", "-n", "299", "true"],
                       env=serving(server))
    assert output.lines[0].startswith("rank 0 of 300 passed") and output.stderr == ""


@SERVERS
def test_a_rank_that_leaves_a_fence_waiting_is_named(local, server):
    script = f'[ $RAMIFY_RANK = 1 ] || exec {kvs_client("pmix")} 1 1'
    message = local.run("-n 3", sh(script), status=1, env=serving(server)).message
    assert message.startswith("rank 1 on ") and "a fence that other ranks wait in" in message


@SERVERS
@pytest.mark.alone  # Other steps would claim the cores.
def test_a_pinned_rank_learns_its_cpus_and_its_nearest_adapter(local, server):
    if not {0, 1} <= os.sched_getaffinity(0):
        raise Unsupported("CPUs 0 and 1 are not both usable")
    machine = {"HWLOC_XMLFILE": str(TOP / "test/cgroup/machines/two-adapters.xml"),
               "HWLOC_THISSYSTEM": "1", **serving(server)}
    local.run("-n 2 --bind core", [pmix_program("pmix_job"), "cpuset"], env=machine)
    output = local.run("-n 2 --bind core", [pmix_program("pmix_job"), "distances"], env=machine)
    distances = sorted((int(words[3]), words[1], words[5])
                       for words in map(str.split, output.lines) if words[2] == "is")
    assert [(rank, adapter) for _, rank, adapter in distances[:2]] == [
        ("0", "mlx5_0"), ("1", "mlx5_1")]
    assert distances[1][0] < distances[2][0]
    assert_hello(local.run("-n 2 --bind core", [mpi_program("hello", "ompi41")], env=machine), [2])


@SERVERS
def test_a_client_of_pmix_3_fetches_data_on_demand(local, server):
    output = local.run("--virtual-hosts 2 -n 4 --pmix-data stored", [mpi_program("ring", "ompi41")],
                       env=serving(server))
    assert len(output.lines) == 4 and output.stderr == ""


@pytest.mark.parametrize("server, setting, files", [
    ("4.2", "ds21", "pmix_dstor_ds21"), ("6.1", "ds21,shmem2,hash", "gds-shmem2"),
    ("4.2", "^ds12", None), ("5.0", "ds21", None)])
def test_ranks_map_the_shared_store_that_the_user_names(local, server, setting, files):
    """The job is too large for a host to describe every rank by itself."""
    program = client_that_runs(local.cwd, """
        freopen("/proc/self/maps", "r", stdin);
        for (int c; (c = getchar()) != EOF;) putchar(c);
        return PMIx_Finalize(NULL, 0);""")
    output = local.run("--virtual-hosts 3 -n 1",
                       [*as_client(server, [program]), ":", "-n", "299", "true"],
                       env={**serving(server), "PMIX_MCA_gds": setting})
    mapped = re.findall("pmix_dstor_ds21|gds-shmem2", output.stdout.decode())
    assert set(mapped) == ({files} if files else set()) and output.stderr == ""


@SERVERS
@pytest.mark.parametrize("client", LIBPMIX_RELEASES)
def test_every_client_reads_what_the_agent_has_stored(local, server, client):
    program = as_client(client, [kvs_client("pmix"), "3", "100", "2"])
    output = local.run("--virtual-hosts 2 --pmix-data stored", program, env=serving(server))
    assert "ok ranks=2 bytes_per_round=600" in output.lines and output.stderr == ""


@SERVERS
def test_a_commit_of_40_megabytes(local, server):
    program = client_that_runs(local.cwd, """
        pmix_value_t value = {PMIX_BYTE_OBJECT, .data.bo = {calloc(20, 1 << 20), 20 << 20}};
        PMIx_Put(PMIX_GLOBAL, "key", &value);
        return PMIx_Commit() || PMIx_Finalize(NULL, 0);""")
    assert local.run("", [program], env=serving(server)).stderr == ""


@SERVERS
def test_a_disconnect_obeys_its_timeout(local, server):
    program = client_that_runs(local.cwd, """
        pmix_info_t timeout = {PMIX_TIMEOUT, .value = {PMIX_INT, .data.integer = 1}};
        if (self.rank == 0) {
          self.rank = PMIX_RANK_WILDCARD;
          puts(PMIx_Error_string(PMIx_Disconnect(&self, 1, &timeout, 1)));
        }
        return PMIx_Finalize(NULL, 0);""")
    [line] = local.run("--virtual-hosts 2 -n 2", [program], env=serving(server)).lines
    assert "TIMEOUT" in line


def test_a_fabric_key_is_the_steps_own_unless_the_caller_gives_one(local):
    name = "OMPI_MCA_orte_precondition_transports"
    keys = [set(local.run("--virtual-hosts 2", ["printenv", name], env=env).lines)
            for env in ({}, {}, {name: "mine"})]
    assert [len(each) for each in keys] == [1, 1, 1] and keys[0] != keys[1]
    assert keys[2] == {"mine"}


def with_n2_serving(cluster, release):
    ssh = cluster.cwd / "ssh-with-libpmix"
    ssh.write_text(f'#!/bin/sh\n[ "$1" = n2 ] && shift && '
                   f'exec ssh n2 "export RAMIFY_LIBPMIX={libpmix(release)};" "$@"\nexec ssh "$@"\n')
    ssh.chmod(0o755)
    return {"RAMIFY_SSH": str(ssh)}


@pytest.mark.parametrize("collects", ["0", "1"])
def test_hosts_that_cannot_read_each_others_data_are_named(cluster, collects):
    env = {**with_n2_serving(cluster, "6.1"), "OMPI_MCA_pmix_base_collect_data": collects}
    output = cluster.run("-H n1,n2", [mpi_program("hello", "ompi4")], status=125, env=env)
    assert all(word in output.message for word in ["n1", "n2", "4.2.", "6.1.", ADVICE])
    assert output.stdout == b""


def test_hosts_with_releases_that_agree_work_together(cluster):
    output = cluster.run("-H n1,n2", [mpi_program("hello", "ompi4")],
                         env=with_n2_serving(cluster, "5.0"))
    assert_hello(output, [1, 1])


def test_an_unusable_library_is_refused(local):
    def refusal(env):
        message = local.run("", ["true"], status=125, env=env).message
        assert ADVICE in message
        return message

    assert "/absent.so: cannot open" in refusal({"RAMIFY_LIBPMIX": "/absent.so"})
    assert "is not libpmix" in refusal({"RAMIFY_LIBPMIX": "libm.so.6"})
    assert "is libpmix 3.2.3" in refusal(with_version("3.2.3", local.cwd))


@pytest.mark.slow
def test_a_library_that_never_accepts_is_named(local):
    """Ramify takes the listener that was opened last for the library's."""
    env = altered_libpmix(local.cwd, """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <sys/socket.h>
        int PMIx_server_init(void* module, void* info, size_t count) {
          int (*init)(void*, void*, size_t) = dlsym(RTLD_NEXT, "PMIx_server_init");
          const int unused = fcntl(socket(AF_INET, SOCK_STREAM, 0), F_DUPFD, 200);
          bind(unused, &(struct sockaddr){AF_INET, {0, 0, 127, 0, 0, 1}}, sizeof(struct sockaddr));
          listen(unused, 1);
          return init(module, info, count);
        }""")
    message = local.run("", [kvs_client("pmix"), "1", "1"], status=125, env=env).message
    assert "has not called accept()" in message and ADVICE in message


def test_libpmix_is_answered_on_its_own_thread(local):
    """libpmix 4.2 can lose a reply that another thread queues while it is sending."""
    env = altered_libpmix(local.cwd, """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <pmix_server.h>
        #include <pthread.h>
        static pmix_server_module_t host;
        static pthread_t own_thread;
        static pmix_op_cbfunc_t published;
        static pmix_lookup_cbfunc_t found;
        static pmix_status_t checked(pmix_status_t status) {
          return pthread_equal(pthread_self(), own_thread) ? status : PMIX_ERROR;
        }
        static void on_published(pmix_status_t status, void* context) {
          published(checked(status), context);
        }
        static void on_found(pmix_status_t status, pmix_pdata_t* data, size_t n, void* context) {
          found(checked(status), data, n, context);
        }
        static pmix_status_t publish(const pmix_proc_t* caller, const pmix_info_t* info, size_t n,
                                     pmix_op_cbfunc_t done, void* context) {
          own_thread = pthread_self();
          published = done;
          return host.publish(caller, info, n, on_published, context);
        }
        static pmix_status_t lookup(const pmix_proc_t* caller, char** keys, const pmix_info_t* info,
                                    size_t n, pmix_lookup_cbfunc_t done, void* context) {
          found = done;
          return host.lookup(caller, keys, info, n, on_found, context);
        }
        pmix_status_t PMIx_server_init(pmix_server_module_t* module, pmix_info_t* info, size_t n) {
          host = *module;
          module->publish = publish;
          module->lookup = lookup;
          __typeof__(&PMIx_server_init) init = dlsym(RTLD_NEXT, "PMIx_server_init");
          return init(module, info, n);
        }""")
    program = client_that_runs(local.cwd, """
        pmix_info_t name = {"name", .value = {PMIX_STRING, .data.string = "port"}};
        pmix_pdata_t entry = {.key = "name"};
        printf("%d\\n", PMIx_Publish(&name, 1));
        printf("%d\\n", PMIx_Lookup(&entry, 1, NULL, 0));
        return PMIx_Finalize(NULL, 0);""")
    assert local.run("", [program], env=env).lines == ["0", "0"]


def test_an_unknown_release_runs_without_the_relay_and_says_so(local):
    env = with_version("9.0.0", local.cwd)
    off = "the PMIx relay is off, since libpmix 9.0.0 is newer than Ramify"
    assert off in local.run("-v -n 2", [kvs_client("pmix"), "1", "1"], env=env).stderr
    assert local.run("-n 2", [kvs_client("pmix"), "1", "1"], env=env).stderr == ""
    report = json.loads(Shell(local.machine, local.cwd, env).text("ramify doctor --json"))
    assert off in report["differences"][0]["values"][0]["value"]


def test_a_host_that_is_short_of_descriptors_runs_without_the_relay(local):
    program = [pmix_program("pmix_job"), "nodes-alone", ":", "-n", "299", "true"]
    output = local.run("-v --virtual-hosts 3 -n 1", program, under=["prlimit", "--nofile=500"])
    assert "the PMIx relay is off, since 'ulimit -Hn'" in output.stderr
    assert output.lines[0].startswith("rank 0 of 300 passed")
