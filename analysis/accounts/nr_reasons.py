"""Why a packet was lost on the NR link, in words.

A branch of the estimate has no transmissions, and only the columns that every link has.
"""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from urllcsim.scenarios import Scenario
from urllcsim.simulator.sizing import Link

from ..results.notation import counted, shown

DECODED, FAILED, NO_ROOM = "decoded", "failed", "no room"

_FADE = 10 ** (-1 / 10)  # a decibel under the report


def why_late(life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario) -> str:
    frame, last, reasons = life.index[-1], life.iloc[-1], []
    for block in last.get("failed_blocks", ()):
        own = transmissions.query(f"block == {block} and frame <= {frame}")
        if len(own) and (own["frame"].iloc[-1], own["outcome"].iloc[-1]) == (frame, NO_ROOM):
            reasons.append(
                _why_stranded(own[own["attempt"] == own["attempt"].max()], life, scenario)
            )
    if not reasons and len(life) == scenario.service_frames and last["frames_left"] == 1:
        reasons.append(_why_unsent(life[life["backlog_bits"] > 0], scenario))
    return " ".join(reasons)


def why_corrupted(life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario) -> str:
    reasons = []
    for block in life.iloc[-1].get("failed_blocks", ()):
        own = transmissions.query(f"block == {block} and frame <= {life.index[-1]}")
        if len(failed := own[own["outcome"] == FAILED]):
            reasons.append(_why_failed(failed, scenario))
    return " ".join(reasons)


def _why_failed(failed: pd.DataFrame, scenario: Scenario) -> str:
    assert scenario.nr
    first, last = failed.iloc[0], failed.iloc[-1]
    how_often = (
        "its one transmission" if last["attempt"] == 1 else f"{last['attempt']} transmissions"
    )
    is_limit = last["attempt"] == scenario.nr.max_transmissions
    text = f"{_named(failed)} failed in {how_often}, and " + (
        "nr.max_transmissions allows no more." if is_limit else "another would have been too late."
    )
    if first["attempt"] > 1:  # it began before the frames that were watched
        return text
    met = _listed(_db(sinr) for sinr in failed["effective_sinr"])
    report = f"a report {first['report_age_s'] * 1e3:.2g} ms old"
    if (failed["effective_sinr"] < _FADE * first["reported_sinr"]).all():
        text += f" The channel had faded: {report} gave {_db(first['reported_sinr'])} dB, and it"
    else:
        text += f" It was chosen for {_db(first['reported_sinr'])} dB by {report}, and"
    return f"{text} met {met} dB, for a BLER of {shown(float(last['bler']))}."


def _why_stranded(due: pd.DataFrame, life: pd.DataFrame, scenario: Scenario) -> str:
    first, frames = due.iloc[0], _downlink(life.loc[due["frame"].iloc[0] :], scenario)
    text = (
        f"{_named(due)} had failed, and its retransmission found no room from frame "
        f"{first['frame']} to the deadline"
    )
    if frames.empty:
        return f"{text}: no TTI was a downlink one."
    full = _no_room(frames, first["prbs"] + first["control_prbs"], scenario)
    return f"{text}: {full or _reservation(frames, scenario) or 'others had the power'}."


def _why_unsent(waiting: pd.DataFrame, scenario: Scenario) -> str:
    usable, most_bits = _downlink(waiting, scenario), waiting["backlog_bits"].max()
    text = (
        f"In {counted(len(usable), 'downlink TTI')} before the deadline, the queue held up to "
        f"{most_bits:,.0f} bits and was sent {usable['sent_bits'].sum():,.0f}"
    )
    starved = usable[usable["sent_bits"] == 0]
    if starved.empty:
        return f"{text}: its {_prbs(usable['bandwidth_hz'], scenario)} a TTI carried too little."
    cause = _reservation(starved, scenario) or _why_no_grant(starved, scenario)
    return f"{text}. In {len(starved)} of them it had no new block: {cause}."


def _why_no_grant(frames: pd.DataFrame, scenario: Scenario) -> str:
    assert scenario.nr
    cell = scenario.cell
    control_hz = Link(scenario).control_hz(
        frames["gain"].to_numpy(), frames["fading"].to_numpy(), cell.max_power_w / cell.band_hz
    )
    if control_hz.min() + scenario.nr.prb_hz > cell.band_hz:
        return (
            f"at so low a reported SINR, a grant's control takes {_prbs(control_hz, scenario)}, "
            f"and the carrier has {scenario.carrier_prbs}"
        )
    return _no_room(frames, control_hz / scenario.nr.prb_hz + 1, scenario) or (
        f"it was granted none, with {_load(frames, scenario):.0%} of the carrier in use"
    )


def _no_room(frames: pd.DataFrame, needed_prbs: Any, scenario: Scenario) -> str:
    """Empty unless most of these frames had fewer PRBs left than were needed."""
    assert scenario.nr
    left_prbs = (scenario.cell.band_hz - frames["cell_bandwidth_hz"]) / scenario.nr.prb_hz
    is_full = (left_prbs < needed_prbs).mean() >= 0.5
    return f"the carrier was full, with {_load(frames, scenario):.0%} of it in use" * bool(is_full)


def _reservation(frames: pd.DataFrame, scenario: Scenario) -> str:
    """Empty unless the user held some bandwidth all along."""
    held_hz = frames["bandwidth_hz"]
    return f"it held only {_prbs(held_hz, scenario)} a TTI" * bool((held_hz > 0).all())


def _downlink(frames: pd.DataFrame, scenario: Scenario) -> pd.DataFrame:
    assert scenario.nr
    return frames.loc[[frame for frame in frames.index if scenario.nr.is_downlink(frame)]]


def _load(frames: pd.DataFrame, scenario: Scenario) -> float:
    return frames["cell_bandwidth_hz"].mean() / scenario.cell.band_hz


def _prbs(bandwidths_hz: Any, scenario: Scenario) -> str:
    assert scenario.nr
    return f"{bandwidths_hz.mean() / scenario.nr.prb_hz:.3g} PRBs"


def _named(transmissions: pd.DataFrame) -> str:
    own = transmissions.iloc[0]
    return f"Block {own['block']} (MCS {own['mcs']}, {counted(own['prbs'], 'PRB')})"


def _db(sinr: float) -> str:
    return f"{10 * math.log10(max(sinr, 1e-30)):.1f}"


def _listed(texts: Iterable[str]) -> str:
    *others, last = texts
    return f"{', '.join(others)} and {last}" if others else last
