"""All job definitions: the built-in ones, and those that users have stored."""

import json

from daemon.access.callers import Caller
from daemon.benchmarks.built_in import BUILT_IN
from daemon.benchmarks.definition import Definition
from transfer.base.errors import Conflict, Denied, NotFound, TooLarge
from transfer.store.database import Database

MAX_DEFINITIONS = 200


def all_definitions(db: Database) -> list[Definition]:
    rows = db.rows("SELECT definition FROM job_definitions ORDER BY name")
    return [*BUILT_IN.values(), *(Definition.model_validate(json.loads(row[0])) for row in rows)]


def types_for(db: Database, format: str) -> list[str]:
    return [definition.name for definition in all_definitions(db) if format in definition.formats]


def find_definition(db: Database, name: str) -> Definition:
    known = {definition.name: definition for definition in all_definitions(db)}
    if name.strip().lower() not in known:
        hint = f"The types are {', '.join(list(known)[:20])}; `haul benchmarks types` (get_benchmark_types) has more."
        raise NotFound("no_such_type", f"there is no benchmark type {name!r}", hint)
    return known[name.strip().lower()]


def _require_own(db: Database, name: str, caller: Caller) -> None:
    """Others run a definition on their devices, which its author's key may not reach."""
    if name in BUILT_IN:
        raise Conflict("built_in", f"{name} is built in, and cannot be changed", "Add your own, `based_on` it.")
    author = db.value("SELECT created_by FROM job_definitions WHERE name = ?", name)
    if not caller.is_owner and author not in (None, caller.id):
        raise Denied("not_yours", f"the job definition {name} was added by someone else", "Choose another name.")


def save_definition(db: Database, definition: Definition, caller: Caller) -> None:
    with db.transaction():
        _require_own(db, definition.name, caller)
        if db.value("SELECT count(*) FROM job_definitions WHERE name != ?", definition.name) >= MAX_DEFINITIONS:
            raise TooLarge("too_many_definitions", f"there are {MAX_DEFINITIONS} job definitions", "Delete some.")
        row = (definition.name, caller.id, json.dumps(definition.model_dump()))
        db.run("INSERT OR REPLACE INTO job_definitions VALUES (?, ?, ?)", *row)
    db.sync()


def delete_definition(db: Database, definition: Definition, caller: Caller) -> None:
    _require_own(db, definition.name, caller)
    db.run("DELETE FROM job_definitions WHERE name = ?", definition.name)
    db.sync()
