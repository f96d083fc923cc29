"""From a column's values to the colours and sizes of vertices, and to the legend that explains them."""

import colorsys
from collections import Counter
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from shoal.errors import InputError
from shoal.formats.name_pairs import words_of
from shoal.formats.write.cells import shown_values
from shoal.graph.storage.columns import as_floats

_Look = TypeVar("_Look")

GREY = "#c4c4c4"
#: Tableau 10, without its grey.
PALETTE = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#ff9da7", "#9c755f")
#: Five stops of viridis, from light to dark.
_GRADIENT = np.array([(253, 231, 37), (94, 201, 98), (33, 145, 140), (59, 82, 139), (68, 1, 84)])
#: Diameters, in points.
USUAL_SIZE, _NULL_SIZE, _SMALLEST, _LARGEST = 14.0, 5.0, 9.0, 32.0
_LEGEND_ROWS = 10
#: Integers in a column whose name ends with one of these words are names, not amounts.
_CATEGORY_WORDS = {
    "category",
    "class",
    "cluster",
    "community",
    "component",
    "group",
    "id",
    "kind",
    "label",
    "type",
}


class Values(NamedTuple):
    """A column, with a value for each vertex that is drawn."""

    name: str
    array: pa.Array


class Scale(NamedTuple, Generic[_Look]):
    """How each vertex looks, and the legend's rows. A row whose look is None is only text."""

    title: str
    looks: list[_Look]
    legend: list[tuple[_Look | None, str]]


def color_scale(values: Values) -> Scale[str]:
    numbers = _numbers(values.array)
    is_named_as_category = not _CATEGORY_WORDS.isdisjoint(words_of(values.name)[-1:])
    if numbers is None or (pa.types.is_integer(values.array.type) and is_named_as_category):
        return _categories(values)
    return _continuous(values, numbers, _gradient, GREY, steps=5)


def size_scale(values: Values) -> Scale[float]:
    numbers = _numbers(values.array)
    if numbers is None:
        raise InputError(f"size needs numbers, but the column {values.name!r} holds {values.array.type}")
    return _continuous(values, numbers, _diameter, _NULL_SIZE, steps=3)


def _numbers(array: pa.Array) -> np.ndarray | None:
    """Floats, with NaN for null. None if the values are neither numbers nor times."""
    kind = array.type
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif not any(
        is_(kind)
        for is_ in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    ):
        return None
    return as_floats(array).to_numpy(zero_copy_only=False)


def _categories(values: Values) -> Scale[str]:
    texts = shown_values(values.array)
    ranked = [text for text, _ in Counter(texts).most_common() if text is not None]
    colors = {text: _category_color(rank) for rank, text in enumerate(ranked)}
    legend: list[tuple[str | None, str]] = [(colors[text], text) for text in ranked[:_LEGEND_ROWS]]
    if len(ranked) > _LEGEND_ROWS:
        legend.append((None, f"and {len(ranked) - _LEGEND_ROWS} more"))
    if None in texts:
        legend.append((GREY, "null"))
    return Scale(values.name, [GREY if text is None else colors[text] for text in texts], legend)


def _category_color(rank: int) -> str:
    if rank < len(PALETTE):
        return PALETTE[rank]
    # Steps of the golden angle never return to a hue.
    shares = colorsys.hls_to_rgb(rank * 0.381966 % 1, (0.35, 0.55, 0.75)[rank % 3], 0.7)
    return _hexadecimal(255 * np.array(shares))


def _continuous(
    values: Values, numbers: np.ndarray, look: Callable[[float], _Look], null: _Look, *, steps: int
) -> Scale[_Look]:
    """A linear scale from the least value to the greatest. Its legend shows values that occur."""
    finite = np.flatnonzero(np.isfinite(numbers))
    looks, texts = [null] * len(numbers), shown_values(values.array)
    legend: list[tuple[_Look | None, str]] = []
    if len(finite):
        halves = numbers[finite] / 2  # The whole values' range may overflow.
        span = np.ptp(halves)
        shares = (halves - halves.min()) / span if span else np.full(len(finite), 0.5)
        for vertex, share in zip(finite, shares, strict=True):
            looks[vertex] = look(share)
        stops = np.unique(shares) if len(np.unique(shares)) <= steps else np.linspace(0, 1, steps)
        for vertex in (finite[np.abs(shares - stop).argmin()] for stop in stops[::-1]):
            is_float = pa.types.is_floating(values.array.type)
            row = looks[vertex], _rounded(numbers[vertex]) if is_float else str(texts[vertex])
            if row not in legend:
                legend.append(row)
    if others := {texts[vertex] or "null" for vertex in np.flatnonzero(~np.isfinite(numbers))}:
        legend.append((null, ", ".join(sorted(others))))
    return Scale(values.name, looks, legend)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def _gradient(share: float) -> str:
    stops = np.linspace(0, 1, len(_GRADIENT))
    return _hexadecimal(np.array([np.interp(share, stops, channel) for channel in _GRADIENT.T]))


def _diameter(share: float) -> float:
    """The eye compares areas, so it is the area that grows evenly."""
    return float(np.sqrt(_SMALLEST**2 + share * (_LARGEST**2 - _SMALLEST**2)))


def _hexadecimal(channels: np.ndarray) -> str:
    return "#" + bytes(round(channel) for channel in channels).hex()
