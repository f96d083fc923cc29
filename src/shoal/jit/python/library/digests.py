"""Checksums and digests, which give a string the same hash in every process. Each takes a list of bytes."""

import math
from typing import Any

import numpy as np

_MASK = 0xFFFFFFFF
_PRIMES = [number for number in range(2, 312) if all(number % it for it in range(2, number))]
_MD5_SINES = np.array([int(abs(math.sin(step + 1)) * 2**32) for step in range(64)])
_MD5_SHIFTS = np.array([7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21])
_SHA256_ROOTS = np.array([int(math.cbrt(prime) * 2**32) & _MASK for prime in _PRIMES])
#: The first 64 bits of the fractions of square roots. SHA-256 starts from their upper halves.
_SQUARE_ROOTS = np.array([math.isqrt(prime << 128) % 2**64 for prime in _PRIMES[:8]], np.uint64)
_BLAKE_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_BLAKE_SIGMA = np.array([[int(digit, 16) for digit in order] for order in _BLAKE_ORDERS.split()])


def _crc_of_byte(state: int) -> int:
    for _ in range(8):
        state = state >> 1 ^ 0xEDB88320 * (state & 1)
    return state


_CRC_TABLE = np.array([_crc_of_byte(byte) for byte in range(256)])


def crc32(data: Any, value: int = 0, /) -> int:
    state = ~int(value & _MASK) & _MASK
    for byte in data:
        state = int(_CRC_TABLE[(state ^ byte) & 0xFF]) ^ state >> 8
    return state ^ _MASK


def adler32(data: Any, value: int = 1, /) -> int:
    low, high = int(value & 0xFFFF) % 65521, int(value >> 16 & 0xFFFF) % 65521
    for byte in data:
        low = (low + byte) % 65521
        high = (high + low) % 65521
    return high << 16 | low


def _left(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _MASK


def _split(numbers: list[int], size: int, is_big: bool) -> list[int]:
    return [it >> 8 * (size - 1 - at if is_big else at) & 0xFF for it in numbers for at in range(size)]


def _blocks(data: list[int], is_big: bool) -> list[list[int]]:
    """Of sixteen words each, after the padding that MD5 and SHA share."""
    padded = data + [0x80] + [0] * ((55 - len(data)) % 64) + _split([8 * len(data)], 8, is_big)
    blocks = [[0] * 16 for _ in range(len(padded) // 64)]
    for at, byte in enumerate(padded):
        blocks[at // 64][at // 4 % 16] |= byte << 8 * (3 - at % 4 if is_big else at % 4)
    return blocks


def _added(state: list[int], words: list[int]) -> list[int]:
    return [(state[at] + words[at]) & _MASK for at in range(len(state))]


def md5(data: list[int]) -> list[int]:
    state = [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476]
    for words in _blocks(data, False):
        a, b, c, d = state
        for step in range(64):
            if step < 16:
                mixed, at = b & c | ~b & d, step
            elif step < 32:
                mixed, at = d & b | ~d & c, 5 * step + 1
            elif step < 48:
                mixed, at = b ^ c ^ d, 3 * step + 5
            else:
                mixed, at = c ^ (b | ~d), 7 * step
            total = (a + mixed + int(_MD5_SINES[step]) + words[at % 16]) & _MASK
            turned = _left(total, int(_MD5_SHIFTS[step // 16 * 4 + step % 4]))
            a, b, c, d = d, (b + turned) & _MASK, b, c
        state = _added(state, [a, b, c, d])
    return _split(state, 4, False)


def sha1(data: list[int]) -> list[int]:
    state = [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0]
    for words in _blocks(data, True):
        a, b, c, d, e = state
        for step in range(80):
            if step >= 16:
                words.append(_left(words[-3] ^ words[-8] ^ words[-14] ^ words[-16], 1))
            if step < 20:
                mixed = (b & c | ~b & d) + 0x5A827999
            elif 40 <= step < 60:
                mixed = (b & c | b & d | c & d) + 0x8F1BBCDC
            else:
                mixed = (b ^ c ^ d) + (0x6ED9EBA1 if step < 40 else 0xCA62C1D6)
            a, b, c, d, e = (_left(a, 5) + mixed + e + words[step]) & _MASK, a, _left(b, 30), c, d
        state = _added(state, [a, b, c, d, e])
    return _split(state, 4, True)


def sha256(data: list[int]) -> list[int]:
    state = [int(root >> 32) for root in _SQUARE_ROOTS]
    for words in _blocks(data, True):
        a, b, c, d, e, f, g, h = state
        for step in range(64):
            if step >= 16:
                far, near = words[-15], words[-2]
                first = _left(far, 25) ^ _left(far, 14) ^ far >> 3
                second = _left(near, 15) ^ _left(near, 13) ^ near >> 10
                words.append((words[-16] + first + words[-7] + second) & _MASK)
            first = h + (_left(e, 26) ^ _left(e, 21) ^ _left(e, 7)) + (e & f ^ ~e & g)
            first += int(_SHA256_ROOTS[step]) + words[step]
            second = (_left(a, 30) ^ _left(a, 19) ^ _left(a, 10)) + (a & b ^ a & c ^ b & c)
            a, b, c, d, e, f, g, h = (first + second) & _MASK, a, b, c, (d + first) & _MASK, e, f, g
        state = _added(state, [a, b, c, d, e, f, g, h])
    return _split(state, 4, True)


def _right(word: Any, bits: int) -> Any:
    return word >> np.uint64(bits) | word << np.uint64(64 - bits)


def _mix(work: Any, lane: int, first: Any, second: Any) -> None:
    """The function G of RFC 7693. Lanes 0 to 3 are columns, and 4 to 7 are diagonals."""
    a, slant = lane % 4, lane // 4
    b, c, d = 4 + (a + slant) % 4, 8 + (a + 2 * slant) % 4, 12 + (a + 3 * slant) % 4
    for word, one, other in ((first, 32, 24), (second, 16, 63)):
        work[a] += work[b] + word
        work[d] = _right(work[d] ^ work[a], one)
        work[c] += work[d]
        work[b] = _right(work[b] ^ work[c], other)


def blake2b(data: list[int], size: int) -> list[int]:
    if not 1 <= size <= 64:
        raise ValueError("digest_size must be between 1 and 64 bytes")
    state = list(_SQUARE_ROOTS)
    state[0] ^= np.uint64(0x01010000 | size)
    for start in range(0, max(len(data), 1), 128):
        words, work = [np.uint64(0)] * 16, state + list(_SQUARE_ROOTS)
        for at, byte in enumerate(data[start : start + 128]):
            words[at // 8] |= np.uint64(byte) << np.uint64(at % 8 * 8)
        work[12] ^= np.uint64(min(start + 128, len(data)))
        if start + 128 >= len(data):
            work[14] = ~work[14]
        for step in range(96):
            turn, lane = step // 8 % 10, step % 8
            _mix(work, lane, words[_BLAKE_SIGMA[turn, 2 * lane]], words[_BLAKE_SIGMA[turn, 2 * lane + 1]])
        state = [state[at] ^ work[at] ^ work[at + 8] for at in range(8)]
    return [int(state[at // 8] >> np.uint64(at % 8 * 8) & np.uint64(0xFF)) for at in range(size)]
