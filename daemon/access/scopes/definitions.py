"""The caller's job definitions, which are the benchmark types."""

import asyncio

from daemon.access.scopes.base import Scope
from daemon.benchmarks.definition import Definition


class DefinitionScope(Scope):
    """The organization's definitions. Only its author or an admin changes one, and nobody the built-in ones."""

    def all(self) -> list[Definition]:
        """The built-in ones, and then the others by name."""
        return self._holdings.definitions.all()

    def find(self, name: str) -> Definition:
        return self._holdings.definitions.find(name)

    def types_for(self, format: str) -> list[str]:
        """The names of those that run models of this format."""
        return self._holdings.definitions.types_for(format)

    async def save(self, definition: Definition) -> None:
        """Adds it in the caller's name, or replaces the one that has its name."""
        await asyncio.to_thread(self._holdings.definitions.save, definition, self._caller)

    async def delete(self, definition: Definition) -> None:
        await asyncio.to_thread(self._holdings.definitions.delete, definition, self._caller)
