"""TSPLIB's symmetric problems, as a matrix of whole distances."""

from functools import partial

import numpy as np

from shoal.errors import InputError
from shoal.solvers.lines import MOST_TOTAL, InstanceLine, lines_of

MOST_CITIES = 1000
_MOST_DISTANCE = MOST_TOTAL // MOST_CITIES
_SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")
# By columns, a symmetric matrix lists what the other triangle does by rows.
_CELLS = {
    "FULL_MATRIX": lambda count: np.indices((count, count)).reshape(2, -1),
    **dict.fromkeys(("UPPER_ROW", "LOWER_COL"), partial(np.triu_indices, k=1)),
    **dict.fromkeys(("LOWER_ROW", "UPPER_COL"), partial(np.tril_indices, k=-1)),
    **dict.fromkeys(("UPPER_DIAG_ROW", "LOWER_DIAG_COL"), np.triu_indices),
    **dict.fromkeys(("LOWER_DIAG_ROW", "UPPER_DIAG_COL"), np.tril_indices),
}


def read_tsplib(path: str) -> np.ndarray:
    header: dict[str, InstanceLine] = {}
    sections: dict[str, list[InstanceLine]] = {}
    section: list[InstanceLine] | None = None
    for line in lines_of(path):
        if line.keyword == "EOF":
            break
        if line.keyword in _SECTIONS:
            section = sections.setdefault(line.keyword, [])
            section += [line._replace(fields=line.fields[1:])] * (len(line.fields) > 1)
        elif line.keyword.endswith("_SECTION"):
            raise line.error(f"{line.keyword[:40]} is not supported")
        elif line.is_numbers and section is not None:
            section.append(line)
        elif len(line.fields) > 1:
            header[line.keyword] = line
            if line.keyword == "DIMENSION":
                line.whole(1, "DIMENSION", 3, MOST_CITIES)

    def choice(name: str, known: list[str]) -> str:
        if name not in header:
            raise InputError(f"{path} has no line `{name}: ...`")
        if (value := header[name].fields[1].upper()) not in known and known:
            raise header[name].error(f"{name} must be one of {', '.join(known)}, not {value[:40]!r}")
        return value

    if "TYPE" in header:
        choice("TYPE", ["TSP"])
    count, kind = int(float(choice("DIMENSION", []))), choice("EDGE_WEIGHT_TYPE", [*_METRICS, "EXPLICIT"])
    if kind == "EXPLICIT":
        layout = choice("EDGE_WEIGHT_FORMAT", [*_CELLS])
        return _listed(path, sections.get("EDGE_WEIGHT_SECTION", []), layout, count)
    distances = _METRICS[kind](_points(path, sections.get("NODE_COORD_SECTION", []), count))
    np.fill_diagonal(distances, 0)
    if distances.max() > _MOST_DISTANCE:
        raise InputError(f"{path}: a distance is over {_MOST_DISTANCE:,}")
    return distances.astype(np.int64)


def _listed(path: str, lines: list[InstanceLine], layout: str, count: int) -> np.ndarray:
    rows, columns = _CELLS[layout](count)  # type: ignore[operator]
    values = [
        line.whole(at, "a distance", 0, _MOST_DISTANCE) for line in lines for at in range(len(line.fields))
    ]
    if len(values) != len(rows):
        raise InputError(
            f"{path}: EDGE_WEIGHT_SECTION has {len(values):,} numbers, "
            f"but {layout} for {count:,} cities needs {len(rows):,}"
        )
    distances = np.zeros((count, count), np.int64)
    distances[columns, rows] = values
    distances[rows, columns] = values
    for one, other in np.argwhere(distances != distances.T)[:1] + 1:
        raise InputError(f"{path}: the distance from {one} to {other} differs from the way back")
    np.fill_diagonal(distances, 0)
    return distances


def _points(path: str, lines: list[InstanceLine], count: int) -> np.ndarray:
    points: dict[int, list[float]] = {}
    for line in lines:
        line.expect("city x y")
        if (city := line.whole(0, "a city", 1, count)) in points:
            raise line.error(f"city {city} is listed twice")
        points[city] = [float(line.number(at, "a coordinate", signed=True)) for at in (1, 2)]
    if len(points) != count:
        raise InputError(f"{path}: NODE_COORD_SECTION has {len(points):,} cities, but DIMENSION is {count:,}")
    return np.array([points[city] for city in sorted(points)])


def _squares(points: np.ndarray) -> np.ndarray:
    return ((points[:, None] - points) ** 2).sum(axis=2)


def _geographic(points: np.ndarray) -> np.ndarray:
    """Coordinates are DDD.MM. The constants are TSPLIB's, on which its optima depend."""
    degrees = np.trunc(points)
    latitudes, longitudes = (3.141592 * (degrees + 5 * (points - degrees) / 3) / 180).T
    across = np.cos(longitudes[:, None] - longitudes)
    apart, together = np.cos(latitudes[:, None] - latitudes), np.cos(latitudes[:, None] + latitudes)
    cosines = ((1 + across) * apart - (1 - across) * together) / 2
    return np.floor(6378.388 * np.arccos(cosines.clip(-1, 1)) + 1)


_METRICS = {
    "EUC_2D": lambda points: np.floor(np.sqrt(_squares(points)) + 0.5),
    "CEIL_2D": lambda points: np.ceil(np.sqrt(_squares(points))),
    "ATT": lambda points: np.ceil(np.sqrt(_squares(points) / 10)),
    "GEO": _geographic,
}
