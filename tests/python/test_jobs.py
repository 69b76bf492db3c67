"""Jobs, with a thread and a client for each worker."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import varhold

STEPS, BATCH, ROWS = 12, 5, 7
RNG = np.random.default_rng(0)
X = RNG.normal(size=(STEPS, 4, BATCH, 3))
IDS = RNG.integers(0, ROWS, (STEPS, 4, BATCH))


def on_workers(servers, count, work):
    def run(rank):
        with varhold.connect(",".join(servers.addresses)) as client:
            return work(client, {"rank": rank, "workers": count})

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def fit(client, place):
    """Pulls w + e[id] toward x. One worker takes all four batches of a step."""
    name = f"of{place['workers']}"
    w = client.create(f"{name}/w", np.zeros(3), optimizer=varhold.Adam(0.1), partitions=2)
    e = client.create(f"{name}/e", np.ones((ROWS, 3)), optimizer=varhold.Adagrad(0.1), partitions=2)
    n = client.create(f"{name}/n", 0)
    with client.join(name, steps=STEPS, sync=True, **place) as job:
        for share, step in job:
            part = slice(None) if job.workers == 1 else share
            x, ids = X[step - 1, part].reshape(-1, 3), IDS[step - 1, part].ravel()
            weights, rows = job.read([w, (e, ids)])
            errors = (weights + rows - x) / len(x)
            job.push({w: errors.sum(0), e: errors}, {e: ids}, add={n: 1})
    return client.read([w, e, n])


def test_four_synchronous_workers_follow_one_at_four_times_the_batch(servers):
    (one,), four = on_workers(servers, 1, fit), on_workers(servers, 4, fit)
    assert one[2] == STEPS
    for got, want in zip(four[3], one, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-9)


def test_staleness_stays_within_its_bound(servers):
    def work(client, place):
        done = client.create("done", np.zeros(4, np.int64), partitions=2)
        worst = 0
        with client.join("job", steps=20, staleness=2, **place) as job:
            for share, step in job:
                worst = max(worst, step - 1 - job.read([done])[0].min())
                time.sleep(0.01 if share == 3 else 0)
                job.push({}, add={done: np.eye(4, dtype=np.int64)[share]})
        return worst

    assert max(on_workers(servers, 4, work)) == 2


def moving_average_graph():
    """Descent on y = w x. The average's decay depends on the step count after that step."""
    g = varhold.Graph()
    x, axis = g.placeholder("x", "float64", [None]), g.constant("axis", 0, "int32")
    w, count = g.variable("w", 0.0), g.variable("count", 0, "int64")
    g.node("error", "Sub", [g.node("guess", "Mul", [x, w]), g.node("y", "Sin", x)])
    g.node("slope", "Mean", [g.node("products", "Mul", ["error", x]), axis])
    g.node("step", "ApplyGradientDescent", [w, g.constant("lr", 0.1), "slope"])
    g.node("counted", "AssignAdd", [count, g.constant("one", 1, "int64"), "^step"])
    g.node("gain", "Reciprocal", g.node("steps", "Cast", "counted", DstT=np.float64))
    g.node("gap", "Sub", ["step", g.variable("average", 0.0)])
    g.node("train", "AssignAdd", ["average", g.node("move", "Mul", ["gap", "gain"])])
    return g


def test_a_step_that_reads_its_own_updates_takes_several_rounds(servers):
    def work(client, place):
        scope = f"of{place['workers']}"
        session = client.session(moving_average_graph(), scope=scope)
        options = {"batch": 12 // place["workers"], "steps": 8, "sync": True, **place}
        assert session.train({"x": X.ravel()}, targets="train", **options).step == 8
        return session.run(["w", "average", "count"])

    (one,), three = on_workers(servers, 1, work), on_workers(servers, 3, work)
    assert one[2] == 8
    assert one[0] != one[1]
    np.testing.assert_allclose(three[0], one, rtol=1e-12)


def test_a_round_squares_the_mean_gradient_of_each_row(servers):
    g = varhold.Graph()
    x, ids = g.placeholder("x", "float64", [None]), g.constant("ids", [2, 0], "int32")
    mean = g.node("mean", "Mean", [x, g.constant("axis", 0, "int32")])
    grad = g.node("grad", "Mul", [mean, g.constant("scales", [1.0, 2.0])])
    g.node("scaled", "Mul", [g.node("squared", "Mul", [grad, grad]), g.constant("gain", 0.5)])
    g.node("train", "ScatterAdd", [g.variable("v", np.zeros(3)), ids, "scaled"])

    def work(client, place):
        session = client.session(g)
        session.train(
            {"x": np.array([1.0, 5.0])}, batch=1, steps=1, targets="train", sync=True, **place
        )
        return session.run("v").tolist()

    assert on_workers(servers, 2, work) == [[18, 0, 4.5]] * 2


def test_a_job_resumes_and_a_skipped_batch_counts(client):
    with client.join("job", steps=5) as job:
        assert [step for _, step in job] == [1, 2, 3, 4, 5]
        with pytest.raises(varhold.InvalidArgumentError, match="has ended"):
            job.push({})
    with client.join("job", steps=7, sync=True) as job:
        assert (job.first_step, job.next(), job.next()) == (5, (0, 6), (0, 6))


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"sync": True, "staleness": 1}, "cannot go with"),
        ({"quorum": 2}, "quorum of 2"),
        ({"staleness": -1}, "from 0"),
        ({"wait": 0}, "seconds"),
        ({"rank": 2, "workers": 2}, "no rank 2"),
        ({"rank": 1}, "number of workers"),
    ],
)
def test_wrong_settings_are_named(client, options, text):
    with pytest.raises(varhold.InvalidArgumentError, match=text):
        client.join("job", **options)
