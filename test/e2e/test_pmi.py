"""PMI-1 and PMI-2, message by message, on the sockets of real ranks."""

from contextlib import suppress

import pytest
from pmi_wire import Conversation, Pmi1, Pmi2

TWO_HOSTS = "--virtual-hosts 2"


def kvsname(rank):
    return rank.ask("cmd=get_my_kvsname")["kvsname"]


def test_pmi1_describes_the_job(local):
    job = Conversation(local, TWO_HOSTS, [Pmi1] * 2)
    rank = job.ranks[1]
    assert job.init_replies[1].items() >= {"cmd": "response_to_init", "pmi_version": "1"}.items()
    assert rank.ask("cmd=get_maxes").items() >= {"keylen_max": "64", "vallen_max": "1024"}.items()
    assert rank.ask("cmd=get_appnum")["appnum"] == "0"
    assert rank.ask("cmd=get_universe_size")["size"] == "2"
    assert kvsname(rank) == kvsname(job.ranks[0])
    job.finalize()


def test_pmi2_describes_the_job(local):
    job = Conversation(local, TWO_HOSTS, [Pmi2] * 2)
    rank = job.ranks[1]
    expected = {"pmi-version": "2", "pmi-subversion": "0", "rank": "1", "size": "2", "appnum": "0"}
    assert job.init_replies[1].items() >= expected.items()
    assert rank.ask("cmd=job-getid;")["jobid"] == job.ranks[0].ask("cmd=job-getid;")["jobid"]
    assert rank.ask("cmd=info-getjobattr;key=universeSize;")["value"] == "2"
    assert rank.ask("cmd=info-getjobattr;key=absent;")["found"] == "FALSE"
    job.finalize()


@pytest.mark.parametrize("layout, mapping", [
    ("block", "(vector,(0,2,2))"),
    ("cyclic", "(vector,(0,2,1),(0,2,1))"),
])
def test_process_mapping(local, layout, mapping):
    job = Conversation(local, f"{TWO_HOSTS} --layout {layout}", [Pmi1, Pmi2] * 2)
    one, two = job.ranks[:2]
    assert one.ask(f"cmd=get kvsname={kvsname(one)} key=PMI_process_mapping")["value"] == mapping
    assert two.ask("cmd=info-getjobattr;key=PMI_process_mapping;")["value"] == mapping
    job.finalize()


def test_both_protocols_share_a_dictionary_whose_values_can_change(local):
    job = Conversation(local, TWO_HOSTS, [Pmi1, Pmi2])
    one, two = job.ranks
    name = kvsname(one)
    for value in ("segments=9", "x" * 1023):
        one.ask(f"cmd=put kvsname={name} key=-one value={value}")
        two.ask(f"cmd=kvs-put;key=two;value={value};")
        job.ask_all("cmd=barrier_in", "cmd=kvs-fence;")
        assert one.ask(f"cmd=get kvsname={name} key=two")["value"] == value
        assert two.ask("cmd=kvs-get;jobid=;srcid=-1;key=-one;")["value"] == value
    job.finalize()


def test_absent_key_fails_at_once(local):
    job = Conversation(local, TWO_HOSTS, [Pmi1, Pmi2])
    one, two = job.ranks
    assert one.ask(f"cmd=get kvsname={kvsname(one)} key=absent")["rc"] != "0"
    assert two.ask("cmd=kvs-get;jobid=;srcid=-1;key=absent;") == {
        "cmd": "kvs-get-response", "rc": "0", "found": "FALSE",
    }
    job.finalize()


def test_pmi2_escapes_semicolons(local):
    job = Conversation(local, TWO_HOSTS, [Pmi2] * 2)
    job.ranks[0].ask("cmd=kvs-put;key=k;value=a;;b;")
    job.ask_all("cmd=kvs-fence;", "cmd=kvs-fence;")
    assert job.ranks[1].ask("cmd=kvs-get;jobid=;srcid=0;key=k;")["value"] == "a;b"
    job.finalize()


def test_node_attribute_is_awaited_and_stays_on_its_host(local):
    job = Conversation(local, TWO_HOSTS, [Pmi2] * 3)
    waiter, neighbour, remote = job.ranks
    waiter.send("cmd=info-getnodeattr;key=shm;wait=TRUE;")
    assert neighbour.ask("cmd=info-getnodeattr;key=shm;wait=FALSE;")["found"] == "FALSE"
    neighbour.ask("cmd=info-putnodeattr;key=shm;value=/path;")
    assert waiter.receive()["value"] == "/path"
    job.ask_all(*["cmd=kvs-fence;"] * 3)
    assert remote.ask("cmd=info-getnodeattr;key=shm;wait=FALSE;")["found"] == "FALSE"
    job.finalize()


