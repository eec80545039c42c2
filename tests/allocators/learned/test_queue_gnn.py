from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit, ndtri
from typer.testing import CliRunner

from urllcsim.allocators import load_allocator, train
from urllcsim.allocators.learned import Descent, queue_gnn_assessment
from urllcsim.allocators.learned.queue_gnn import QueueGnn
from urllcsim.allocators.learned.queue_gnn_network import QueueNetwork
from urllcsim.allocators.learned.queue_gnn_training import Ordered, placed, tightened, user_losses
from urllcsim.allocators.schedulers import Edf
from urllcsim.cli.app import app
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, FrameAllocator, simulate
from urllcsim.simulator.link.rate import block_bits, symbols_for_bits

ROAD = load_scenario("road")


def in_band(users, mhz, duration_s, **more):
    keys = {"users.count": users, "cell.bandwidth_mhz": mhz, "duration_s": duration_s}
    return load_scenario("road", keys | more)


def loss(run):
    return (run.users["late"] + run.users["corrupted"]) / run.users["generated"]


class InTorch(FrameAllocator):
    """The plain reading: the torch network chooses, and each queue in turn is sent its block."""

    def __init__(self, scenario, network):
        super().__init__(scenario)
        self.network, users = network.double(), scenario.users.count
        self.allowance = scenario.qos.max_loss * users / (users + 40)
        self.credit, self.left_bits, self.arrived_bits = *np.zeros((2, users)), np.zeros((8, users))
        self.ever_held = False

    def allocate(self, frame):
        link, cell, busy = self.link, self.scenario.cell, np.flatnonzero(frame.backlog_bits)
        bandwidth_hz, errors = 0 * frame.gain, np.full(len(frame.gain), 0.5)
        arrived = np.rint(frame.backlog_bits - self.left_bits).clip(0)
        self.arrived_bits = np.vstack([arrived, self.arrived_bits[:-1]])
        self.credit = (self.credit + self.allowance * arrived / 160).clip(max=50 * self.allowance)
        if not len(busy):
            return Allocation(bandwidth_hz, bandwidth_hz)
        density = cell.max_power_w / cell.band_hz
        gain, fading, backlog, left = (values[busy] for values in frame[2:6])
        nats = np.log1p(link.snr(gain, 1.0, density) * fading)
        need, singly = (
            link.bandwidth_for_bits(bits, gain, fading, density) / cell.band_hz
            for bits in (backlog, 160)
        )

        def fresh(frames):
            younger = np.arange(8)[:, None] < np.minimum(frames, 8 - left)
            return (self.arrived_bits[:, busy] * younger).sum(0)

        seen = left, backlog, fading, nats, need, fresh(8)
        with torch.no_grad():
            priority, heads = self.network(*(torch.tensor(values).double() for values in seen))
        stake, frames, hold_all = heads.numpy().T
        held = fresh(frames) * (singly.mean() * len(errors) * 0.2 < 1)
        held = np.where((hold_all > 0) & (left > 1), backlog, held)
        self.ever_held |= held.any()
        staked = self.credit[busy] * expit(stake) / (np.ceil((backlog - held) / 160) + (held > 0))
        errors[busy] = staked.clip(self.allowance / 1000)
        q_inv = -ndtri(errors[busy])
        wanted_hz = symbols_for_bits(backlog - held, nats, q_inv) / link.data_s * (held < backlog)
        for k in np.argsort(-priority.numpy()):
            bandwidth_hz[busy[k]] = min(wanted_hz[k], max(0, cell.band_hz - bandwidth_hz.sum()))

        sent = block_bits(bandwidth_hz[busy] * link.data_s, nats, q_inv)
        self.left_bits[busy] = (backlog - sent).clip(0)
        touched = np.ceil(backlog / 160) - np.floor(self.left_bits[busy] / 160)
        self.credit[busy] -= errors[busy] * touched * (sent > 0)
        return Allocation(bandwidth_hz, bandwidth_hz * density, errors)


@pytest.mark.parametrize(("users", "mhz", "holds"), [(3, 0.12, True), (40, 1.7, False)])
def test_the_compiled_network_is_the_torch_one(users, mhz, holds, counts):
    scenario = in_band(users, mhz, 0.04)
    allocator = load_allocator("queue-gnn", scenario)
    compiled = simulate(scenario, allocator)
    assert allocator.runs_compiled and loss(compiled).any()
    plain = simulate(scenario, in_torch := InTorch(scenario, allocator.module))
    assert counts(compiled) == counts(plain) and in_torch.ever_held == holds
    assert compiled.users["bandwidth_hz_frames"].tolist() == pytest.approx(
        plain.users["bandwidth_hz_frames"].tolist()
    )
    assert counts(compiled) != counts(simulate(scenario, Edf(scenario)))


