"""Protocols: how a pair becomes a line, and a line a pair."""

import ast
import json
import pickle
from importlib import import_module
from typing import Any

from shoal.mapreduce.compat.mrjob.stand_ins.py2 import to_unicode


class _Coding:
    def _loads(self, data: bytes) -> Any:
        raise NotImplementedError

    def _dumps(self, value: Any) -> bytes:
        raise NotImplementedError


class _KeyCachingProtocol(_Coding):
    """Equal keys in a row are read as one object, which groups even those that have no `__eq__`."""

    _latest: tuple[bytes | None, Any] = (None, None)

    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = line.partition(b"\t")
        if not tab:
            raise ValueError("the line has no tab between a key and a value")
        if key != self._latest[0]:
            self._latest = key, self._loads(key)
        return self._latest[1], self._loads(value)

    def write(self, key: Any, value: Any) -> bytes:
        return b"%b\t%b" % (self._dumps(key), self._dumps(value))


class _ValueOnly(_Coding):
    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, self._loads(line)

    def write(self, key: Any, value: Any) -> bytes:
        return self._dumps(value)


class _Json(_Coding):
    def _loads(self, data: bytes) -> Any:
        return json.loads(data.decode())

    def _dumps(self, value: Any) -> bytes:
        return json.dumps(value).encode()


class _OtherJson(_Coding):
    _library: str

    def _loads(self, data: bytes) -> Any:
        return import_module(self._library).loads(data)

    def _dumps(self, value: Any) -> bytes:
        return import_module(self._library).dumps(value).encode()


class _Pickle(_Coding):
    def _loads(self, data: bytes) -> Any:
        return pickle.loads(data.decode("unicode_escape").encode("latin-1"))

    def _dumps(self, value: Any) -> bytes:
        return pickle.dumps(value).decode("latin-1").encode("unicode_escape")


class _Repr(_Coding):
    def _loads(self, data: bytes) -> Any:
        return ast.literal_eval(data.decode())

    def _dumps(self, value: Any) -> bytes:
        return repr(value).encode()


def _both(name: str, coding: type, **attributes: str) -> tuple[type, type]:
    return (
        type(f"{name}Protocol", (coding, _KeyCachingProtocol), attributes),
        type(f"{name}ValueProtocol", (coding, _ValueOnly), attributes),
    )


StandardJSONProtocol, StandardJSONValueProtocol = _both("StandardJSON", _Json)
RapidJSONProtocol, RapidJSONValueProtocol = _both("RapidJSON", _OtherJson, _library="rapidjson")
SimpleJSONProtocol, SimpleJSONValueProtocol = _both("SimpleJSON", _OtherJson, _library="simplejson")
UltraJSONProtocol, UltraJSONValueProtocol = _both("UltraJSON", _OtherJson, _library="ujson")
PickleProtocol, PickleValueProtocol = _both("Pickle", _Pickle)
ReprProtocol, ReprValueProtocol = _both("Repr", _Repr)
# mrjob takes whichever library is installed. Two machines could then spell one key in two ways.
JSONProtocol, JSONValueProtocol = StandardJSONProtocol, StandardJSONValueProtocol


class BytesProtocol:
    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = line.partition(b"\t")
        return key, value if tab else None

    def write(self, key: Any, value: Any) -> bytes:
        return b"\t".join([part for part in (key, value) if part is not None])


class BytesValueProtocol:
    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, line

    def write(self, key: Any, value: Any) -> bytes:
        return value


class TextProtocol:
    def read(self, line: bytes) -> tuple[Any, Any]:
        key, tab, value = to_unicode(line).partition("\t")
        return key, value if tab else None

    def write(self, key: Any, value: Any) -> bytes:
        return b"\t".join([part.encode() for part in (key, value) if part is not None])


class TextValueProtocol:
    def read(self, line: bytes) -> tuple[Any, Any]:
        return None, to_unicode(line)

    def write(self, key: Any, value: Any) -> bytes:
        return value.encode()


RawProtocol, RawValueProtocol = TextProtocol, TextValueProtocol
