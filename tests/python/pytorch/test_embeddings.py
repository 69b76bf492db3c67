"""Embedding and EmbeddingBag, beside PyTorch's own."""

import copy

import pytest

import varhold

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Idle threads spin, and take the cores from the servers.
nn = torch.nn

ROWS, DIM = 40, 5
OPTIMIZERS = {
    "SGD": {"lr": 0.05},
    "Adagrad": {"lr": 0.1, "lr_decay": 0.01},
    "SparseAdam": {"lr": 0.02},
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def some_ids(*shape):
    """Many repeat, and the high ones are rare."""
    return (torch.rand(shape) ** 3 * ROWS).long()


def some_bags(weighted=False):
    """The second is empty."""
    bags = some_ids(24), torch.tensor([0, 5, 5, 6, 17])
    return (*bags, torch.rand(24)) if weighted else bags


class Twins:
    """One of PyTorch's modules and ours, from the same rows, each with its optimizer."""

    def __init__(self, client, kind, optimizer="SGD", **options):
        self.theirs = getattr(nn, kind)(ROWS, DIM, sparse=options.get("mode") != "max", **options)
        self.ours = getattr(varhold.torch, kind)(ROWS, DIM, **options)
        self.ours.load_state_dict(self.theirs.state_dict())
        self.modules = self.theirs, self.ours
        make = getattr(torch.optim, optimizer)
        local, wrapped = (make(m.parameters(), **OPTIMIZERS[optimizer]) for m in self.modules)
        self.optimizers = local, varhold.torch.Optimizer(self.ours, wrapped, client=client)

    def backward(self, *inputs):
        outputs = [module(*inputs) for module in self.modules]
        torch.testing.assert_close(outputs[1], outputs[0], rtol=1e-4, atol=1e-4)
        target = torch.randn(outputs[0].shape)
        for output in outputs:
            (output - target).square().sum().div(8).backward()

    def step(self):
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def assert_same_rows(self):
        rows = torch.from_numpy(self.ours.table[torch.arange(ROWS)])
        torch.testing.assert_close(rows, self.theirs.weight.detach(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("kind", ["rows", "sum", "mean", "weighted"])
def test_a_table_follows_pytorch_while_its_servers_are_killed(servers, kind, optimizer):
    with varhold.connect(servers.addresses) as client:
        if kind == "rows":
            twins = Twins(client, "Embedding", optimizer)
        else:
            twins = Twins(client, "EmbeddingBag", optimizer, mode=kind.replace("weighted", "sum"))
        inputs = [
            (some_ids(6, 4),) if kind == "rows" else some_bags(kind == "weighted")
            for _ in range(200)
        ]
        for step, given in enumerate(inputs):
            twins.backward(*given)
            if step % 2 and step + 1 < len(inputs):
                twins.ours.prefetch(*inputs[step + 1])
            twins.step()
            if step in (60, 131):
                servers.kill()
                servers.start()
        twins.assert_same_rows()
        assert twins.ours.table.steps == 200


@pytest.mark.parametrize(
    ("kind", "options", "inputs"),
    [
        ("Embedding", {"padding_idx": 0}, lambda: (some_ids(3, 7),)),
        ("Embedding", {"padding_idx": -ROWS}, lambda: (some_ids(5),)),
        ("Embedding", {}, lambda: (some_ids(),)),
        ("Embedding", {"dtype": torch.float64}, lambda: (some_ids(4, 6).int().t(),)),
        ("Embedding", {}, lambda: (some_ids(0, 3),)),
        ("EmbeddingBag", {}, lambda: (some_ids(6, 4),)),
        ("EmbeddingBag", {"mode": "max"}, some_bags),
        ("EmbeddingBag", {"padding_idx": 0}, some_bags),
        ("EmbeddingBag", {"padding_idx": 0, "mode": "sum"}, lambda: some_bags(True)),
        ("EmbeddingBag", {"mode": "sum"}, lambda: (some_ids(6, 4), None, torch.rand(6, 4))),
        (
            "EmbeddingBag",
            {"include_last_offset": True},
            lambda: (some_ids(9), torch.tensor([0, 4, 9, 9])),
        ),
    ],
)
def test_each_option_means_what_it_does_in_pytorch(client, kind, options, inputs):
    twins = Twins(client, kind, **options)
    for step in range(12):
        for _ in range(1 + step % 3):
            twins.backward(*inputs())
        twins.step()
    twins.assert_same_rows()


def test_gathers_of_every_form_accumulate_into_one_push(client):
    twins = Twins(client, "EmbeddingBag", "SparseAdam", mode="sum")
    for _ in range(5):
        ids, offsets, weights = some_bags(True)
        twins.backward(ids, offsets)
        twins.backward(ids, offsets, weights)
        ids.zero_()  # The caller's memory is its own again.
        learned = [weights.clone().requires_grad_() for _ in twins.modules]
        for module, factors in zip(twins.modules, learned, strict=True):
            module(ids + 3, offsets, factors).square().sum().backward()
        torch.testing.assert_close(learned[1].grad, learned[0].grad, rtol=1e-4, atol=1e-4)
        twins.step()
    twins.assert_same_rows()
    assert twins.ours.table.steps == 5


def test_a_modules_zero_grad_and_a_scaler_reach_the_tables_gradient(client):
    twins = Twins(client, "Embedding")
    twins.backward(some_ids(9))
    scalers = [torch.amp.GradScaler("cpu") for _ in twins.modules]
    for factor in (1.0, float("inf"), 1.0):
        ids = some_ids(9)
        for module, optimizer, scaler in zip(twins.modules, twins.optimizers, scalers, strict=True):
            module.zero_grad()
            scaler.scale(module(ids).sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
    twins.assert_same_rows()
    assert twins.ours.table.steps == 2


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_compiled_model_calls_its_table_as_any_other_does(client):
    twins = Twins(client, "Embedding")
    twins.modules = twins.theirs, torch.compile(nn.Sequential(twins.ours), backend="eager")
    for _ in range(3):
        twins.backward(some_ids(9))
        twins.step()
    twins.assert_same_rows()


def counting(client, **settings):
    """A module whose rows start at 0, and whose step adds 1 for each use."""
    module = varhold.torch.Embedding(None, 1, scale=0, **settings)
    sgd = torch.optim.SGD(module.parameters(), 1, maximize=True)
    return module, varhold.torch.Optimizer(module, sgd, client=client)


@pytest.mark.parametrize(("early", "expected"), [(False, [0, 1, 2, 3]), (True, [0, 0, 1, 2])])
def test_prefetched_rows_lack_the_step_before_only_if_early(client, early, expected):
    module, optimizer = counting(client)
    seen = []
    batches = [torch.tensor([2**40])] * 4
    for ids in varhold.torch.look_ahead(batches, lambda ids: module.prefetch(ids, early=early)):
        rows = module(ids)
        seen.append(rows.item())
        rows.sum().backward()
        optimizer.step()
    assert seen == expected


def test_prefetched_rows_need_no_server_and_do_not_outlast_their_step(servers):
    with varhold.connect(servers.addresses, timeout=5) as client:
        module, optimizer = counting(client)
        one, two = torch.tensor([1]), torch.tensor([2])
        module.prefetch(one)
        module.prefetch(two)
        optimizer.step()
        servers.kill()
        rows = module(one)
        servers.start()
        module.table[2] = [5]
        rows.sum().backward()
        optimizer.step()
        assert (module(one).item(), module(two).item()) == (1, 5)


@pytest.mark.parametrize("settings", [{"admit_after": 2}, {"expire_after_steps": 5}])
def test_only_training_admits_ids(client, settings):
    module, _ = counting(client, **settings)
    with torch.no_grad():
        module(torch.tensor([1]))
    module.eval().prefetch(torch.tensor([2]))
    module(torch.tensor([2]))
    assert module.table.count() == (0, 0)
    module.train()(torch.tensor([3, 3]))
    assert module.table.count().rows == 1


def test_tables_start_as_pytorchs_do_and_differ_from_each_other(client):
    pretrained = torch.randn(3, 4, dtype=torch.bfloat16)
    model = nn.ModuleList([varhold.torch.Embedding(10, 50) for _ in range(2)])
    model.append(varhold.torch.Embedding.from_pretrained(pretrained))
    varhold.torch.Optimizer(model, torch.optim.SGD(model.parameters()), client=client)
    first, second = (module(torch.arange(200)).detach() for module in model[:2])
    assert abs(first.std() - 1) < 0.05 and abs((first * second).mean()) < 0.05
    frozen = model[2](torch.arange(3))
    assert torch.equal(frozen, pretrained) and not frozen.requires_grad


def test_wrong_input_names_its_cause(client):
    bag = Twins(client, "EmbeddingBag", padding_idx=0).ours
    ids = torch.tensor([1, 2, 3])
    for call, cause in [
        (lambda: bag(ids.float(), ids), "int64 or int32"),
        (lambda: bag(ids), "offsets"),
        (lambda: bag(ids, torch.tensor([0, 4])), "offsets must rise"),
        (lambda: bag(ids, torch.tensor([0]), ids.float()), "mode='sum'"),
        (lambda: copy.deepcopy(bag)(ids[None]), "no table yet"),
        (lambda: varhold.torch.Embedding(3, 3, max_norm=1), "max_norm"),
    ]:
        with pytest.raises(varhold.Error, match=cause):
            call()
