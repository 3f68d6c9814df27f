import pytest
import torch
from support import by_name, manifest

import xenvdiff


def leaf(*values):
    return torch.tensor(values, requires_grad=True)


def captured(fn, *args, **options):
    xenvdiff.capture(fn, "a.h5", args=args, **options)
    return xenvdiff.load("a.h5")


def test_the_loss_is_differentiated_and_nothing_is_disturbed():
    x, kept = leaf(1.0, 2.0), {}

    def run(x):
        hidden = x * x
        hidden.retain_grad()
        kept.update(hidden=hidden, other=hidden.mean(), loss=hidden.sum())
        return kept

    loaded = captured(run, x)
    assert loaded["input.x.grad"].tolist() == [2.0, 4.0]
    assert list(loaded)[-2:] == ["hidden.grad", "input.x.grad"]
    assert loaded.manifest.run.gradients == "loss"
    assert x.grad is None and kept["hidden"].grad is None
    kept["loss"].backward()
    assert x.grad.tolist() == [2.0, 4.0]


def test_grad_of_and_no_grad():
    def run(x):
        return {"loss": x.sum(), "square": (x * x).sum()}

    assert captured(run, leaf(3.0), grad_of="square")["input.x.grad"] == 6
    assert "input.x.grad" not in captured(run, leaf(3.0), grad=False)
    with pytest.raises(xenvdiff.XenvdiffError, match="Outputs that have one: loss, square"):
        captured(run, leaf(3.0), grad_of="nope")


def test_softmax_gets_a_gradient_without_a_random_draw():
    state = torch.get_rng_state()
    loaded = captured(lambda x: x.softmax(0), leaf(0.0, 1.0, 2.0))
    assert abs(loaded["input.x.grad"]).min() > 1e-3
    assert torch.equal(state, torch.get_rng_state())


def test_the_users_own_gradients_are_copied():
    def run(x):
        loss = (x * x).sum()
        (3 * loss).backward()
        return {"loss": loss}

    assert captured(run, leaf(1.0))["input.x.grad"] == 6


def test_inputs_are_copied_before_the_call():
    assert captured(lambda x: x.add_(1), torch.zeros(1))["input.x"] == 0


def test_a_graph_that_cannot_be_differentiated_is_a_note():
    def run():
        weight = leaf(2.0)
        loss = (weight * weight).sum()
        with torch.no_grad():
            weight -= 1
        return {"loss": loss}

    assert "changed in place" in captured(run).manifest.run.notes[0]


def test_unreturned_leaves_take_the_targets_names():
    def run():
        model = torch.nn.Linear(2, 1)
        return model(torch.ones(2)) * leaf(2.0)

    names = set(captured(run))
    assert {"model.weight", "model.weight.grad", "model.bias.grad", "leaf.2.grad"} < names


def test_unnamed_leaves_are_not_paired_by_position_across_different_graphs():
    xenvdiff.capture(lambda: leaf(2.0) * leaf(5.0), "a.h5")
    xenvdiff.capture(lambda: (leaf(5.0) * leaf(2.0)).clone(), "b.h5")
    report = xenvdiff.compare("a.h5", "b.h5")
    assert report.verdict == "identical"
    assert by_name(report)["leaf.0.grad"].name_b == "leaf.1.grad"


def test_recording_names_steps_activations_and_gradients():
    net = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU(inplace=True))
    torch.nn.init.constant_(net[0].weight, -1.0)
    optimizer, expected = torch.optim.SGD(net.parameters(), 0.1), []
    with xenvdiff.recording("a.h5") as rec:
        rec.watch(net)
        for step in range(3):
            x = rec.input("x", torch.tensor([step, -9.0]))
            loss = net(net(x)).sum() + net[0].bias.sum()
            loss.backward()
            expected.append((net[0].weight.tolist(), net[0].bias.grad.tolist()))
            optimizer.step()
            optimizer.zero_grad()
            rec.add("loss", loss)
            rec.step()
    loaded = xenvdiff.load("a.h5")
    for step, (weight, gradient) in enumerate(expected):
        assert loaded[f"step.{step}.net.0.weight"].tolist() == weight
        assert loaded[f"step.{step}.net.0.bias.grad"].tolist() == gradient
    assert loaded["step.0.net.0.output#2"].max() < 0, "copied before the in-place ReLU"
    assert {"step.2.input.x", "step.2.loss", "step.2.net.1.output.grad"} < set(loaded)
    assert {name.split(".")[1] for name in loaded} == {"0", "1", "2"}
    assert not net[0]._forward_hooks and not net[0]._forward_pre_hooks


