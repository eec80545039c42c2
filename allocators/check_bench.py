"""An allocator outside a run, asked about made-up frames. The checks work through it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from urllcsim.base.errors import blaming, plugin_failure
from urllcsim.scenarios import InputError, Scenario, load_scenario
from urllcsim.simulator import Allocation, Allocator, Channel, Frame, FrameAllocator, GainAllocator
from urllcsim.simulator.mac.answers import shaped

from .registry import AllocatorSpec

Subject = str | Callable[[Scenario], Allocator]
"""An allocator's name, its class, or a function that builds it for a scenario."""


class Refusal(Exception):
    """The allocator itself raised an `InputError`, which is how it names a limit."""


class Bench:
    """K is the scenario's number of standing users, or 10 if they come and go."""

    def __init__(self, subject: Subject, scenario: Scenario) -> None:
        self._subject, self.scenario = subject, scenario
        self.users = scenario.users.count or len(scenario.users.given_points_m) or 10
        if isinstance(subject, Allocator) or not (isinstance(subject, str) or callable(subject)):
            raise InputError(
                "The checks build allocators afresh: give a name, a class, or a function such as "
                "lambda scenario: Mine(scenario, heads=4)"
            )
        build = AllocatorSpec.parse(subject).build if isinstance(subject, str) else subject
        with blaming("The allocator cannot be built"):
            allocator = build(scenario)
            if not isinstance(allocator, GainAllocator | FrameAllocator):
                raise InputError(f"{allocator!r:.60} is not a GainAllocator or a FrameAllocator")
            allocator.prepare()
        self.allocator = allocator
        self._packet_bits = float(allocator.links[0].packet_bits)
        self._least_service_frames = min(own.service_frames for own in scenario.by_class().values())
        self._gain = Channel(scenario).sample_gains(np.random.default_rng(1), self.users)

    def with_users(self, users: int) -> "Bench":
        """A new allocator, built for this many standing users."""
        scenario = load_scenario(self.scenario, {"users.count": users})
        try:
            return Bench(self._subject, self.scenario if users == self.users else scenario)
        except InputError as error:
            if error.__cause__ is None:
                raise Refusal(str(error)) from None
            raise InputError(f"At K = {users}: {error}") from error

    def start(self) -> np.random.Generator:
        """Do what the start of a run does, and return the allocator's generator."""
        self.allocator.rng = np.random.default_rng(0)
        with blaming(f"{type(self.allocator).__name__}.reset failed"):
            self.allocator.reset()
        return self.allocator.rng

    def who(self, case: str, users: int) -> str:
        return f"With {case} at K = {users}, {type(self.allocator).__name__}"

    def ask(self, frame: Frame, case: str, order: np.ndarray | None = None) -> Allocation:
        """Its answer, of the right shape. `order` says how the users' classes were shuffled."""
        allocator, users = self.allocator, len(frame.gain)
        frame = self.with_csi(frame, order) if frame.csi is None else frame
        allocator.user_id = frame.user_id
        if self.scenario.classes:
            allocator.user_class = self._classes(frame, order)
        for values in frame[1:]:
            if isinstance(values, np.ndarray):
                values.flags.writeable = False
        shown: Any = frame.gain if isinstance(allocator, GainAllocator) else frame
        try:
            answer = allocator.allocate(shown)
        except InputError as error:
            raise Refusal(str(error)) from None
        except (Exception, SystemExit) as error:
            raise plugin_failure(f"{self.who(case, users)} failed", error)  # noqa: B904
        return shaped(answer, users, self.who(case, users), frame.index)

    def with_csi(self, frame: Frame, order: np.ndarray | None = None) -> Frame:
        """On the NR link, the frame with a stale, flat report, and no more than the carrier."""
        if self.scenario.nr is None:
            return frame
        from urllcsim.simulator.radio.nr_blocks import flat_csi

        links = self.allocator.links
        classes = np.array([(own.scenario.qos.max_loss, own.packet_bits) for own in links])
        csi = flat_csi(frame.fading, *classes[self._classes(frame, order)].T)
        return frame._replace(csi=csi, free_hz=min(frame.free_hz, self.scenario.cell.band_hz))

    def answers(self) -> Iterator[tuple[str, int, Allocation]]:
        """Each case's name and frame, with the answer to it."""
        self.start()
        for index, (case, changes) in enumerate(self._cases().items()):
            frame = self.ordinary_frame(index)._replace(**changes)
            yield case, index, self.ask(frame, case)

    def ordinary_frame(self, index: int) -> Frame:
        """Users on the road, about half of them with packets waiting."""
        rng, users = np.random.default_rng([2, index]), self.users
        packets = rng.poisson(0.7, users)
        packets[index % users] += 1
        frames_left = rng.integers(1, self._least_service_frames + 1, users) * (packets > 0)
        fading = rng.gamma(self.scenario.cell.antennas, size=users)
        gain = self._gain
        if isinstance(self.allocator, GainAllocator):  # it is asked only once gains have changed
            gain = gain * rng.uniform(0.99, 1.01, users)
        return Frame(
            index, np.arange(users), gain, fading, packets * self._packet_bits, frames_left
        )

    def frame_without_ties(self) -> Frame:
        """A busy frame in which no two users are alike in anything."""
        rng, users = np.random.default_rng(3), min(self.users, self._least_service_frames)
        _, user_id, gain, fading = (np.atleast_1d(v)[:users] for v in self.ordinary_frame(0)[:4])
        backlog_bits = rng.uniform(0.5, 3, users) * self._packet_bits
        return Frame(0, user_id, gain, fading, backlog_bits, 1 + rng.permutation(users))

    def _classes(self, frame: Frame, order: np.ndarray | None) -> np.ndarray:
        return (frame.user_id if order is None else order) % len(self.allocator.links)

    def _cases(self) -> dict[str, dict[str, Any]]:
        users, (edge, nearest) = self.users, Channel(self.scenario).gain_range
        cases: dict[str, dict[str, Any]] = {
            "users on the road": {},
            "everyone at the cell's edge": {"gain": np.full(users, edge)},
            "everyone beside the station": {"gain": np.full(users, nearest)},
            "users at both extremes": {"gain": np.resize([edge, nearest], users)},
        }
        if isinstance(self.allocator, FrameAllocator):
            backlog_bits, one = np.full(users, 100 * self._packet_bits), np.ones(users, np.int64)
            cases["every queue empty"] = {"backlog_bits": 0.0 * one, "frames_left": 0 * one}
            cases["every queue long and due"] = {"backlog_bits": backlog_bits, "frames_left": one}
            cases["everyone in a deep fade"] = {"fading": np.full(users, 1e-6)}
            if nr := self.scenario.nr:
                cases["one PRB free"] = {"free_hz": nr.prb_hz}
                cases["no PRB free"] = {"free_hz": 0.0}
        return cases
