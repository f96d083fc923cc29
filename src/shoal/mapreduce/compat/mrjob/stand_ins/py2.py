"""What jobs that also ran on Python 2 import."""

PY2 = False
string_types = (str,)
integer_types = (int,)


def to_unicode(text: bytes | str) -> str:
    if isinstance(text, str):
        return text
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1")
