"""An operation's reply as a tool's result: whole as structured content, and short as text. `haul mcp` imports this."""

import json
import re
from typing import Any

from daemon.client.http import Json
from daemon.client.tool_call import Outcome
from transfer.base.hints import with_one_wording

# The fields that say what happened come first.
_LEADING = ("outcome", "error", "device", "exit_code", "state", "result")
# For these, having nothing is the answer.
_SHOWN_WHEN_EMPTY = ("items", "next_cursor", "next_offset", "missing", "exit_code", "text", "local_roots")
# Elsewhere, false and 0 may be what was asked for.
_HIDDEN_WHEN_ZERO = ("dry_run", "truncated", "timed_out", "deleted", "kept", "bytes_reused", "done")
_USERS_OWN = ("labels", "parameters", "summary")  # objects whose keys are data, so that an empty value counts
# Given structured content, this host shows its model nothing else.
_HIDES_PICTURES = "codex-mcp-client"


def _says_nothing(name: str, value: object) -> bool:
    if name in _HIDDEN_WHEN_ZERO:
        return not value
    return value in (None, "", [], {}) and name not in _SHOWN_WHEN_EMPTY


def _shortened(value: Any) -> Any:
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if not isinstance(value, dict):
        return value
    names = [*(name for name in _LEADING if name in value), *value]
    fields = {name: value[name] if name in _USERS_OWN else _shortened(value[name]) for name in dict.fromkeys(names)}
    if value.get("ended_at"):
        fields.pop("progress", None)
    return {name: field for name, field in fields.items() if not _says_nothing(name, field)}


def _as_text(value: Json) -> str:
    # A file name need not be Unicode, and the SDK sends nothing else.
    return re.sub("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def as_result(outcome: Outcome, host: str = "") -> Json:
    """Some hosts show the model only the structured content, and others only the text, so each can stand alone."""
    whole = json.loads(_as_text(with_one_wording(outcome.value, for_cli=False)))
    images = []
    if picture := whole.get("picture"):
        images = [{"type": "image", "data": picture.pop("data"), "mimeType": picture["mime_type"]}]
    short = _shortened({**whole, "data": None} if images else whole)
    result = {"content": [{"type": "text", "text": _as_text(short)}, *images], "isError": outcome.is_error}
    return result if images and host.startswith(_HIDES_PICTURES) else {**result, "structuredContent": whole}
