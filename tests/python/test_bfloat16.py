"""The option that sends gradients and weights as bfloat16."""

import numpy as np
import pytest

import varhold

FINE = np.full((2, 2), 1 + 2**-10, "float32")  # It rounds to 1.


@pytest.fixture
def rounding(servers):
    with varhold.connect(servers.addresses, bfloat16=True) as client:
        yield client


def test_small_steps_add_up_on_the_server_although_no_read_shows_them(rounding):
    w = rounding.create("w", FINE, optimizer=varhold.SGD(2**-12))
    w.push(FINE)
    assert (w.read() == 1).all()
    with rounding.snapshot() as held:
        assert (held["w"].read() == FINE - 2**-12).all()


def test_a_step_may_not_assign_what_it_read_rounded(rounding):
    g = varhold.Graph()
    g.node("double", "MatMul", [g.variable("w", FINE), "w"])
    g.node("store", "Assign", ["w", "double"])
    session = rounding.session(g)
    assert (session.run("double") == 2).all()
    with pytest.raises(varhold.InvalidArgumentError, match="bfloat16"):
        session.run([], targets=["store"])
    assert (session.run("w") == FINE).all()
