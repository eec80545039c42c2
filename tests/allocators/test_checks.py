import numpy as np
import pytest
from typer.testing import CliRunner

from urllcsim.allocators import AllocatorSpec, allocator_names
from urllcsim.allocators.checks import (
    CHECKS,
    CheckFailed,
    check_budget,
    check_target_bler,
    run_checks,
)
from urllcsim.cli.app import app
from urllcsim.scenarios import InputError, load_scenario
from urllcsim.simulator import Allocation, FrameAllocator, GainAllocator, Scheduler


def flat(users, bandwidth_hz=3e5, total_w=19.0):
    return Allocation(np.full(users, 1.0) * bandwidth_hz, np.full(users, total_w / users))


def by_gain(rule):
    return type("Plugin", (GainAllocator,), {"allocate": rule})


def by_frame(rule):
    return type("Plugin", (FrameAllocator,), {"allocate": rule})


def outcomes(allocator, scenario="road"):
    return {finding.check: finding for finding in run_checks(allocator, scenario)}


def failures(allocator, scenario="road"):
    found = outcomes(allocator, scenario).values()
    return {finding.check: finding.detail for finding in found if finding.outcome == "failed"}


@pytest.mark.parametrize("name", allocator_names())
def test_everything_built_in_passes(name):
    assert failures(name) == {}


class Counting(FrameAllocator):
    calls = 0

    def allocate(self, frame):
        self.calls += 1
        return flat(len(frame.gain), 1e5 + 1e-3 * self.calls)


class CountingFromZero(Counting):
    def reset(self):
        self.calls = 0


class SizedByTheFirstCall(GainAllocator):
    def reset(self):
        self.users = None

    def allocate(self, gain):
        self.users = self.users or len(gain)
        return flat(self.users)


class IndexedById(FrameAllocator):
    def allocate(self, frame):
        return flat(len(frame.gain), np.full(len(frame.gain), 3e5)[frame.user_id])


class FailsInADeepFade(Scheduler):
    @staticmethod
    def priority(queue):
        return np.sqrt(queue.fading - 1e-3)


def by_backlog(self, frame):
    with np.errstate(invalid="ignore"):
        share = frame.backlog_bits / frame.backlog_bits.sum()
    return Allocation(1e6 * share, 19 * share)


def sorts_in_place(self, gain):
    gain.sort()


def unseeded(self, gain):
    return flat(len(gain), 3e5 + np.random.default_rng().random())


def at_most_200(self, gain):
    if len(gain) > 200:
        raise InputError("it has 200 inputs")
    return flat(len(gain))


@pytest.mark.parametrize(
    ("plugin", "check", "words"),
    [
        (by_gain(lambda self, gain: None), "shapes", "returned None, not an Allocation"),
        (by_gain(lambda self, gain: flat(len(gain) + 1)), "shapes", "need shape (10,)"),
        (by_gain(sorts_in_place), "shapes", "read-only"),
        (by_gain(lambda self, gain: flat(len(gain), -1)), "budget", "bandwidth_hz[0] is -1"),
        (by_gain(lambda self, gain: flat(len(gain), total_w=20)), "budget", "over the budget"),
        (by_frame(by_backlog), "budget", "With every queue empty at K = 10"),
        (FailsInADeepFade, "shapes", "gave NaN"),
    ],
)
def test_a_bad_answer_fails_with_its_rule(plugin, check, words):
    assert words in failures(plugin)[check]


@pytest.mark.parametrize(
    ("plugin", "check", "words"),
    [
        (
            by_gain(lambda self, gain: flat(len(gain), total_w=0.05 * len(gain))),
            "any number of users",
            "K = 1000",
        ),
        (
            by_gain(lambda self, gain: flat(len(gain), np.sort(gain)[1] + 3e5)),
            "any number of users",
            "K = 1,",
        ),
        (
            by_gain(lambda self, gain: flat(len(gain), np.sort(gain) ** -0.4)),
            "order of users",
            "order_matters",
        ),
        (by_gain(unseeded), "repeatability", "self.rng"),
        (Counting, "repeatability", "reset()"),
    ],
)
def test_a_subtle_fault_fails_the_check_for_it(plugin, check, words):
    found = failures(plugin)
    assert words in found[check]
    assert not found.keys() & {"shapes", "budget"}


@pytest.mark.parametrize("plugin", [SizedByTheFirstCall, IndexedById])
def test_state_that_cannot_follow_the_users_fails_only_when_they_change(plugin):
    found = failures(plugin)
    assert "joins and leaves" in found
    assert not found.keys() & {"shapes", "budget", "any number of users"}


