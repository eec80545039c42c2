"""What the way to a user does to its signal: path loss, shadowing and fading."""

from urllcsim.scenarios import Scenario

from .fading import FadingLaw, FadingModel, IndependentFading, NoFading
from .jakes import JakesFading
from .large_scale import Channel

__all__ = ["Channel", "FadingLaw", "FadingModel", "IndependentFading", "fading_model"]

FADING_MODELS: dict[str, type[FadingModel]] = {
    "independent": IndependentFading,
    "correlated": JakesFading,
    "none": NoFading,
}


def fading_model(scenario: Scenario) -> FadingModel:
    return FADING_MODELS[scenario.channel.fading](scenario)
