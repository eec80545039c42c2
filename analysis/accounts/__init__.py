"""What `explain` notes of one user's blocks, and how it words a loss, for each kind of link."""

from urllcsim.scenarios import Scenario

from .account import Account, Served
from .ideal import IdealAccount

__all__ = ["Account", "Served", "account_of"]


def account_of(scenario: Scenario) -> type[Account]:
    if scenario.nr is None:
        return IdealAccount
    from .nr import NrAccount  # so that the ideal link starts no slower

    return NrAccount
