"""varhold.torch.Optimizer beside the optimizers that it wraps, and state_dicts."""

import copy

import pytest

import varhold

torch = pytest.importorskip("torch")
torch.set_num_threads(1)  # Idle threads spin, and take the cores from the servers.
nn, optim, schedulers = torch.nn, torch.optim, torch.optim.lr_scheduler

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Model(nn.Module):
    """With a sparse gradient, buffers, and parameters that are tied, frozen and never used."""

    def __init__(self, embedding=nn.Embedding, sparse=False):
        super().__init__()
        self.rows = embedding(10, 4, sparse=sparse)
        self.first, self.second, self.unused = (nn.Linear(4, 4) for _ in range(3))
        self.second.weight = self.first.weight
        self.first.bias.requires_grad_(False)
        self.norm = nn.BatchNorm1d(4)

    def forward(self, ids):
        return self.second(self.norm(self.first(self.rows(ids))).tanh())


def train(model, optimizer, steps, scheduler=None, first=0):
    for step in range(first, first + steps):
        ids = (torch.arange(8) * (step + 1) + step) % 10
        ids = (ids + torch.arange(8) // 4).remainder(10).to(model.first.weight.device)
        optimizer.zero_grad(set_to_none=step % 2 == 0)
        (model(ids) - ids[:, None] / 10).square().mean().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()


def twins(**options):
    torch.manual_seed(0)
    model = Model(**options).double()
    return model, copy.deepcopy(model)


def with_table(model):
    ours = Model(varhold.torch.Embedding).to(model.first.weight.dtype)
    ours.load_state_dict(model.state_dict())
    return ours


def groups(model):
    rest = [p for name, p in model.named_parameters() if not name.startswith("norm")]
    return [{"params": rest}, {"params": model.norm.parameters(), "lr": 0.003, "weight_decay": 0}]


def one_cycle(optimizer):
    return schedulers.OneCycleLR(optimizer, [0.05, 0.01], total_steps=31)


@pytest.mark.parametrize(
    ("make", "schedule"),
    [
        (lambda p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True), one_cycle),
        (lambda p: optim.AdamW(p, 0.01, amsgrad=True), one_cycle),
        (lambda p: optim.Adam(p, torch.tensor(1 / 64), weight_decay=0.1), lambda _: None),
        (lambda p: optim.RMSprop(p, 0.01, centered=True), lambda o: schedulers.StepLR(o, 7)),
        (lambda p: optim.Adagrad(p, 0.1), lambda o: schedulers.LambdaLR(o, lambda s: s / 30)),
    ],
)
@pytest.mark.parametrize("scheduled", ["wrapper", "wrapped"])
def test_groups_and_schedulers_follow_pytorch(client, make, schedule, scheduled):
    theirs, ours = twins()
    local, wrapped = make(groups(theirs)), make(groups(ours))
    train(theirs, local, 30, schedule(local))
    wrapper = varhold.torch.Optimizer(ours, wrapped, client=client)
    train(ours, wrapper, 30, schedule(wrapper if scheduled == "wrapper" else wrapped))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=1e-5, atol=1e-5)


def test_sparse_and_dense_optimizers_step_as_one(servers):
    def optimizers(model):
        dense = [p for p in model.parameters() if p is not model.rows.weight]
        return optim.SparseAdam(model.rows.parameters(), 0.1), optim.Adam(dense, 0.01)

    theirs, ours = twins(sparse=True)
    models = {"plain": ours, "table": with_table(ours)}
    sparse, dense = optimizers(theirs)
    dense.register_step_post_hook(lambda *_: (sparse.step(), sparse.zero_grad()))
    train(theirs, dense, 20)
    for scope, model in models.items():
        with varhold.connect(servers.addresses) as client:
            wrapper = varhold.torch.Optimizer(model, *optimizers(model), client=client, scope=scope)
            train(model, wrapper, 20)
            torch.testing.assert_close(model(torch.arange(10)), theirs(torch.arange(10)))
            assert wrapper.variables["rows.weight"].name == f"{scope}/rows.weight"


def test_varholds_own_optimizers_take_a_schedule_too(client):
    module = varhold.torch.Embedding(None, 2, scale=0)
    source = varhold.RowwiseAdagrad(2), module.parameters()
    optimizer = varhold.torch.Optimizer(module, source, client=client)
    schedulers.ConstantLR(optimizer, 0.25)
    module(torch.tensor([3])).sum().backward()
    optimizer.step()
    assert module.table[3].tolist() == [-0.5, -0.5]


def test_a_new_process_resumes_from_the_store(tmp_path):
    theirs, ours = twins()
    train(theirs, optim.Adam(theirs.parameters()), 12)
    for done in (0, 6):
        with varhold.open(tmp_path) as client:
            wrapped = optim.Adam(ours.parameters())
            with varhold.torch.Optimizer(ours, wrapped, client=client) as optimizer:
                assert optimizer.steps == done
                train(ours, optimizer, 6, first=done)
                optimizer.upload_buffers()
        trained, ours = ours, Model().double()
    torch.testing.assert_close(trained.state_dict(), theirs.state_dict())


