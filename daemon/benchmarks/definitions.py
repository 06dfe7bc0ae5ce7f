"""All job definitions: the built-in ones, and those that users have stored."""

import json

from daemon.access.callers import Caller
from daemon.benchmarks.built_in import BUILT_IN
from daemon.benchmarks.definition import Definition
from transfer.base.errors import Conflict, Denied, NotFound, TooLarge
from transfer.store.database import Database

MAX_DEFINITIONS = 200


class Definitions:
    """The table of job definitions, with the built-in ones before them."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[Definition]:
        rows = self._db.rows("SELECT definition FROM job_definitions ORDER BY name")
        return [*BUILT_IN.values(), *(Definition.model_validate(json.loads(row[0])) for row in rows)]

    def types_for(self, format: str) -> list[str]:
        return [definition.name for definition in self.all() if format in definition.formats]

    def find(self, name: str) -> Definition:
        known = {definition.name: definition for definition in self.all()}
        if name.strip().lower() not in known:
            hint = (
                f"The types are {', '.join(list(known)[:20])}; `haul benchmarks types` (get_benchmark_types) has more."
            )
            raise NotFound("no_such_type", f"there is no benchmark type {name!r}", hint)
        return known[name.strip().lower()]

    def _require_own(self, name: str, caller: Caller) -> None:
        """Only its author or the owner may change one: others run it, on devices that the changer may not have."""
        if name in BUILT_IN:
            raise Conflict("built_in", f"{name} is built in, and cannot be changed", "Add your own, `based_on` it.")
        author = self._db.value("SELECT created_by FROM job_definitions WHERE name = ?", name)
        if not caller.is_owner and author not in (None, caller.id):
            raise Denied("not_yours", f"the job definition {name} was added by someone else", "Choose another name.")

    def save(self, definition: Definition, caller: Caller) -> None:
        with self._db.transaction():
            self._require_own(definition.name, caller)
            if (
                self._db.value("SELECT count(*) FROM job_definitions WHERE name != ?", definition.name)
                >= MAX_DEFINITIONS
            ):
                raise TooLarge("too_many_definitions", f"there are {MAX_DEFINITIONS} job definitions", "Delete some.")
            row = (definition.name, caller.id, json.dumps(definition.model_dump()))
            self._db.run("INSERT OR REPLACE INTO job_definitions VALUES (?, ?, ?)", *row)
        self._db.sync()

    def delete(self, definition: Definition, caller: Caller) -> None:
        self._require_own(definition.name, caller)
        self._db.run("DELETE FROM job_definitions WHERE name = ?", definition.name)
        self._db.sync()
