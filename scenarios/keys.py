"""What all tables of keys share: their base class, and the kinds of value that a key takes."""

import functools
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(not_a_flag)]
Whole = Annotated[int, BeforeValidator(not_a_flag)]
Amount = Annotated[Number, Field(ge=0, le=1e12)]
Point = tuple[Number, Number]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


@functools.lru_cache(maxsize=256)
def as_typed(value: float) -> Fraction:
    """The number as it was typed, so that 0.9 / 0.1 is 9 and not 8.999."""
    return Fraction(f"{value:.15g}")


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    def given(self, key: str) -> bool:
        """Whether this key was stated, as opposed to left out and filled in."""
        return key in self.model_fields_set

    def off_default(self, key: str) -> bool:
        return bool(getattr(self, key) != type(self).model_fields[key].default)

    def filled_in(self, key: str, value: Any) -> Self:
        """A copy that has this value, and in which the key still counts as left out."""
        table = self.model_copy(update={key: value})
        table.model_fields_set.discard(key)
        return table
