"""Why a packet was lost: one user's frames around one moment of a stored run."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from urllcsim.allocators import AllocatorSpec, load_allocator
from urllcsim.base.errors import did_you_mean
from urllcsim.scenarios import InputError, Scenario
from urllcsim.simulator import Allocator
from urllcsim.simulator.cell import UserProcess

from .accounts import account_of
from .execution.provenance import versions
from .execution.source import spec_of
from .replay import replay, replay_branch
from .reports.reportable import Result, load_result
from .results.losses import first_cut_frame
from .results.notation import counted
from .results.result import rows_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FRAMES = 10_000


@dataclass(frozen=True, eq=False)
class Explanation:
    scenario: Scenario
    """As the user's class sees it."""
    allocator: str
    user: int
    frame: int
    """The moment that was asked about."""
    table: pd.DataFrame
    """A row for each frame. `backlog_bits` and `frames_left` are as the allocator saw them."""
    in_branch: bool = False
    """Whether these are frames that the run could have had, from the estimated measure."""
    transmissions: pd.DataFrame = field(default_factory=pd.DataFrame)
    """On the NR link, a row for each time that a block was sent, or was due and found no room."""

    @property
    def title(self) -> str:
        time_s = self.frame * self.scenario.frame.duration_s
        return (
            f"{self.allocator} on {self.scenario.name}: user {self.user} around {time_s:.10g} s"
            + ", in a branch" * self.in_branch
        )

    def reasons(self) -> list[str]:
        """A sentence for each frame of the table in which the user lost packets."""
        table, account, found = self.table.set_index("frame"), account_of(self.scenario), []
        for frame in table.index[table["late"] + table["corrupted"] > 0]:
            life = table.loc[frame - self.scenario.service_frames + 1 : frame]
            for fate, why in ("late", account.why_late), ("corrupted", account.why_corrupted):
                if packets := table[fate][frame]:
                    cause = why(life, self.transmissions, self.scenario)
                    found.append(f"Frame {frame}: {counted(packets, 'packet')} {fate}. {cause}")
        return [text.strip() for text in found]

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Draw the table, and save it if given a PNG, PDF or SVG path."""
        from .reports.explain_plot import frames_of_a_user
        from .reports.style import finish_figure

        figure = frames_of_a_user(
            self.table, self.transmissions, self.scenario, self.allocator, self.title
        )
        return finish_figure(figure, path)


def explain(
    result: Result | str | PathLike[str],
    allocator: str | Allocator,
    user: int | None = None,
    at_s: float | None = None,
    *,
    frames: int | None = None,
    label: str | None = None,
    branch: bool = False,
    processes: Iterable[UserProcess] = (),
) -> Explanation:
    """Replay a result up to one moment, and return one user's `frames` frames around it.

    The moment is `at_s` if both it and `user` are given; else the stored loss that fits: the
    user's first, the nearest to `at_s`, or the first of all. Only `allocator` is loaded, never
    code that the result names; `label` says which of its rows that is, where the name does not.
    With `branch`, or if no such packet was lost and the run has an estimate, it shows a late packet
    that a branch of the estimated measure met.
    A replay that does not give the stored counts raises an `InputError`.
    """
    result = result if isinstance(result, Result) else load_result(result)
    name = _stored_name(result, allocator, label)
    if frames is not None and not 1 <= frames <= MAX_FRAMES:
        raise InputError(f"frames must lie between 1 and {MAX_FRAMES:,}, not {frames}")
    frame = _checked_frame(result, name, user, at_s)

    def replayed(how: Callable[..., tuple[Any, str | None]], *wanted: Any) -> Any:
        built = (
            load_allocator(allocator, result.scenario) if isinstance(allocator, str) else allocator
        )
        try:
            found, departure = how(result, name, built, *wanted, processes)
        except InputError as error:
            raise InputError(f"The run of {name} cannot be replayed: {error}") from error
        if departure:
            raise InputError(
                f"The run of {name} cannot be replayed: {departure}. A replay needs the same "
                "allocator, weights and input files, randomness from self.rng alone, and any SimPy "
                "processes that the run had (explain(..., processes=) in Python)"
                + "".join(f"; the stored {own}" for own in result.version_changes(versions()))
            )
        return found

    if branch or _only_branches_lost(result, name, user, at_s):
        longest = max(map(_usual_frames, result.scenario.by_class().values()))
        if not (path := replayed(replay_branch, (user, frame, frames or longest))):
            raise InputError(f"No branch of the run of {name} met such a late packet")
        moment = path.rows[-1]["frame"]
        own = _class_of(result, name, path.user_id, moment)
        return Explanation(own, name, path.user_id, moment, pd.DataFrame(path.rows), True)

    user, moment = _moment(result, name, user, frame)
    own = _class_of(result, name, user, moment)
    frames = frames or _usual_frames(own)
    stop = moment + 1 + frames // 5  # what led up to the moment matters more than what followed
    window = range(max(0, stop - frames), min(stop, result.scenario.frames))
    table, transmissions = replayed(replay, user, window)
    return Explanation(own, name, user, moment, table, transmissions=transmissions)


def _usual_frames(scenario: Scenario) -> int:
    return min(2 * scenario.service_frames + 4, MAX_FRAMES)


def _only_branches_lost(result: Result, name: str, user: int | None, at_s: float | None) -> bool:
    users = rows_of(result.users, name)
    users = users if user is None else users[users["user"] == user]
    lost_none = not (users["late"] + users["corrupted"]).any()
    return None in (user, at_s) and lost_none and bool((users["late_estimated"] > 0).any())


def _stored_name(result: Result, allocator: str | Allocator, label: str | None) -> str:
    if label is not None:
        if label not in result.allocators:
            raise InputError(f"The result has no {label}. {did_you_mean(label, result.allocators)}")
        return label
    typed = spec_of(allocator).label
    specs = {
        name: AllocatorSpec(about.get("source", name), about.get("parameters", {}))
        for name, about in result.allocators.items()
    }
    matches = [name for name, spec in specs.items() if spec.label.lower() == typed.lower()]
    if len(matches) > 1 and isinstance(allocator, str):  # two files hold a class of this name
        file = AllocatorSpec.parse(allocator).file
        matches = [n for n in matches if specs[n].file == (file and file.resolve())] or matches
    if len(matches) != 1:
        listed = "; ".join(
            n if n == str(spec) else f"{n}, from {spec}" for n, spec in specs.items()
        )
        raise InputError(
            f"{typed} is not just one of the result's allocators: {listed}. "
            "Name one as it was run, or say with --label which it stands for"
        )
    spec = specs[matches[0]]
    if isinstance(allocator, str) and ":" in spec.name and allocator.strip() == spec.label:
        raise InputError(
            f"{typed} was run from {spec}. Code that only a result names is never run; "
            "if you trust it, name it in full with -a"
        )
    return matches[0]


def _checked_frame(result: Result, name: str, user: int | None, at_s: float | None) -> int | None:
    """The frame at this time, if one is given. It raises if the run has no such time or user."""
    scenario, users = result.scenario, rows_of(result.users, name)
    if at_s is not None and not 0 <= at_s <= scenario.duration_s:
        raise InputError(f"The run lasts from 0 to {scenario.duration_s:g} s, not to {at_s:g}")
    if user is not None and user not in users["user"].to_numpy():
        raise InputError(f"There is no user {user}; the run saw {len(users)}, numbered from 0")
    return None if at_s is None else min(scenario.frame.count(at_s), scenario.frames - 1)


def _moment(result: Result, name: str, user: int | None, frame: int | None) -> tuple[int, int]:
    if user is not None and frame is not None:
        return user, frame
    scenario, users, frame = result.scenario, rows_of(result.users, name), frame or 0
    losses = rows_of(result.losses, name)
    cut_frame = first_cut_frame(losses, users if user is None else users[users["user"] == user])
    losses = losses if user is None else losses[losses["user"] == user]
    frames_away = (losses["lost_frame"] - frame).abs()
    # A loss that was not stored could be the nearer one.
    if (frame + frames_away.min() if len(losses) else math.inf) > cut_frame:
        raise InputError(
            f"The table of losses of {name} is cut from {cut_frame * scenario.frame.duration_s:g} "
            "s on, so that loss may not be in it. Choose with both --user and --at, or run again "
            "with a larger record.max_losses and record.max_losses_per_user"
        )
    if losses.empty:
        whose = "" if user is None else f" of user {user}"
        raise InputError(f"No loss{whose} is stored for {name}; choose with both --user and --at")
    nearest = losses.iloc[int(frames_away.argmin())]
    return int(nearest["user"]), int(nearest["lost_frame"])


def _class_of(result: Result, name: str, user: int, frame: int) -> Scenario:
    """The scenario of the user's class. It raises if the user is not in the cell in this frame."""
    users, clock = rows_of(result.users, name), result.scenario.frame
    row = users[users["user"] == user].iloc[0]
    if not 0 <= frame - round(row["join_s"] / clock.duration_s) < row["user_frames"]:
        raise InputError(
            f"User {user} is in the cell from {row['join_s']:g} s until {row['leave_s']:g} s, "
            f"not at {frame * clock.duration_s:g} s"
        )
    return result.scenario.by_class()[row["class"]]