def test_recording_never_derives_gradients():
    with xenvdiff.recording("a.h5") as rec:
        rec.add("loss", rec.input("x", leaf(1.0)).sum())
    assert list(xenvdiff.load("a.h5")) == ["input.x", "loss"]


def test_a_watched_module_that_is_also_returned_is_named_once():
    def run(rec):
        net = rec.watch(torch.nn.Linear(2, 1), "net")
        return {"net": net, "loss": net(torch.ones(2)).sum()}

    loaded = captured(run)
    assert sorted(loaded) == sorted(
        ["loss", *(f"net.{n}{g}" for n in ("weight", "bias", "output") for g in ("", ".grad"))]
    )


def test_an_exception_passes_on_and_leaves_a_partial_capture():
    backward = torch.autograd.backward
    with pytest.raises(ZeroDivisionError), xenvdiff.recording("a.h5") as rec:
        rec.add("x", 1)
        rec.add("y", 1 / 0)
    assert manifest("a.h5").incomplete == "the target raised ZeroDivisionError"
    assert torch.autograd.backward is backward


def test_a_gradient_from_before_the_call_is_not_taken_for_its_own():
    x = leaf(1.0)
    (50 * x).sum().backward()
    assert captured(lambda x: x.sum(), x)["input.x.grad"] == 1


def test_watching_keeps_clipping_lazy_layers_and_saving_intact(monkeypatch, tmp_path):
    net = torch.nn.LazyLinear(1, bias=False)
    (tmp_path / "elsewhere").mkdir()
    with xenvdiff.recording("a.h5") as rec:
        rec.watch(net)
        (100 * net(torch.ones(1))).sum().backward()
        torch.nn.utils.clip_grad_value_(net.parameters(), 0.5)
        torch.save(net, "net.pt")
        monkeypatch.chdir("elsewhere")
    assert xenvdiff.load(tmp_path / "a.h5")["net.weight.grad"] == 0.5
    assert b"xenvdiff" not in (tmp_path / "net.pt").read_bytes()
    assert torch.load(tmp_path / "net.pt", weights_only=False)(torch.ones(1)) == net.weight


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_vanishing_gradient_that_is_wrong_is_not_noise(dtype):
    torch.manual_seed(0)
    layers = [m for _ in range(8) for m in (torch.nn.Linear(32, 32), torch.nn.Sigmoid())]
    net = torch.nn.Sequential(*layers).to(dtype)
    net(torch.randn(8, 32).to(dtype)).sum().backward()
    xenvdiff.snapshot("a.h5", {"net": net})
    net[0].weight.grad.zero_()
    net[2].weight.grad = net[2].weight.grad.t()
    xenvdiff.snapshot("b.h5", {"net": net})
    assert [t.status for t in xenvdiff.compare("a.h5", "b.h5").tensors[:2]] == ["different"] * 2


def test_a_closing_cast_does_not_loosen_other_results():
    def run(error):
        x = torch.linspace(1, 2, 100).requires_grad_()
        return {
            "loss": x.sum(),
            "y": x * (1 + error * x.detach().mul(99).sin()),
            "log": x.bfloat16(),
        }

    xenvdiff.capture(lambda: run(0), "a.h5"), xenvdiff.capture(lambda: run(0.01), "b.h5")
    assert by_name(xenvdiff.compare("a.h5", "b.h5"))["y"].status == "different"