@pytest.mark.parametrize("layout", ["block", "cyclic"])
def test_ring(local, layout):
    size = 7
    job = Conversation(local, f"--virtual-hosts 4 --fanout 2 --layout {layout}", [Pmi2] * size)
    for turn in "ab":
        names = [f"{turn}{rank}" for rank in range(size)]
        replies = job.ask_all(*(f"cmd=ring;ring-count=1;ring-left={name};ring-right={name};"
                                for name in names))
        at = {int(reply["ring-count"]): name for name, reply in zip(names, replies)}
        assert sorted(at) == list(range(size))
        for reply in replies:
            position = int(reply["ring-count"])
            assert reply["ring-left"] == at[(position - 1) % size]
            assert reply["ring-right"] == at[(position + 1) % size]
    job.finalize()


def test_names_are_shared_by_hosts_and_protocols(local):
    job = Conversation(local, TWO_HOSTS, [Pmi1, Pmi2])
    one, two = job.ranks
    assert one.ask("cmd=publish_name service=s port=p")["rc"] == "0"
    assert two.ask("cmd=name-publish;name=s;port=q;infokeycount=0;")["rc"] != "0"
    assert two.ask("cmd=name-lookup;name=s;infokeycount=0;")["port"] == "p"
    assert two.ask("cmd=name-unpublish;name=s;infokeycount=0;")["rc"] == "0"
    assert one.ask("cmd=lookup_name service=s")["rc"] != "0"
    job.finalize()


@pytest.mark.parametrize("protocol, request_", [
    (Pmi1, "cmd=dance"), (Pmi1, "cmd=put"), (Pmi2, "cmd=dance;"), (Pmi2, "cmd=kvs-put;"),
])
def test_unknown_or_incomplete_request_gets_an_error_reply(local, protocol, request_):
    job = Conversation(local, "", [protocol])
    assert job.ranks[0].ask(request_)["rc"] != "0"
    job.finalize()


@pytest.mark.parametrize("protocol, request_, status", [
    (Pmi1, "cmd=abort exitcode=9 message=farewell", 9),
    (Pmi2, "cmd=abort;isworld=TRUE;msg=farewell;", 1),
])
def test_abort(local, protocol, request_, status):
    job = Conversation(local, TWO_HOSTS, [protocol] * 2)
    job.ranks[1].send(request_)
    message = job.wait_for_failure(status).message
    assert message.startswith("rank 1 on v2 ") and "farewell" in message


@pytest.mark.parametrize("protocol, data", [
    pytest.param(Pmi1, b"\xff\0 nonsense\n", id="PMI-1 without a command"),
    pytest.param(Pmi1, b"x" * 1_000_000, id="PMI-1 endless line"),
    pytest.param(Pmi2, b"lengthcmd=kvs-fence;", id="PMI-2 without a length"),
    pytest.param(Pmi2, b"-1    ", id="PMI-2 negative length"),
    pytest.param(Pmi2, b"999999", id="PMI-2 huge length"),
    pytest.param(Pmi2, b"8     nonsense", id="PMI-2 without a command"),
])
def test_malformed_message_ends_the_step_and_names_the_rank(local, protocol, data):
    job = Conversation(local, TWO_HOSTS, [protocol] * 2)
    with suppress(ConnectionError):  # The agent need not read it all.
        job.ranks[1].write(data)
    message = job.wait_for_failure(125).message
    assert message.startswith("rank 1 on v2") and "PMI" in message


def test_a_rank_that_makes_many_gets_can_go_on_with_any_request(local):
    """A thread takes over its socket, and must hand back whatever else comes."""
    talk = Conversation(local, "", [Pmi1, Pmi1])
    reader, writer = talk.ranks
    job = kvsname(reader)
    get = f"cmd=get kvsname={job} key=k"
    for value, last_words in enumerate([f"{get}absent\n", f"{get}\n{get}\n", get[:9]]):
        writer.ask(f"cmd=put kvsname={job} key=k value={value}")
        assert {reader.ask(get)["value"] for _ in range(300)} == {str(value)}
        reader.write(last_words.encode())
        if not last_words.endswith("\n"):
            reader.send(get[9:])
        for _ in range(last_words.count("cmd=")):
            assert reader.receive().get("value") == (None if "absent" in last_words else str(value))
    talk.finalize()
