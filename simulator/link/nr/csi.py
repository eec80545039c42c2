"""What the station knows of one user when it chooses a block, and what it chose."""

import numpy as np

MAX_SUBBANDS = 16

CSI = np.dtype(
    [
        ("subbands", "f8", MAX_SUBBANDS),  # the reported fading of each, weakest first
        ("transmissions", "i8"),  # of a block sent now, that can still be in time
        # The way from the measurement to the first and the last of them; inf if fading is redrawn.
        ("first_age_wavelengths", "f8"),
        ("last_age_wavelengths", "f8"),
        ("log_loss_budget", "f8"),  # ln of the chance with which a packet may be corrupted
        ("packet_bits", "i8"),
        ("head_is_split", "i8"),  # part of the oldest packet went in an earlier block
        ("least_bits", "f8"),  # what this block must carry for that packet to finish in time
        # Link adaptation writes the rest.
        ("mcs", "i8"),
        ("prbs", "i8"),
        ("is_assured", "i8"),  # the block meets its target
        ("forecast", "f8", MAX_SUBBANDS),  # room to work: the fading that the report foretells
    ]
)
