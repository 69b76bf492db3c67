"""Curves, timelines and drawings of a small regression."""

import json
import re
import shutil
import struct
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from test_workers import GRAPH, TRAIN, node, start_worker


@pytest.fixture(autouse=True)
def _model(shell):
    loss = node("loss", "L2Loss", ["error"])
    (shell.folder / "model.pbtxt").write_text("".join([*GRAPH, loss]))
    shell.save("x.npy", np.random.default_rng(0).normal(size=(64, 4)).astype(np.float32))


def points(folder, tag):
    """(step, value) from event files whose steps are below 128, and so take one byte."""
    found = []
    for path in sorted(folder.glob("events.out.tfevents.*")):
        data = path.read_bytes()
        assert b"brain.Event:2" in data[:40]
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event, data = data[12 : 12 + size], data[16 + size :]
            if (at := event.find(tag + b"\x15")) >= 0:
                found.append((event[10], *struct.unpack_from("<f", event, at + len(tag) + 1)))
    return found


def test_curves_hold_every_step_and_go_on_after_a_resume(shell):
    options = ["--data", "store", "--fetch", "loss", "--fetch", "hidden", "--logdir", "a/logs"]
    first, last = (shell.json(*TRAIN, steps, *options)["loss"] for steps in (3, 7))
    curve = dict(points(shell.folder / "a/logs", b"loss"))
    assert list(curve) == [1, 2, 3, 4, 5, 6, 7]
    assert (curve[3], curve[7]) == (np.float32(first), np.float32(last))
    assert points(shell.folder / "a/logs", b"hidden") == []
    assert points(shell.folder / "a/logs", b"examples_per_second")[-1][1] > 0


def test_each_worker_has_its_own_curves_and_trace(shell):
    launch = ["launch", "--data", "store", "--workers", 2, "--", "varhold"]
    shell(*launch, *TRAIN, 4, "--fetch", "loss", "--logdir", "logs", "--trace", "t.json")
    for rank in ("rank-0", "rank-1"):
        assert len(points(shell.folder / "logs" / rank, b"loss")) == 4
        events = json.loads((shell.folder / f"t.{rank}.json").read_text())["traceEvents"]
        assert [e["args"]["step"] for e in events if e["name"] == "step"] == [1, 2, 3, 4]


def test_a_trace_nests_ops_and_transfers_in_steps(shell):
    shell(*TRAIN, 1, "--data", "store", "--trace", "t.json")
    _, *inner, step = json.loads((shell.folder / "t.json").read_text())["traceEvents"]
    assert [(e["name"], e["args"].get("node", e["args"].get("bytes"))) for e in inner] == [
        ("read variables", 16),
        ("MatMul", "hidden"),
        ("Cos", "error"),
        ("MatMul", "gradient"),
        ("send updates", 16),
    ]
    for event in inner:
        assert step["ts"] <= event["ts"] <= step["ts"] + step["dur"] - event["dur"]


def test_a_trace_shows_what_crosses_to_a_remote_worker(shell):
    shell(*TRAIN, 1, "--data", "store", "--trace", "t", "--worker", start_worker(shell)[1])
    events = json.loads((shell.folder / "t").read_text())["traceEvents"]
    assert {"_Send", "_Recv"} <= {event["name"] for event in events}


def test_pictures_that_cannot_be_written_stop_training_before_it_starts(shell):
    assert "x.npy" in shell.error(*TRAIN, 3, "--data", "store", "--logdir", "x.npy")
    assert "x.npy" in shell.error(*TRAIN, 3, "--data", "store", "--trace", "x.npy/t.json")
    assert "folder" in shell.error(*TRAIN, 3, "--data", "store", "--trace", ".")
    assert shell("ls", "--data", "store") == ""


def boxes(dot):
    found = re.findall(r'label="([\w ]+)"; style.*?\n(.*?)\n  }', dot, re.DOTALL)
    return {title: sorted(re.findall(r'label="(\w+)\\n', nodes)) for title, nodes in found}


def test_a_drawing_puts_each_node_where_it_runs(shell):
    draw = ["inspect", "model.pbtxt", "--dot"]
    assert boxes(shell(*draw, "--target", "train", "--workers", 2)) == {
        "servers": ["train", "w"],
        "session": ["x"],
        "worker 0": ["gradient", "hidden"],
        "worker 1": ["error"],
    }
    assert boxes(shell(*draw))["session"] == ["error", "gradient", "hidden", "loss", "x"]
    assert "no such node" in shell.error(*draw, "--fetch", "missing")
    assert "--dot" in shell.error("inspect", "model.pbtxt", "--workers", 2)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_an_awkward_name_as_text(shell):
    graph = GRAPH[0] + node(r'a"];\\N&amp;<b>', "Cos", ["x"])
    (shell.folder / "odd.pbtxt").write_text(graph)
    dot = shell("inspect", "odd.pbtxt", "--dot").encode()
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg"], input=dot))
    assert r'a"];\N&amp;<b>' in svg.itertext()
