"""Graphs, sessions and loops, as Python spells them."""

import numpy as np
import pytest

import varhold

X = np.linspace(-1, 1, 64, dtype=np.float32)
DATA = {"x": X, "y": 3 * X}


@pytest.fixture
def graph():
    """Fits y = w x by gradient descent."""
    g = varhold.Graph()
    x, y = (g.placeholder(name, "float32", [None]) for name in "xy")
    axis = g.constant("axis", 0, "int32")
    g.node("guess", "Mul", [x, g.variable("w", np.float32(0))])
    g.node("error", "Sub", ["guess", y])
    g.node("loss", "Mean", [g.node("squares", "Square", "error"), axis], keep_dims=False)
    g.node("slope", "Mean", [g.node("products", "Mul", ["error", x]), axis])
    g.node("train", "ApplyGradientDescent", ["w", g.constant("lr", 0.5, "float32"), "slope"])
    return g


def test_a_run_takes_lists_and_gives_arrays_of_the_callers_own(client, graph):
    session = client.session(graph, scope="a", set={"w": np.float32(2)})
    guess, w = session.run(["guess", "w"], {"x": [1, 2]})
    assert (guess.tolist(), guess.dtype, w, client.names()) == ([2, 4], np.float32, 2, ["a/w"])
    session.run("lr")[...] = 9
    assert session.run("lr") == 0.5
    with pytest.raises(varhold.InvalidArgumentError, match="feed 'x'"):
        session.run("guess", {"x": np.zeros(2)})


def test_attributes_take_their_kinds_from_their_values(client, tmp_path):
    g = varhold.Graph()
    g.node("c", "Const", value=np.float32([[-2], [4]]), dtype=np.float32)
    g.node("checked", "EnsureShape", "c", shape=varhold.TensorShape([None, 1]))
    g.node("flat", "Squeeze", "checked", squeeze_dims=[1])
    g.node("leaky", "LeakyRelu", "flat", alpha=0.5)
    g.node("text", "AsString", g.node("int", "Cast", "leaky", DstT=np.int32), width=2, fill="0")
    g.save(tmp_path / "graph.pb")
    assert client.session(tmp_path / "graph.pb").run("text").tolist() == [b"-1", b"04"]


def test_training_stops_on_an_exception_and_resumes(client, graph):
    def stop_at_ten(state):
        if state.step == 10:
            raise KeyboardInterrupt

    job = {"batch": 16, "steps": 100, "targets": "train", "fetches": "loss"}
    with pytest.raises(KeyboardInterrupt):
        client.session(graph).train(DATA, progress=stop_at_ten, **job)
    session, notices = client.session(graph), []
    state = session.train(DATA, notice=notices.append, **job)
    assert (state.first_step, state.step, state.examples) == (10, 100, 90 * 16)
    assert "10" in notices[0]
    assert client["w"].read() == pytest.approx(3, abs=1e-3)
    assert session.eval(DATA, "loss")["loss"] < 1e-6


def test_a_callback_may_use_the_client_but_not_the_session(client, graph):
    session, seen = client.session(graph), []
    job = {"batch": 16, "targets": "train"}
    session.train(DATA, steps=2, progress=lambda _: seen.append(client.names()), **job)
    assert seen[-1] == ["w"]
    with pytest.raises(varhold.BusyError, match="session"):
        session.train(DATA, steps=4, progress=lambda _: session.run("w"), **job)


def test_closing_a_client_closes_its_sessions(client, graph):
    session = client.session(graph)
    client.close()
    with pytest.raises(varhold.Error, match="client is closed"):
        session.run("w")


def test_a_model_is_described_with_no_store(graph, tmp_path):
    graph.node("odd", "NoSuchOp", "x")
    graph.save(tmp_path / "graph.pb")
    assert "NoSuchOp" in str(varhold.describe(tmp_path / "graph.pb"))
    assert "MatMul" in varhold.ops()
