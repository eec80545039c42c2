"""From a preset's name, a TOML file and overrides to one checked, resolved scenario."""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any
from uuid import uuid4

import tomli_w

from urllcsim.base.errors import InputError, did_you_mean

from .idle_keys import idle_keys
from .movement import trace_of
from .notes import file_notes, say_once
from .nr_keys import IDEAL_ONLY
from .schema import Scenario
from .tables import NOISE_KEYS, TRAFFIC_MODEL_OF_KEY, USER_KINDS, TrafficKeys
from .validation import Keys, checked

ScenarioSource = str | PathLike[str] | Scenario | Mapping[str, Any]

_PRESETS = Path(__file__).with_name("presets")
_PATH_KEYS = ("trace", "activity", "file")
_STATION_KEYS = ("position_m", "position_lonlat")
_KEY_OF_A_CLASS = re.compile(r"(.+?)\.((?:share|traffic|qos)(?:\..*)?)", re.IGNORECASE)


def presets() -> dict[str, str]:
    """Each preset's name and its one-line description."""
    return {
        path.stem: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(_PRESETS.glob("*.toml"))
    }


def load_scenario(
    source: ScenarioSource = "road", overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Load a preset, a TOML file, a mapping of keys or a scenario, and apply overrides to it.

    Overrides have dotted keys, as in `{"users.count": 50}`. `users.trace` may be a DataFrame.
    Whatever is wrong raises one `InputError` that names the key.
    """
    changes = _normalised(overrides or {}, Path())
    if isinstance(source, Scenario):
        layers = _layers_of(source)
    elif isinstance(source, Mapping):
        layers = [(_normalised(source, Path()), False)]
    else:
        layers = _read_with_bases(str(source), Path(), ())
    layers.append((changes, False))

    def user_names(table: str, key: str) -> bool:
        return any(_names(layer, table, key) for layer, preset in layers if not preset)

    if next((layer["nr"] for layer, _ in layers[::-1] if "nr" in layer), None) is not None:
        # A loaded scenario no longer knows which of its keys were a preset's.
        inherited = [own for own, preset in layers[:-1] if preset or isinstance(source, Scenario)]
        for layer in inherited:
            _drop_ideal_keys(layer)

    data_share = 0.5
    keys: Keys = {}
    for layer, preset in layers:
        if preset and _names(layer, "frame", "data_ms"):  # if the frame changes, the share stays
            data_share = layer["frame"].pop("data_ms") / layer["frame"]["duration_ms"]
        if preset and user_names("traffic", "file"):
            layer.get("traffic", {}).pop("packet_bytes", None)
        if preset and user_names("users", "trace"):  # the trace brings its own length and station
            layer.pop("duration_s", None)
            layer.get("cell", {}).pop("position_m", None)
        _drop_what_is_replaced(keys, layer)
        keys, before = _merged(keys, layer), keys

    where = str(source) if isinstance(source, str | PathLike) else "scenario"
    scenario = checked(keys, where)
    if scenario.users.trace:
        scenario = _with_trace(scenario, keys, where)
    if not scenario.frame.given("data_ms"):
        frame = scenario.frame.filled_in("data_ms", data_share * scenario.frame.duration_ms)
        scenario = scenario.model_copy(update={"frame": frame})
    if not (user_names("traffic", "packet_bytes") or scenario.replays):
        # A preset's size counts as left out, so that a capture named later keeps its own sizes.
        scenario.traffic.model_fields_set.discard("packet_bytes")
    file_notes(scenario)
    # A scenario that was loaded before has had its warnings.
    typed = [changes] if isinstance(source, Scenario) else [own for own, p in layers if not p]
    for warning in _warnings(scenario, typed, before):
        say_once(warning)
    return scenario


def _with_trace(scenario: Scenario, keys: Keys, where: str) -> Scenario:
    """With the length and station that its trace gives, where the keys give none."""
    trace = trace_of(scenario)
    station = {"position_m": trace.position_m, "position_lonlat": trace.position_lonlat}
    resolved = checked(_merged({"duration_s": trace.duration_s} | keys, {"cell": station}), where)
    # They stay marked as not given, so that they follow a later override.
    resolved.model_fields_set.intersection_update(scenario.model_fields_set)
    if not (scenario.cell.position_m or scenario.cell.position_lonlat):
        resolved.cell.model_fields_set.difference_update(station)
    return resolved


def _filled_in(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """The table and name of each key that was left out, and follows from other keys or a file."""
    derived = [("frame", "data_ms"), ("traffic", "packet_bytes"), ("channel", "fading")]
    if scenario.nr:
        derived += [("cell", "bandwidth_mhz")]
    if scenario.users.trace:
        derived += [("", "duration_s"), *(("cell", name) for name in _STATION_KEYS)]
    for table, name in derived:
        if not getattr(scenario, table, scenario).given(name):
            yield table, name


def _from_preset(scenario: Scenario) -> list[tuple[str, str]]:
    """The keys that the user left out, and to which a preset gave other values than the default."""
    frame, traffic = scenario.frame, scenario.traffic
    unusual = {
        ("frame", "data_ms"): frame.data_ms != frame.duration_ms / 2,
        ("traffic", "packet_bytes"): traffic.packet_bytes != TrafficKeys().packet_bytes,
    }
    return [key for key in _filled_in(scenario) if unusual.get(key)]


def _layers_of(scenario: Scenario) -> list[tuple[Keys, bool]]:
    """A loaded scenario as its preset's keys and the user's. The rest will be filled in afresh."""
    keys = scenario.model_dump(exclude_none=True)
    preset: Keys = {} if scenario.nr else {"frame": {"duration_ms": scenario.frame.duration_ms}}
    for table, name in _from_preset(scenario):
        preset.setdefault(table, {})[name] = keys[table][name]
    for table, name in _filled_in(scenario):
        keys.get(table, keys).pop(name, None)
    return [(preset, True), (keys, False)]


def _warnings(scenario: Scenario, typed: list[Keys], before_overrides: Keys) -> Iterator[str]:
    """What the user asked for and will not get, or may not have meant."""
    for key, reason in idle_keys(scenario):
        if any(_names(layer, *key.split(".")) for layer in typed):
            yield f"{key} has no effect here: {reason}."
    for (table, name), advice in IDEAL_ONLY.items() if scenario.nr else ():
        if _names(typed[-1], table, name):  # at its default, or it would have been refused
            yield f"{table}.{name} has no effect beside [nr]; {advice}."
    if known := before_overrides.get("classes"):
        for name in [name for name in scenario.classes if name not in known]:
            yield f"classes.{name} is a new class, beside {', '.join(known)}."
    new_frame = _names(typed[-1], "frame", "duration_ms") and not scenario.nr
    if new_frame and scenario.frame.given("data_ms") and not _names(typed[-1], "frame", "data_ms"):
        yield f"frame.data_ms stays {scenario.frame.data_ms:g}, as given, in a frame of any length."
    users, end = scenario.users, f"duration_s = {scenario.duration_s:g}"
    if users.steps and users.steps[-1][0] >= scenario.duration_s:
        yield f"The step at {users.steps[-1][0]:g} s in users.steps comes too late for {end}."
    if users.trace and (trace := trace_of(scenario)).duration_s < scenario.duration_s:
        rest = "its users stand still" if trace.open_ended else "the cell is empty"
        yield f"The trace ends at {trace.duration_s:g} s, so with {end} {rest} for the rest."


def parse_settings(settings: Iterable[str]) -> Keys:
    """Overrides from texts of the form KEY=VALUE."""
    overrides = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"'{setting}' should be KEY=VALUE, as in users.count=50")
        overrides[key.strip()] = parse_value(text)
    return overrides


def parse_value(text: str) -> Any:
    """A TOML value, or else the bare string."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text.strip()


def to_toml(scenario: Scenario) -> str:
    """A file that loads as this scenario. Keys that follow from others stand as comments."""
    keys = scenario.model_dump(mode="json", exclude_none=True)
    comments = {}
    for table, name in _filled_in(scenario):
        own = keys.get(table, keys)
        if name in own and (table, name) not in _from_preset(scenario):
            marker = uuid4().hex  # tomli_w writes no comments
            comments[f'{name} = "{marker}"'] = f"# {name} = {json.dumps(own[name])}"
            own[name] = marker
    text = tomli_w.dumps({key: value for key, value in keys.items() if value != {}})
    for line, comment in comments.items():
        text = text.replace(line, comment)
    return text


def _read_with_bases(name: str, folder: Path, seen: tuple[Path, ...]) -> list[tuple[Keys, bool]]:
    """The keys of a file after those of its bases, each with whether it is a preset."""
    is_preset = name.lower() in presets()
    path = _PRESETS / f"{name.lower()}.toml" if is_preset else folder / name
    try:
        if not path.is_file():
            advice = "" if path.suffix else f" {did_you_mean(name, presets())}"
            raise InputError(f"There is no preset or scenario file named {path}.{advice}")
        keys = _normalised(tomllib.loads(path.read_text("utf-8-sig")), path.parent)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from None
    if path.resolve() in seen:
        raise InputError(f"{path} is its own base")
    base = keys.pop("base", None)
    bases = _read_with_bases(str(base), path.parent, (*seen, path.resolve())) if base else []
    return [*bases, ({"name": path.stem} | keys, is_preset)]


def _normalised(keys: Mapping[str, Any], folder: Path, table: str = "") -> Keys:
    """Nest dotted keys, fold their case, and make paths absolute."""
    if table == "only":  # its keys are a file's headings
        return {str(heading): value for heading, value in keys.items()}
    nested: Keys = {}
    for typed, value in keys.items():
        if table == "classes":
            key, rest = _split_class_key(str(typed), value)
        else:
            key, _, rest = str(typed).partition(".")
            key = key.lower()
        if rest or isinstance(value, Mapping):
            inner = {rest: value} if rest else value
            value = _normalised(inner, folder, "" if table == "classes" else key)
        elif key == "trace" and hasattr(value, "columns"):
            from .traces.parquet import store_table  # loads Arrow

            value = store_table(value)
        elif key in _PATH_KEYS and isinstance(value, str | PathLike) and "\0" not in str(value):
            value = str((folder / value).absolute())
        elif hasattr(value, "tolist"):
            value = value.tolist()
        if key in nested and not isinstance(value, dict):
            raise InputError(f"The key {typed} is given twice")
        nested = _merged(nested, {key: value})
    return nested


def _split_class_key(typed: str, value: Any) -> tuple[str, str]:
    """A class's name, which may hold dots and stand in quotes, and the key that follows it."""
    if known := _KEY_OF_A_CLASS.fullmatch(typed):
        name, rest = known.groups()
    elif isinstance(value, Mapping) or "." not in typed:
        name, rest = typed, ""
    else:  # a misspelt key, which the schema will name
        name, _, rest = typed.rpartition(".")
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", name), rest


def _merged(base: Keys, layer: Keys) -> Keys:
    merged = dict(base)
    for key, value in layer.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _names(keys: Keys, table: str, *names: str) -> bool:
    return isinstance(keys.get(table), dict) and any(keys[table].get(n) is not None for n in names)


def _drop_ideal_keys(layer: Keys) -> None:
    for tables in layer, *layer.get("classes", {}).values():
        for table, name in IDEAL_ONLY:
            tables.get(table, {}).pop(name, None)


def _drop_what_is_replaced(keys: Keys, layer: Keys) -> None:
    """A layer's kind of users, station, noise or traffic model replaces the base's."""
    replaced = [("users", USER_KINDS), ("cell", _STATION_KEYS), ("cell", NOISE_KEYS)]
    replaced = [(table, names) for table, names in replaced if _names(layer, table, *names)]
    both_name_a_model = _names(layer, "traffic", "model") and _names(keys, "traffic", "model")
    if both_name_a_model and layer["traffic"]["model"] != keys["traffic"]["model"]:
        replaced.append(("traffic", tuple(TRAFFIC_MODEL_OF_KEY)))
    for table, names in replaced:
        if isinstance(keys.get(table), dict):
            keys[table] = {key: value for key, value in keys[table].items() if key not in names}