def test_sound_plugins_are_not_blamed():
    seeded = by_gain(lambda self, gain: flat(len(gain), self.rng.uniform(1e5, 2e5, len(gain))))
    assert failures(CountingFromZero) == failures(seeded) == failures(by_gain(at_most_200)) == {}
    assert outcomes(seeded)["order of users"].outcome == "skipped"
    limit = outcomes(by_gain(at_most_200))["any number of users"].detail
    assert limit == "K = 1, 2, 3, 10, 100; it names its limit: it has 200 inputs"


def test_the_order_check_would_catch_the_fnn_had_it_not_declared_itself():
    def undeclared(scenario):
        fnn = AllocatorSpec("fnn").build(scenario)
        fnn.order_matters = False
        return fnn

    with pytest.raises(CheckFailed, match="in place"):
        next(check for check in CHECKS if "order" in check.__name__)(undeclared)


def test_classes_of_users_reach_the_allocator():
    classes = {"classes.small.share": 1, "classes.large.traffic.packet_bytes": 32}
    scenario = load_scenario("road", classes | {"qos.design_loss": 2e-6})
    assert failures("equal-power", scenario) == {}


def test_for_pytest_a_failure_is_an_assertion_and_a_wrong_name_is_not():
    with pytest.raises(AssertionError, match="over the budget"):
        check_budget(by_gain(lambda self, gain: flat(len(gain), total_w=20)))
    with pytest.raises(InputError, match="Did you mean optimum"):
        check_budget("optimun")


def test_the_command_exits_0_1_or_2(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from urllcsim.simulator import GainAllocator\n"
        "class Mine(GainAllocator):\n"
        "    def allocate(self, gain):\n"
        "        return 1 / 0\n"
    )
    names = "optimum", f"{tmp_path}/mine.py:Mine", "nobody"
    sound, broken, absent = (CliRunner().invoke(app, ["check", name]) for name in names)
    assert (sound.exit_code, broken.exit_code, absent.exit_code) == (0, 1, 2)
    assert "ms a decision" in sound.stdout
    assert "ZeroDivisionError" in broken.stdout and "mine.py, line 4" in broken.stdout


class OuterLoop(Scheduler):
    highest = 0.1

    def priority(self, queue):
        return -queue.frames_left

    def target_bler(self, queue):
        target = queue.target_bler * 1.01**queue.acks * 0.5**queue.nacks
        return min(max(target, 1e-9), self.highest)


class Unbounded(OuterLoop):
    highest = 1.0


def shares_what_is_free(self, frame):
    users = len(frame.gain)
    return flat(users, frame.free_hz / users * (frame.csi["transmissions"] > 0))


def divides_by_what_is_free(self, frame):
    return flat(len(frame.gain), 1e12 / frame.free_hz)


@pytest.mark.parametrize(
    "plugin", ["edf", by_frame(shares_what_is_free), by_gain(lambda self, gain: flat(len(gain)))]
)
def test_each_kind_of_allocator_passes_on_the_nr_link(plugin):
    assert failures(plugin, "nr-road") == {}


def test_an_allocator_must_cope_with_an_uplink_tti():
    assert "With no PRB free" in failures(by_frame(divides_by_what_is_free), "nr-road")["shapes"]


def test_a_target_bler_must_stay_in_range_under_any_feedback():
    assert check_target_bler(OuterLoop, "nr-road").detail == "from 1e-09 to 0.1"
    with pytest.raises(CheckFailed, match="after 625 blocks that all decoded"):  # 1e-3 x 1.01^625
        check_target_bler(Unbounded, "nr-road")


@pytest.mark.parametrize(("name", "instead"), [("sgd", "optimum"), ("queue-gnn", "edf")])
@pytest.mark.parametrize("command", [["check"], ["run", "-a"]])
def test_what_needs_the_ideal_rate_formula_is_refused_on_the_nr_link(command, name, instead):
    refused = CliRunner().invoke(app, [*command, name, "nr-road"])
    assert refused.exit_code == 2
    assert "rate formula" in refused.stderr and f"use {instead}" in refused.stderr


def test_queue_gnn_is_not_trained_on_the_nr_link():
    refused = CliRunner().invoke(app, ["train", "queue-gnn", "nr-road"])
    assert refused.exit_code == 2 and "cannot run or train on the NR link" in refused.stderr
