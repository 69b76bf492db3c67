"""`export`, and what `inspect` says of models."""

from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).resolve().parents[2] / "examples" / "fashion" / "model.meta"
FEEDS = ["--feed", "images=images.npy", "--feed", "labels=labels.npy"]
STORE = ["--data", "store"]

SAVED_MODEL = """meta_graphs {
  meta_info_def { tags: "serve" }
  graph_def {
    node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: 2 } } } } }
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Mul" input: ["x", "v"] attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "z" op: "Levitate" input: "y" }
  }
  signature_def { key: "plain" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }
    outputs { key: "out" value { name: "y:0" dtype: DT_FLOAT } } } }
  signature_def { key: "magic" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT } }
    outputs { key: "out" value { name: "z:0" dtype: DT_FLOAT } } } }
}"""


@pytest.fixture
def saved_model(shell):
    (shell.folder / "saved" / "assets").mkdir(parents=True)
    (shell.folder / "saved" / "assets" / "words.txt").write_text("a\nb\n")
    (shell.folder / "saved" / "saved_model.pbtxt").write_text(SAVED_MODEL)
    shell("put", "v", shell.save("v.npy", np.float32([2, 3])), *STORE)
    return "saved"


def test_an_exported_meta_graph_starts_from_the_trained_values(shell):
    rng = np.random.default_rng(0)
    shell.save("images.npy", rng.integers(0, 255, (8, 28, 28), np.uint8))
    shell.save("labels.npy", rng.integers(0, 10, 8, np.uint8))
    scoped = [*STORE, "--scope", "job"]
    shell("train", MODEL, *FEEDS, "--batch", 4, "--steps", 3, "--target", "train", *scoped)
    before = shell.contents(*STORE)

    assert "none of the model's variables" in shell.error("export", MODEL, "out/model", *STORE)
    shell("export", MODEL, "out/model", *scoped)

    fetches = [*FEEDS, "--fetch", "loss", "--fetch", "global_step"]
    exported = shell.json("run", "out/model.meta", *fetches)
    assert exported == shell.json("run", MODEL, *fetches, *scoped)
    assert exported["global_step"] == 3
    assert (shell.folder / "out" / "model.meta").read_bytes() == MODEL.read_bytes()
    assert shell.contents(*STORE) == before


def test_an_exported_saved_model_has_its_assets_and_replaces_only_itself(shell, saved_model):
    shell("export", saved_model, "out", *STORE)
    shell("put", "v", shell.save("v.npy", np.float32([4, 5])), *STORE)
    shell("export", saved_model, "out", *STORE)

    assert "[4. 5.]" in shell("inspect", "out", "--tensor", "v")
    assert (shell.folder / "out" / "assets" / "words.txt").read_text() == "a\nb\n"
    assert "the model itself" in shell.error("export", saved_model, saved_model, *STORE)
    (shell.folder / "out" / "saved_model.pbtxt").write_text(SAVED_MODEL.replace("Mul", "Add"))
    assert "another model" in shell.error("export", saved_model, "out", *STORE)


def test_inspect_says_which_signatures_cannot_run(shell, saved_model):
    model = shell.json("inspect", saved_model)["model"]

    magic, plain = model["signatures"]
    assert "Levitate" in magic["problem"]
    assert plain["problem"] is None
    assert plain["inputs"] == [{"name": "in", "dtype": "float32", "shape": [-1], "tensor": "x:0"}]
    assert model["unsupported_ops"] == ["Levitate"]
    assert [variable["name"] for variable in model["variables"]] == ["v"]
    assert "cannot run: unsupported ops: Levitate" in shell("inspect", saved_model)
