"""Fills `Settings` in from absl flags, and from the files of them in `flags/`."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import pathlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from absl import flags

from crl_keras import settings
from crl_keras.errors import InputError
from crl_keras.settings.designs import DESIGNS

_PACKAGE = pathlib.Path(__file__).parent.parent
# A checkout keeps the folder at its top level; a wheel carries it inside the package.
_FLAG_FILES = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"

LAYERS = {
    "regime": ("assumption_matched", "The data."),
    "preset": ("default", "The size of the data, the networks and the training."),
    "method": ("guided", "What training may know, and its losses."),
}


def choices(layer: str) -> list[str]:
    """The regimes, presets or methods that have a flag file."""
    return sorted({path.name.split(".")[0] for path in (_FLAG_FILES / layer).glob("*.flags")})


def define(values: flags.FlagValues, group: type, prefix: str = "") -> None:
    """Defines a flag for each field of a settings dataclass."""
    for field in dataclasses.fields(group):
        name, limits = prefix + field.name, field.metadata
        default: Any = field.default
        common = (name, default, limits["doc"])
        if "choices" in limits:
            flags.DEFINE_enum(name, default, limits["choices"], limits["doc"], values)
        elif isinstance(default, int):
            flags.DEFINE_integer(*common, limits.get("low"), limits.get("high"), values)
        elif isinstance(default, float):
            flags.DEFINE_float(*common, limits.get("low"), limits.get("high"), values)
        elif isinstance(default, tuple):
            flags.DEFINE_list(name, list(default), limits["doc"], values)
        else:
            flags.DEFINE_string(*common, values)


def gather(values: flags.FlagValues, group: type, prefix: str = "") -> Any:
    found = {field.name: values[prefix + field.name].value for field in dataclasses.fields(group)}
    return group(**{name: tuple(v) if isinstance(v, list) else v for name, v in found.items()})


def training_flags() -> flags.FlagValues:
    values = flags.FlagValues()
    for layer, (default, doc) in LAYERS.items():
        flags.DEFINE_enum(layer, default, choices(layer), doc, values)
    flags.DEFINE_integer("seed", 0, "Seeds the weights and the batches.", 0, 2**31 - 1, values)
    define(values, settings.Placement)
    flags.DEFINE_string(
        "dataset", "", "NAME or NAME:VERSION from `ingest`, or set by the regime.", values
    )
    flags.DEFINE_enum("design", "paired", list(DESIGNS), "Set by the regime.", values)
    define(values, settings.DataSettings)
    define(values, settings.Knowledge)
    define(values, settings.NetworkSettings)
    flags.DEFINE_list("phases", [], "The phases to run. Set by the method.", values)
    for name, term in settings.TERMS.items():
        doc = f"Weight of {term.meaning}."
        flags.DEFINE_float(f"{name}_weight", 1.0, doc, 0.0, flag_values=values)
    for phase in settings.PHASES:
        flags.DEFINE_list(f"{phase}_terms", [], "Loss terms.", values)
        define(values, settings.Schedule, f"{phase}_")
    return values


def parse(values: flags.FlagValues, arguments: Sequence[str]) -> flags.FlagValues:
    """Parses `arguments`, which do not include the program's name."""
    try:
        rest = values(["", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        close = difflib.get_close_matches(error.flagname, list(values), n=1)
        hint = f"Did you mean --{close[0]}?" if close else "See --helpfull."
        raise InputError(f"There is no flag --{error.flagname}. {hint}") from error
    except (flags.Error, UnicodeError) as error:
        raise InputError(str(error)) from error
    if rest:
        raise InputError(f"Unexpected argument {rest[0]!r}. Flags are written --name=value.")
    return values


def _read(layer: str, name: str, chosen: flags.FlagValues) -> list[str]:
    """`NAME.flags`, `NAME.DESIGN.flags`, and that with `.PRESET`, `.REGIME` or `.ARCHITECTURE`.

    Every preset and method but the paper's own is laid over the default one.
    """
    usual = LAYERS[layer][0] if layer in {"preset", "method"} and name != "paper" else name
    designed = ["", f".{chosen.design}"]
    designed += [
        f".{chosen.design}.{part}" for part in (chosen.preset, chosen.regime, chosen.architecture)
    ]
    paths = (
        _FLAG_FILES / layer / f"{stem}{ending}.flags"
        for stem in dict.fromkeys([usual, name])
        for ending in designed
    )
    return [f"--flagfile={path}" for path in paths if path.exists()]


def layered(
    arguments: Sequence[str],
    first: Sequence[str] = (),
    adjusted: Callable[[Mapping[str, Any]], list[str]] = lambda values: [],
) -> flags.FlagValues:
    """Regime, preset, method, architecture, then `arguments`. A file may choose a later layer.

    Data of one's own gives some defaults `first`, and is `adjusted` for after the files.
    """
    found = list(first)
    for layer in LAYERS:
        values = parse(training_flags(), [*found, *arguments])
        found += _read(layer, getattr(values, layer), values)
    values = parse(training_flags(), [*found, *arguments])
    found += _read("architecture", values.architecture, values)
    if values.architecture in {"pretrained", "plain"}:
        # A trunk runs once for each frame, so `--corrupted` does that phase's work. And what is a
        # fault of a camera, such as another colour, may be a latent of plain data.
        distilling = {name for name, kind in settings.PHASES.items() if kind.distils}
        found.append(f"--phases={','.join(p for p in values.phases if p not in distilling)}")
    laid = parse(
        training_flags(),
        [*found, f"--method={values.method}", f"--architecture={values.architecture}"],
    )
    return parse(training_flags(), [*found, *adjusted(laid.flag_values_dict()), *arguments])


@functools.cache
def preset_data(regime: str, preset: str) -> settings.DataSettings:
    """The dataset that a regime has under a preset."""
    return gather(layered([f"--regime={regime}", f"--preset={preset}"]), settings.DataSettings)


def methods_seeing(facts: Collection[str]) -> list[str]:
    """The methods that need no more than `facts`."""
    return [name for name in choices("method") if layered([f"--method={name}"]).facts in facts]


def to_settings(
    values: flags.FlagValues, given: flags.FlagValues, checksum: int | None = None
) -> settings.Settings:
    """From `layered` flags, of which some were `given` and must have an effect."""
    settings.check_order(values.phases)
    weights = {term: getattr(values, f"{term}_weight") for term in settings.TERMS}
    phases = (
        settings.Phase(
            name,
            gather(values, settings.Schedule, f"{name}_"),
            {term: weights.get(term, 0.0) for term in getattr(values, f"{name}_terms")},
        )
        for name in values.phases
    )
    found = settings.Settings(
        DESIGNS[values.design],
        tuple(phases),
        **{name: getattr(values, name) for name in (*LAYERS, "dataset", "seed")},
        data=gather(values, settings.DataSettings),
        knowledge=gather(values, settings.Knowledge),
        networks=gather(values, settings.NetworkSettings),
        placement=gather(values, settings.Placement),
        checksum=checksum,
    )
    used = {*found.flags, *vars(found.placement)}
    used -= set() if values.architecture == "pretrained" else {"trunk_dir"}
    for name in values:
        if given[name].present and name not in used:
            raise InputError(
                f"--{name} has no effect with --method={values.method}, --regime={values.regime} "
                f"and --architecture={values.architecture}."
            )
    return found


def flag_file(values: Mapping[str, Any]) -> str:
    """Text that `--flagfile` reads back."""
    return "".join(
        f"--{name}={','.join(value) if isinstance(value, list | tuple) else value}\n"
        for name, value in values.items()
    )
