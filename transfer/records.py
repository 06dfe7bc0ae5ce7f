"""What all stored records share: ids, timestamps, and lookup by a prefix of the id."""

import secrets
import sqlite3
from datetime import UTC, datetime

from transfer.database import Database
from transfer.portable.errors import Conflict, NotFound

_MAX_LISTED = 10


def new_id() -> str:
    return secrets.token_hex(8)


def timestamp(seconds: float | None = None) -> str:
    """ISO 8601 in UTC, which sorts as text."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def storable(text: str) -> str:
    """A file name need not be UTF-8, but text in the database must."""
    return text.encode(errors="backslashreplace").decode()


def find_by_prefix(db: Database, table: str, prefix: str, hint: str) -> sqlite3.Row:
    """The one row whose id starts with `prefix`. The table's name is the plural of its noun."""
    noun, prefix = table.removesuffix("s"), storable(prefix)
    start = prefix.strip().lower()
    query = f"SELECT * FROM {table} WHERE id >= ? AND id < ? LIMIT {_MAX_LISTED}"
    rows = db.rows(query, start, start + "~") if start else []
    if not rows:
        raise NotFound(f"no_such_{noun}", f"there is no {noun} {prefix[:200]!r}", hint)
    if len(rows) > 1:
        named = "name" in rows[0].keys()  # noqa: SIM118 - `in` on a row looks at its values
        matches = ", ".join(f"{row['id']} ({row['name']})" if named else row["id"] for row in rows)
        raise Conflict("ambiguous", f"{prefix!r} matches several {table}: {matches}", "Give more of the id.")
    return rows[0]
