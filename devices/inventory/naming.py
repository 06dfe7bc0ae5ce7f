"""What a device's name and its labels may be: only what a selector can express."""

import re

from devices.inventory.selector import ALL

MAX_LABELS = 64
_MAX_VALUE = 200
_WORD = re.compile(r"\w[\w.-]{0,62}")
NAME_RULE = "a device name is up to 63 letters, digits, `.`, `_` and `-`, and is not `all`"
LABEL_RULE = (
    f"a label's key is letters, digits, `.`, `_` and `-`; its value is up to {_MAX_VALUE} characters, without commas"
)


def is_device_name(name: str) -> bool:
    return bool(_WORD.fullmatch(name)) and name != ALL


def is_label(key: str, value: str) -> bool:
    return bool(_WORD.fullmatch(key)) and len(value) <= _MAX_VALUE and "," not in value and value.isprintable()
