"""Units as users name them. None is ever guessed from the size of a number."""

from __future__ import annotations

import math
import re

# Radians in one of each.
ANGLES = {"radians": 1.0, "degrees": math.pi / 180, "turns": 2 * math.pi}
# The values of --unit.
CHOICES = ("degrees", "radians")
# That of a column which names a unit that is no angle's, such as mm.
OTHER = "other"

_SPELLINGS = {
    "radians": "rad(?:ian)?s?",
    "degrees": "°|º|deg(?:ree)?s?",
    "turns": "rev(?:olution)?s?|turns?",
    OTHER: "[mc]?m|met(?:er|re)s?|inch(?:es)?|ticks?|counts?|steps?|%|percent|raw",
}
ANY = "|".join(_SPELLINGS.values())
_ENDING = re.compile(rf"(.+?)(?:[ _/]+|\s*[(\[]\s*|(?=°))({ANY})\s*[)\]]?", re.I)
# A whole turn in the units that logs use: turns, radians, degrees, and encoders' ticks.
PERIODS = (1, 2 * math.pi, 360, 3600, 36_000, *(2**bits for bits in range(10, 21)))


def named(word: str) -> str:
    """A key of `ANGLES`, `OTHER`, or "" if there is no word."""
    found = (unit for unit, spelt in _SPELLINGS.items() if re.fullmatch(spelt, word, re.I))
    return next(found, OTHER) if word else ""


def split(column: str) -> tuple[str, str]:
    """`elbow (deg)` is `elbow` in "degrees". Any other unit stays part of the name."""
    match = _ENDING.fullmatch(column)
    unit = named(match[2]) if match else ""
    return (match[1].strip() if match and unit in ANGLES else column), unit
