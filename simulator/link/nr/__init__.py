"""The physical layer of 5G NR: MCSs, transport blocks, BLER, EESM and link adaptation."""

from .bler import sinr_db_for
from .csi import CSI
from .mcs import MCS_TABLES, Mcs
from .model import NrLink, nr_link
from .transport_block import transport_block_bits

__all__ = ["CSI", "MCS_TABLES", "Mcs", "NrLink", "nr_link", "sinr_db_for", "transport_block_bits"]
