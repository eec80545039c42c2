"""What is simulated: the schema, the presets, and users' movement on roads and in traces."""

from urllcsim.base.errors import InputError

from .loading import load_scenario, parse_settings, presets, to_toml
from .movement import place_on_road, place_users, standing, visits
from .notes import file_notes
from .schema import Scenario
from .visit import Visit

__all__ = [
    "InputError",
    "Scenario",
    "Visit",
    "file_notes",
    "load_scenario",
    "parse_settings",
    "place_on_road",
    "place_users",
    "presets",
    "standing",
    "to_toml",
    "visits",
]
