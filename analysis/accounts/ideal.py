"""The ideal link, where a frame has one block and nothing is sent twice."""

import pandas as pd

from urllcsim.scenarios import Scenario
from urllcsim.simulator.radio.ideal import block_of

from .account import Account, Row, Served


class IdealAccount(Account):
    def blocks(self, served: Served) -> Row:
        (engine, row, frame, bandwidth_hz), state = served, served.engine.state
        grant = state["grants"][row].copy()
        grant["bandwidth_hz"] = bandwidth_hz  # none, if a band left it out
        channel = frame.gain[row], frame.fading[row], frame.index
        block_bits, fails = block_of(engine.link, state["users"][row], grant, *channel)
        is_sent = block_bits and frame.backlog_bits[row]
        per_block = state["queues"]["errors_per_block"][row]
        return {"block_bits": block_bits, "block_failed": bool(fails and is_sent and per_block)}

    @staticmethod
    def why_late(life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario) -> str:
        if len(life) < scenario.service_frames:
            return ""
        idle = (life["bandwidth_hz"] == 0).sum()
        return (
            f"On entering in frame {life.index[0]}, the queue held "
            f"{life['backlog_bits'].iloc[0]:,.0f} bits. The {len(life)} frames to the "
            f"deadline sent {life['sent_bits'].sum():,.0f} bits"
            + (f"; {idle} of them had no bandwidth." if idle else ".")
        )

    @staticmethod
    def why_corrupted(life: pd.DataFrame, transmissions: pd.DataFrame, scenario: Scenario) -> str:
        failed = life.index[life["block_failed"]]
        return f"The block of frame {failed[-1]} failed to decode." if len(failed) else ""
