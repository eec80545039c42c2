"""Checking keys against the schema, with faults told in the file's own terms."""

import re
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from urllcsim.base.errors import InputError, did_you_mean

from .nr_keys import NrKeys
from .schema import Scenario
from .tables import UserClass

Keys = dict[str, Any]


def scenario_keys(table: type[BaseModel] = Scenario, prefix: str = "") -> dict[str, FieldInfo]:
    """Every key in its dotted form, with its definition."""
    keys: dict[str, FieldInfo] = {}
    for name, field in table.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys |= scenario_keys(type(field.default), f"{name}.")
        elif name == "nr":
            keys |= scenario_keys(NrKeys, "nr.")
        elif name == "classes":
            keys |= scenario_keys(UserClass, "classes.NAME.")
        elif not field.exclude:
            keys[prefix + name] = field
    return keys


def checked(keys: Keys, where: str) -> Scenario:
    place = where
    try:
        scenario = Scenario.model_validate(keys)
        for name in scenario.classes:
            place = f"{where}, class {name}"
            scenario.of_class(name)
    except ValidationError as error:
        raise InputError(f"{place}: {_explain(error)}") from None
    return scenario


def _explain(error: ValidationError) -> str:
    """The first fault, in the file's own terms."""
    faults = error.errors()
    fault = faults[0]
    if fault["type"] == "extra_forbidden":
        typed = ".".join(map(str, fault["loc"]))
        keys = scenario_keys()
        elsewhere = [key for key in keys if key.endswith(f".{fault['loc'][-1]}")]
        is_table = isinstance(fault["input"], dict) and len(fault["loc"]) == 1
        choices = Scenario.model_fields if is_table else keys
        return f"there is no key {typed}. {did_you_mean((elsewhere or [typed])[0], choices)}"
    # Of the forms that a key may take, report the one that the value came closest to.
    forms = [f for f in faults if f["loc"][:2] == fault["loc"][:2]]
    fault = max(forms, key=lambda f: len(f["loc"]))
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] == "value_error" and isinstance(fault["input"], dict):
        return reason
    key = ".".join(map(str, fault["loc"][: 3 if fault["loc"][0] == "classes" else 2]))
    words = [f["ctx"]["expected"] for f in forms if f["type"] == "literal_error"]
    if words and fault["type"] in ("int_parsing", "float_parsing"):
        reason = f"should be a number or {words[0]}"
    if fault["type"] == "model_type":
        reason = f"should be a table, [{key}]"
    return f"{key} = {fault['input']!r:.60}: {re.sub('[Tt]uple', 'list', reason)}"