def test_a_published_version_keeps_its_tables_and_buffers_while_training_goes_on(client):
    ids = torch.arange(12)
    model, reader = Model(varhold.torch.Embedding), Model(varhold.torch.Embedding).eval()
    optimizer = varhold.torch.Optimizer(
        model, optim.SGD(model.parameters(), 0.1), client=client, scope="run/1"
    )
    train(model, optimizer, 5)
    published = model.eval()(ids)
    assert optimizer.publish("model") == 1
    train(model.train(), optimizer, 5)
    with client.watch("model") as version:
        varhold.torch.load(reader, version)
        assert torch.equal(reader(ids), published) and reader.norm.num_batches_tracked == 5
    optimizer.upload_buffers()
    varhold.torch.load(reader, client)
    assert torch.equal(reader(ids), model.eval()(ids))


def test_a_state_dict_of_any_type_and_layout_is_published_and_loaded(client):
    def make():
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Linear(2, 2, dtype=torch.bfloat16))
        model.register_buffer("mask", torch.rand(30) < 0.5)
        return model.to(memory_format=torch.channels_last)

    reader = make()
    for number, source in enumerate((make(), make().state_dict()), 1):
        assert varhold.torch.publish(client, "policy", source) == number
        with client.watch("policy", after=number - 1) as version:
            varhold.torch.load(reader, version)
        state = source if isinstance(source, dict) else source.state_dict()
        torch.testing.assert_close(reader.state_dict(), state, rtol=0, atol=0)

    with pytest.raises(varhold.MismatchError, match=r"'0.weight' is float32 \[3, 2, 1, 1\]"):
        varhold.torch.load(nn.Sequential(nn.Conv2d(2, 3, 1)), client)
    with pytest.raises(varhold.NotFoundError, match="weight"):
        varhold.torch.load(nn.Linear(1, 1), client)
    varhold.torch.publish(client, "other", reader)
    with pytest.raises(ValueError, match="'other' and 'policy'"):
        varhold.torch.load(reader, client)
    varhold.torch.load(reader, client, "other")


def test_a_model_on_another_device_trains_as_on_the_cpu(client):
    """As with a GPU, the memory of PyTorch's lazy device is reached only by copying."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    theirs = twins()[0].float()
    theirs.norm = nn.Identity()
    ours = copy.deepcopy(theirs)
    ours.rows = varhold.torch.Embedding.from_pretrained(theirs.rows.weight.clone(), freeze=False)
    ours.to("lazy")
    ours.second.weight = ours.first.weight
    train(theirs, optim.SGD(theirs.parameters(), 0.1), 3)
    train(ours, varhold.torch.Optimizer(ours, optim.SGD(ours.parameters(), 0.1), client=client), 3)
    result = ours(torch.arange(10).to("lazy"))
    assert result.device.type == "lazy"
    torch.testing.assert_close(result.cpu(), theirs(torch.arange(10)))


def test_a_change_that_a_step_would_undo_is_refused_until_it_is_uploaded(client):
    model = nn.Linear(1, 1, bias=False)
    optimizer = varhold.torch.Optimizer(model, optim.SGD(model.parameters(), 1), client=client)
    model.load_state_dict({"weight": torch.tensor([[5.0]])})
    model(torch.ones(1)).backward()
    with pytest.raises(ValueError, match="'weight' was changed"):
        optimizer.step()
    optimizer.upload()
    stale = model(torch.ones(1, requires_grad=True))
    optimizer.step()
    assert model.weight.item() == 4
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()


def test_what_the_servers_cannot_follow_is_refused(client):
    model = nn.Linear(1, 1)
    stepped = optim.Adam(model.parameters())
    model(torch.ones(1)).backward()
    stepped.step()
    for source, cause in [
        (optim.LBFGS(model.parameters()), "cannot run LBFGS"),
        (optim.SGD(nn.Linear(1, 1).parameters()), "not the module's"),
        (stepped, "earlier steps"),
    ]:
        with pytest.raises(varhold.Error, match=cause):
            varhold.torch.Optimizer(model, source, client=client)

    optimizer = varhold.torch.Optimizer(model, optim.Adam(model.parameters()), client=client)
    with pytest.raises(varhold.UnsupportedError, match="added later"):
        optimizer.add_param_group({"params": [nn.Parameter(torch.ones(1))]})
    saved = copy.deepcopy(optimizer.state_dict())
    optimizer.param_groups[0]["eps"] = 1
    with pytest.raises(varhold.UnsupportedError, match="eps changed"):
        optimizer.step()
    optimizer.load_state_dict(saved)
    optimizer.step()
    assert client["weight"].steps == 1
