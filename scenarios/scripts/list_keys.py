"""Print the reference page of scenario keys, from the schema.

python scenarios/scripts/list_keys.py > docs/scenario-keys.md
"""

import json
from typing import get_args, get_origin

from annotated_types import Ge, Gt, Le, MaxLen
from pydantic.fields import FieldInfo

from urllcsim.scenarios import limits, nr_keys
from urllcsim.scenarios.validation import scenario_keys

BOUNDS = {Gt: "> {0.gt:g}", Ge: "≥ {0.ge:g}", Le: "≤ {0.le:g}", MaxLen: "≤ {0.max_length:,} items"}


def allowed(part: object) -> list[str]:
    """The words and bounds found anywhere in a key's type."""
    if isinstance(part, str):
        return [f'`"{part}"`']
    if type(part) is int:
        return [f"`{part}`"]
    if type(part) in BOUNDS:
        return [BOUNDS[type(part)].format(part)]
    inside = [part.annotation, *part.metadata] if isinstance(part, FieldInfo) else get_args(part)
    return [] if get_origin(part) is tuple else [text for one in inside for text in allowed(one)]


print("# Scenario keys\n")
print("Generated from the schema by `scenarios/scripts/list_keys.py`.")
print("[Scenarios](scenarios.md) shows how to use them.\n")
print("| key | default | allowed | meaning |\n|---|---|---|---|")
for key, field in scenario_keys().items():
    unset = field.default is None or field.default_factory
    default = "" if unset else f"`{json.dumps(field.default)}`"
    bounds = ", ".join(dict.fromkeys(allowed(field)))
    print(f"| `{key}` | {default} | {bounds} | {field.description} |")

print("\n## Limits\n\nA scenario past one of these is refused as it loads.\n")
print("| what | at most |\n|---|---|")
print(f"| users at once | {limits.MAX_USERS:,} |")
print(f"| users who come and go in one run | {limits.MAX_USERS_SEEN:,} |")
print(f"| service frames | {limits.MAX_SERVICE_FRAMES:,} |")
print(f"| users at once x service frames | {limits.MAX_QUEUE_ROWS:,} |")
print(f"| the same under NR | {limits.MAX_NR_QUEUE_ROWS:,} |")
print(f"| slots of a TDD pattern | {nr_keys.MAX_TDD_SLOTS:,} |")
print(f"| CSI periods in `nr.csi_delay_ms` | {nr_keys.MAX_CSI_DELAY_PERIODS:,} |")
print(f"| mean arrivals a frame, for one user | {limits.MAX_ARRIVALS_PER_FRAME:,} |")
print(f"| frames | {limits.MAX_FRAMES:,} |")
print(f"| bins of the result over time | {limits.MAX_BINS:,} |")
