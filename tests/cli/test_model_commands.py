"""`run`, `eval` and `train --checkpoint`, and stores that hold something else than the model."""

import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MODEL = ROOT / "examples" / "fashion" / "model.meta"
FEEDS = ["--feed", "images=images.npy", "--feed", "labels=labels.npy"]
TRAIN = ["train", MODEL, *FEEDS, "--batch", 4, "--target", "train"]

# A vector of four in two partitions, each with a momentum slot that is not partitioned.
PART = """
  node { name: "w/part_#" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: 2 } } } } }
  node { name: "m#" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: 2 } } } } }
  node { name: "apply#" op: "ApplyMomentum" input: ["w/part_#", "m#", "rate", "g", "rate"]
         attr { key: "T" value { type: DT_FLOAT } } }
"""
PLACEHOLDER = (
    'node { name: "#" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }\n'
)


@pytest.fixture(autouse=True)
def _data(shell):
    rng = np.random.default_rng(0)
    shell.save("images.npy", rng.integers(0, 255, (50, 28, 28), np.uint8))
    shell.save("labels.npy", rng.integers(0, 10, 50, np.uint8))


def saved_steps(shell):
    return sorted(int(path.stem.split("-")[1]) for path in shell.folder.glob("run/model-*.index"))


def test_run_prints_or_writes_what_eval_works_out_in_batches(shell):
    whole = shell.json("run", MODEL, *FEEDS, "--fetch", "loss", "--fetch", "global_step")
    batched = shell.json("eval", MODEL, *FEEDS, "--fetch", "loss", "--batch", 16)
    assert batched["loss"] == pytest.approx(whole["loss"], rel=1e-5)
    assert whole["global_step"] == 0

    two = ["run", MODEL, "--value", "labels=[3,4]", "--fetch", "labels", "--fetch", "global_step"]
    assert shell(*two, "--set", "global_step=7") == "labels: [3 4]\nglobal_step: 7\n"
    assert ".npz" in shell.error(*two, "-o", "out.npy")
    shell(*two, "-o", "out.npz")
    with np.load(shell.folder / "out.npz") as saved:
        assert saved["labels"].tolist() == [3, 4]


def test_sigterm_saves_and_an_empty_store_resumes_with_the_same_bits(shell):
    series = ["--checkpoint", "run/model", "--checkpoint-steps", 5, "--checkpoint-keep", 2]
    worker = shell.start(*TRAIN, "--steps", 10**6, *series, "--data", "lost")
    shell.wait_for(lambda: saved_steps(shell))
    worker.send_signal(signal.SIGTERM)
    errors = worker.communicate(timeout=60)[1]
    last = saved_steps(shell)[-1]
    assert f"stopped after step {last};" in errors
    assert len(saved_steps(shell)) <= 2

    resumed = shell.run(*TRAIN, "--steps", last + 3, *series, "--data", "fresh")
    assert f"resuming after step {last} " in resumed.stderr
    shell(*TRAIN, "--steps", last + 3, "--data", "calm")
    assert shell.contents("--data", "fresh") == shell.contents("--data", "calm")


def test_a_checkpoint_path_that_cannot_be_written_fails_before_training(shell):
    series = ["--checkpoint", "labels.npy/model", "--data", "store"]
    assert "labels.npy" in shell.error(*TRAIN, "--steps", 10**6, *series)
    assert shell("ls", "--data", "store") == ""


def test_the_last_checkpoint_of_a_launch_has_every_ranks_steps(shell):
    for store, servers, steps in ("first", 2, 6), ("second", 3, 9):
        launch = ["launch", "--data", store, "--ps", servers, "--workers", 2, "--", "varhold"]
        done = shell.run(*launch, *TRAIN, "--steps", steps, "--checkpoint", "run/model")
        assert done.returncode == 0, done.stderr
    assert done.stderr.count("resuming after step 6 ") == 2
    shell("restore", "run/model-9", "--data", "third")
    assert shell("get", "global_step", "--data", "third") == "18\n"


def test_a_model_with_another_checkpoint_names_the_ways_out(shell):
    for name, step in ("a", 10), ("b", 20):
        shell(
            "run", MODEL, "--fetch", "global_step", "--set", f"global_step={step}", "--data", name
        )
        shell("save", name + "-model", "--data", name)
        shutil.copy(MODEL, shell.folder / f"{name}-model.meta")

    def step_of(model, *more):
        return shell.json("run", model, "--fetch", "global_step", "--data", "store", *more)

    assert step_of("a-model.meta") == {"global_step": 10}
    error = shell.error("run", "b-model.meta", "--fetch", "global_step", "--data", "store")
    assert all(word in error for word in ("checkpoint", "--scope", "--keep", "--replace"))
    assert step_of("b-model.meta", "--keep") == {"global_step": 10}
    assert step_of("b-model.meta", "--scope", "b") == {"global_step": 20}
    assert step_of("b-model.meta", "--replace") == {"global_step": 20}


def variable_def(part):
    """A packed VariableDef, escaped for a text file, that makes this a part of "w"."""
    where = b"\x0a\x01w\x12\x01\x04\x1a\x01" + bytes([2 * part]) + b"\x22\x01\x02"
    packed = b"\x0a\x0aw/part_%d:0\x22" % part + bytes([len(where)]) + where
    return "".join(f"\\{byte:03o}" for byte in packed)


def test_a_variable_that_was_put_whole_is_cut_into_the_models_partitions(shell):
    nodes = [PLACEHOLDER.replace("#", name) for name in ("g", "rate")]
    nodes += [PART.replace("#", part) for part in "01"]
    parts = " ".join(f'value: "{variable_def(part)}"' for part in (0, 1))
    (shell.folder / "model.meta").write_text(
        f"graph_def {{ {''.join(nodes)} }}"
        f'collection_def {{ key: "variables" value {{ bytes_list {{ {parts} }} }} }}'
    )
    store = ["--cluster", f"{shell.server('s0').address},{shell.server('s1').address}"]
    for name, value in ("w", [1, 2, 3, 4]), ("m0", [0, 0]), ("m1", [2, 2]):
        shell("put", name, shell.save("value.npy", np.float32(value)), *store)

    step = ["--value", "g=[1,2]", "--value", "rate=1", "--target", "apply0", "--target", "apply1"]
    assert shell.json("run", "model.meta", *step, "--fetch", "w", *store) == {"w": [0, 0, 0, 0]}
    assert shell.json("run", "model.meta", "--fetch", "m1", *store) == {"m1": [3, 4]}