def test_priorities_follow_the_users_and_ignore_how_many_there_are():
    network = load_allocator("queue-gnn", ROAD).module
    seen = torch.rand(6, 400, generator=torch.Generator().manual_seed(0))
    seen = 1 + seen * torch.tensor([[7], [400], [15], [12], [1], [0]])
    seen[4] /= 200

    def outputs(seen):
        return torch.column_stack(network(*seen))

    once = outputs(seen)
    torch.testing.assert_close(outputs(seen.flip(1)), once.flip(0), atol=1e-4, rtol=0)
    seen[4] /= 2  # twice the users in twice the band
    doubled = outputs(seen.repeat(1, 2))[:400]
    assert ((doubled - once).abs().amax(0) < 0.01 * once.std(0)).all()


def test_no_weights_can_corrupt_more_than_the_allowance():
    network = QueueNetwork(Edf(ROAD).link)
    network.max_loss = 0.05  # of which a fifth is allowed to ten users
    with torch.no_grad():
        network.heads.bias[:2] = 10  # stake everything, and hold all that is fresh
    corrupted = user_losses(Ordered(in_band(10, 0.6, 1), network.policy), 2e5, 1, ("corrupted",))
    assert corrupted.min() > 0.005 and corrupted.max() < 0.01 + 3 * (0.01 / 2e4) ** 0.5


def test_weights_without_heads_only_order_the_queues_as_they_always_did():
    scenario = in_band(50, 2.2, 0.2)
    stored = Path(__file__).with_name("queue-gnn-order-only.safetensors")  # never make it anew
    allocator = load_allocator("queue-gnn", scenario, weights=stored)
    assert not allocator.policy().chooses_blocks
    users = simulate(scenario, allocator).users
    assert (users["late"].sum(), users["delivered"].sum()) == (230, 19781)
    assert users["bandwidth_hz_frames"].sum() == pytest.approx(4389727459.45, rel=1e-9)


@pytest.mark.parametrize(("users", "share"), [(10, 0.75), (50, 0.5), (200, 0.5)])
def test_the_shipped_weights_lose_less_than_edf_and_spare_the_worst_user(users, share, caplog):
    scenario = tightened(placed(ROAD, users, np.random.default_rng(5)), 3e-3, 5e5, seed=5)
    learned = load_allocator("queue-gnn", scenario)
    assert "trains itself" not in caplog.text and learned.record.users == 10

    own, edf = (user_losses(each, 5e5, seed=6) for each in (learned, Edf(scenario)))
    assert 1e-3 < edf.mean() < 1e-2
    assert own.mean() < share * edf.mean() and own.max() < share * edf.max()


def test_the_trainers_count_is_the_runs():
    scenario = in_band(5, 0.2, 0.1)
    users = simulate(scenario, Edf(scenario), seed=2).users
    lost = users["late"] + users["corrupted"]
    assert lost.sum() > 0
    assert user_losses(Edf(scenario), 1000, seed=2).tolist() == (
        (lost / (lost + users["delivered"])).tolist()
    )


@pytest.fixture
def brief(monkeypatch, tmp_path):
    """A training of a few steps, whose weights stay out of the shared cache."""
    plan = Descent(samples=8, batch=8, steps=12, rate=0.05)
    monkeypatch.setattr(QueueGnn, "adapt", lambda _, recipe: replace(recipe, training=plan))
    monkeypatch.setattr(QueueGnn, "_cache_path", lambda *_: tmp_path / "cached.safetensors")


def test_the_command_trains_weights_that_improve_on_the_start(brief, monkeypatch, tmp_path):
    small = partial(queue_gnn_assessment.against_edf, users=[4], placements=1, packets=1e4)
    monkeypatch.setattr(queue_gnn_assessment, "against_edf", small)
    out = tmp_path / "mine.safetensors"
    ran = CliRunner().invoke(app, ["train", "queue-gnn", "--design-loss=0.05", f"--out={out}"])
    assert ran.exit_code == 0, ran.output
    assert "worst user" in ran.stdout

    scenario = tightened(placed(ROAD, 30, np.random.default_rng(5)), 0.01, 5e4, seed=5)
    allocator = load_allocator("queue-gnn", scenario, weights=out)
    trained = user_losses(allocator, 2e5, seed=6).mean()
    allocator.module = QueueNetwork(allocator.link)  # a later run takes up the new weights
    assert trained < 0.9 * user_losses(allocator, 2e5, seed=6).mean()


def test_the_same_seed_gives_the_same_weights(brief):
    def weights(seed):
        allocator = QueueGnn(ROAD, users=3, design_loss=0.3, seed=seed)
        allocator.recipe = replace(allocator.recipe, training=Descent(2, 2, 3, 0.05))
        return train(allocator).module.packed()

    assert (weights(1) == weights(1)).all() and (weights(1) != weights(2)).any()


def test_what_it_cannot_do_is_named(tmp_path):
    with pytest.raises(InputError, match="no recipe paper"):
        QueueGnn(ROAD, recipe="paper")
    with pytest.raises(InputError, match=r"design_loss of at least 0\.0001"):
        train(QueueGnn(ROAD), design_loss=1e-5)
    (tmp_path / "road.safetensors").write_bytes(QueueGnn(ROAD).get_weights())
    with pytest.raises(InputError, match=r"trained for .*traffic\.timing"):
        load_allocator("queue-gnn", load_scenario("paper"), weights=tmp_path / "road.safetensors")
