"""Numbers of bytes, as people write them."""

import re

from shoal.errors import InputError


def parse_size(text: str, name: str = "memory") -> int:
    match = re.fullmatch(r"([0-9]{1,19}(?:\.[0-9]+)?) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if match:
        number, prefix, binary = match.groups()
        size = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
        if size > 0:
            return size
    raise InputError(f"{name} must be a size such as 4GB or 512MiB, not {text!r}")


def size_text(size: int) -> str:
    """As `parse_size` reads it, rounded up to three digits."""
    step = 10 ** max(0, len(str(size)) - 3)
    size = -(-size // step) * step
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{size / 1000**power:g}{' kMGT'[power].strip()}B"
