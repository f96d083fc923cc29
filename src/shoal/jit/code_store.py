"""Machine code on disk, one file to a fingerprint. Reading and writing it needs no Numba.

The cache is only ever a shortcut: if it cannot be read or written, or is damaged, code is compiled anew.
So it is if another user could have written it.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from shoal.errors import warn
from shoal.jit.shared_code import shared_code
from shoal.runtime.leftovers import try_lock
from shoal.runtime.private import UntrustedError, check_private, make_private, open_private

_FORMAT = 1
_MAX_FILES = 2000
_CHECKSUM_BYTES = 16

#: The folders that this process has warned of.
_distrusted: set[Path] = set()


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("SHOAL_CACHE_DIR") or Path(caches, "shoal"))


@contextmanager
def turn_to_compile() -> Iterator[bool]:
    """Gives False while another process that shares the cache has its turn. It never waits."""
    try:
        make_private(cache_folder())
        has_turn = bool(unlock := try_lock(cache_folder()))
    except (OSError, UntrustedError):  # No other process could pass its code on.
        has_turn, unlock = True, None
    try:
        yield has_turn
    finally:
        if unlock:
            unlock()


def is_compiling() -> bool:
    """Whether some process that shares the cache has its turn to compile."""
    if not os.path.isdir(cache_folder()):
        return False
    with turn_to_compile() as has_turn:
        return not has_turn


def recall(key: str) -> bytes | None:
    """What `remember` was given under this fingerprint, here or in a process that shares its code."""
    payload = _read(_path_of(key))
    if (shared := shared_code.get()) and (found := payload or shared.entries.get(key)):
        shared.entries[key] = found
        if payload is None:
            _write(_path_of(key), found)
        return found
    return payload


def remember(key: str, payload: bytes) -> None:
    if shared := shared_code.get():
        shared.entries[key] = payload
    _write(_path_of(key), payload)


def _path_of(key: str) -> Path:
    return cache_folder() / f"{key}.v{_FORMAT}.code"


def _read(path: Path) -> bytes | None:
    try:
        check_private(path.parent)
        with open_private(path) as file:
            stored = file.read()
    except OSError:
        return None
    except UntrustedError as error:
        if path.parent not in _distrusted:
            _distrusted.add(path.parent)
            warn(f"cached code is compiled anew: {error} (SHOAL_CACHE_DIR names the folder)")
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == xxhash.xxh3_128_digest(payload) else None


def _write(path: Path, payload: bytes) -> None:
    with suppress(OSError, UntrustedError):
        make_private(path.parent)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=f".v{_FORMAT}.code", delete=False) as file:
            file.write(xxhash.xxh3_128_digest(payload) + payload)
        os.replace(file.name, path)
        _prune(path.parent)


def _prune(folder: Path) -> None:
    files = [name for name in os.listdir(folder) if name.endswith(f".v{_FORMAT}.code")]
    if len(files) > _MAX_FILES:
        for name in sorted(files, key=lambda name: (folder / name).stat().st_atime)[: _MAX_FILES // 2]:
            (folder / name).unlink()
