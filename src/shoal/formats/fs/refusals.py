"""Why the system or an object store refused, in a user's words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from shoal.errors import ShoalError

UNSHARED = "workers on other machines need shared storage at the same path"
_CREDENTIALS = (
    "access is denied: the credentials are missing or wrong, or lack the permission; "
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, on every machine"
)
#: PyArrow raises a plain OSError for all of these, so only its text tells them apart.
_S3_REASONS = {
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|HTTP status 40[13]": _CREDENTIALS,
    r"NO_SUCH_BUCKET|^Bucket '.*' not found": "there is no such bucket",
    r"Part number must be": "an object holds at most 104 GB, as 10,000 parts; write a folder of part files",
    r"NETWORK_CONNECTION": "the server does not answer; check the network and AWS_ENDPOINT_URL",
}


def refusal(error: BaseException) -> str | None:
    """None for an error that comes from neither."""
    if code := getattr(error, "errno", None):
        return os.strerror(code)
    text = str(error).strip()
    if not isinstance(error, OSError) or not re.search(r"AWS Error|resolving region|^Bucket '", text):
        return None
    if "configured region" in text:
        return f"{text}; set AWS_REGION"
    return next((reason for sign, reason in _S3_REASONS.items() if re.search(sign, text)), text)


def is_denial(error: BaseException) -> bool:
    return refusal(error) == _CREDENTIALS


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Turn the system's refusals in the block, such as a full disk, into an error that names `what`."""
    try:
        yield
    except OSError as error:
        raise ShoalError(f"cannot write {what}: {refusal(error) or error}") from error
