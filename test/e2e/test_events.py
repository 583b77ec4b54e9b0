"""The events of a step, and the timeline that is drawn from them."""

import fcntl
import json
import os
import signal
import subprocess
from datetime import datetime
from xml.etree import ElementTree

import pytest
from harness import sh
from lab.programs import RAMIFY, mpi_program

STAGES = ["prepared", "spawned", "fence_entered", "fence_left", "ranks_ended"]


@pytest.fixture
def timeline(tmp_path):
    def run(*arguments, status=0, input=""):
        done = subprocess.run([RAMIFY, "timeline", *arguments], cwd=tmp_path, input=input,
                              capture_output=True, encoding="utf-8")
        assert done.returncode == status, done.stderr
        assert not (done.stdout if status else done.stderr)
        return done.stderr if status else done.stdout
    return run


def line(event, elapsed, **fields):
    return json.dumps({"version": 1, "event": event, "elapsed": elapsed, **fields}) + "\n"


def launch(hosts, program="hello"):
    """The events of a step in which each host is slower than the one before."""
    lines = [line("step_started", 0, job="7", step="0", hosts=f"n[1-{hosts}]", ranks=hosts,
                  programs=[program])]
    for n in range(1, hosts + 1):
        lines.append(line("host_linked", n / hosts, host=f"n{n}"))
        lines += [line("host_reached", n / hosts + later, host=f"n{n}", stage=stage)
                  for later, stage in enumerate(STAGES, 1)]
    return "".join(lines) + line("step_ended", 7, status=0)


def svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall("{*}text")]


def recorded(ramify, event=None):
    events = [json.loads(text) for text in (ramify.cwd / "events").read_text().splitlines()]
    return [found for found in events if event in (None, found["event"])]


def test_svg_goes_beside_the_text_or_in_its_place(timeline, tmp_path):
    (tmp_path / "events").write_text(launch(3))
    text = timeline("-", input=launch(3))
    assert text.startswith("hello: 3 ranks on 3 hosts")
    assert timeline("--svg", "out.svg", "events") == text
    assert timeline("events", "--svg", "-") == (tmp_path / "out.svg").read_text()


def test_svg_is_well_formed_whatever_the_names(timeline):
    events = launch(2, program="<a>&\"\0\uffff") + line("notice", 1, message="x" + "é" * 999)
    texts = svg_texts(timeline("-", "--svg", "-", input=events))
    assert texts[0].startswith("<a>&\"  : 2 ranks")
    assert texts.index("n2") < texts.index("n1")


def test_ten_thousand_hosts(timeline):
    events = launch(10_000)
    text = timeline("-", input=events)
    assert "n10000, n9999, n9998" in text and len(text.splitlines()) == 12
    texts = svg_texts(timeline("-", "--svg", "-", input=events))
    assert "n9977" in texts and "n9976" not in texts and "median: n5000" in texts


@pytest.mark.parametrize("arguments, complaint", [
    ([], "timeline takes one file"),
    (["events", "events"], "timeline takes one file"),
    (["events", "--png"], "unknown option '--png'"),
    (["missing"], "cannot read 'missing': No such file or directory"),
    (["."], "cannot read '.': Is a directory"),
    (["-"], "standard input: no step starts in this file"),
    (["/dev/zero"], "/dev/zero:1: the line is longer than 64 MiB"),
    (["events", "--svg", "/dev/full"], "--svg: cannot write '/dev/full': No space left"),
    (["events", "--svg", "./events"], "--svg: './events' holds the events"),
])
def test_mistakes(timeline, tmp_path, arguments, complaint):
    (tmp_path / "events").write_text(launch(1))
    assert timeline(*arguments, status=125).startswith(f"ramify: {complaint}")
    assert (tmp_path / "events").read_text() == launch(1)


def test_recorded_mpi_step_has_every_stage(anywhere, timeline):
    anywhere.run(f"{anywhere.hosts(3)} -n 3 --events events", [mpi_program("hello", "ompi4")])
    events = recorded(anywhere)
    assert (events[0]["event"], events[0]["host_count"]) == ("step_started", 3)
    assert (events[-1]["event"], events[-1]["status"]) == ("step_ended", 0)
    start = datetime.fromisoformat(events[0]["time"]).timestamp() - events[0]["elapsed"]
    for event in events:
        wall = datetime.fromisoformat(event["time"]).timestamp()
        assert (event["version"], wall - start) == (1, pytest.approx(event["elapsed"], abs=1e-3))

    hosts = [anywhere.host(n) for n in (1, 2, 3)]
    assert sorted(event["host"] for event in recorded(anywhere, "host_linked")) == hosts
    reached = [(event["host"], event["stage"]) for event in recorded(anywhere, "host_reached")]
    assert sorted(reached) == sorted((host, stage) for host in hosts for stage in STAGES)
    text = timeline("events")
    assert "Launched in" in text and "\nfirst fence" in text and "never" not in text


def test_recorded_failure_names_rank_and_host_but_no_argument(local, timeline):
    script = '[ "$PMI_RANK" = 0 ] || exit 3 # hunter2'
    output = local.run("--virtual-hosts 2 -n 2 --events events", sh(script), status=3)
    [failure] = recorded(local, "failure")
    assert (failure["status"], failure["rank"], failure["host"]) == (3, 1, "v2")
    assert (failure["cause"], failure["detail"]) == ("exited", "exited with status 3")
    assert "hunter2" not in (local.cwd / "events").read_text()
    text = timeline("events")
    assert f"failure: {output.message}" in text and "fence" not in text


def test_recorded_signals_have_names(local, timeline):
    step = local.start("--events events", sh("echo ready; exec sleep 600"))
    step.read_lines(1)
    os.kill(step.processes.named("ramify")[0].pid, signal.SIGTERM)
    step.finish(143)
    assert [event["signal"] for event in recorded(local, "signal_received")] == ["SIGTERM"]
    assert "the launcher received SIGTERM" in timeline("events")


def test_stalled_reader_costs_the_events_but_not_the_step(local):
    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        output = local.run(f"--events /dev/fd/{writer}", ["echo", "ran"], pass_fds=[writer],
                           status=125)
    assert output.lines == ["ran"]
    assert output.message.startswith("cannot write the events to /dev/fd/")


def test_loss_of_the_last_event_is_no_success(local):
    local.run("--events events", ["true"])
    all_but_half_the_last = (local.cwd / "events").stat().st_size - 50
    output = local.run("--events events", ["true"], status=125,
                       under=["prlimit", f"--fsize={all_but_half_the_last}"])
    assert "File too large" in output.message


@pytest.mark.parametrize("path, redirection, kept", [
    ("/dev/stderr", "2>>log", ["earlier", "rank"]), ("/dev/stderr", "2>log", ["rank"]),
    ("/dev/fd/3", "3>>log", ["earlier"]), ("log", "", []),
])
def test_events_may_share_the_callers_log(local, path, redirection, kept):
    (local.cwd / "log").write_text("earlier\n")
    local.run(f"--events {path}", sh("echo rank >&2"), under=[*sh(f'exec "$@" {redirection}'), "-"])
    lines = (local.cwd / "log").read_text().splitlines()
    assert [text for text in lines if not text.startswith("{")] == kept
    events = [json.loads(text)["event"] for text in lines if text.startswith("{")]
    assert (events[0], events[-1]) == ("step_started", "step_ended")
