"""Radios: what becomes of a grant on each kind of link, from a packet's arrival to its fate."""

from collections.abc import Sequence

from urllcsim.scenarios import Scenario

from ..channel import fading_model
from ..link import link_model
from ..traffic import TrafficModel, traffic_model
from .ideal import IdealInterface, IdealRadio
from .interface import AirInterface

__all__ = ["AirInterface", "air_interface"]


def air_interface(scenario: Scenario, reserved: bool = False) -> AirInterface:
    """`reserved` says that grants are semi-persistent, and not given in each frame."""
    traffic: Sequence[TrafficModel] = [traffic_model(own) for own in scenario.by_class().values()]
    if scenario.nr is None:
        return IdealInterface(IdealRadio(link_model(scenario)), traffic, fading_model(scenario))
    from .nr import NrInterface  # so that the ideal link starts no slower

    return NrInterface(scenario, traffic, reserved)
