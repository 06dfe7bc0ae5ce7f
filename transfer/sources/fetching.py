"""A fetch from start to end: read the URL, ask the source what it offers, get the files, record the artifact."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace

from aiofiles.os import wrap

from transfer.base.cancel import Cancel, cancelled
from transfer.base.errors import Conflict, Invalid, attempting
from transfer.portable.listing import FILE, Entry, listing_digest
from transfer.sources.environment import Environment
from transfer.sources.failures import Progress
from transfer.sources.files import Files, Stored
from transfer.sources.hub import Repository
from transfer.sources.link import Link
from transfer.sources.lookalikes import lookalike_warnings
from transfer.sources.remote import Offer, RemoteFile, Source
from transfer.sources.urls import split_scheme, web_url
from transfer.sources.web import Policy, Web
from transfer.store.artifacts import Artifact, Artifacts
from transfer.store.blobs import Store
from transfer.store.database import Database

# Is given the size of each file on offer, by path, and returns the paths to fetch.
Chooser = Callable[[dict[str, int]], Collection[str]]


def parse_source(text: str, environment: Environment) -> Source:
    scheme, rest = split_scheme(text)
    if scheme == "hf":
        return Repository.parse(rest)
    if scheme == "s3":
        from transfer.sources.s3 import Objects  # obstore is large, and most daemons never need it

        return Objects.parse(rest)
    url = web_url(f"{scheme}://{rest}")
    return Repository.of_page(url, environment) or Link(url)


@dataclass(frozen=True)
class Order:
    """What the caller wants fetched."""

    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    sha256: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    choose: Chooser | None = None


@dataclass(frozen=True)
class Fetch:
    """One order, and all that it takes to carry it out."""

    order: Order
    policy: Policy
    store: Store
    db: Database
    progress: Progress
    resolved: Callable[[str], None]  # is told the URL of the very version that is being fetched
    warnings: list[str] = field(default_factory=list)

    def run(self, artifacts: Artifacts, cancel: Cancel) -> Artifact:
        """Blocks, with an event loop of its own."""

        async def cancellable(pin: Callable[[str], None]) -> tuple[Offer, list[Entry]]:
            loop, task = asyncio.get_running_loop(), asyncio.current_task()
            assert task
            with cancel.calling(lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel)):
                async with aclosing(Web(self.policy)) as web:
                    return await self._gather(web, pin)

        with attempting("store the fetched files"), self.store.pinned() as pin:
            try:
                offer, entries = asyncio.run(cancellable(pin))
            except asyncio.CancelledError:
                raise cancelled() from None
            if self.order.sha256 not in (None, sha256 := listing_digest(entries)):
                message = f"{offer.source} has SHA-256 {sha256}, not {self.order.sha256}: no artifact was made"
                hint = "Check the digest. A folder's is that of its manifest, as `haul artifacts get` shows it."
                raise Conflict("digest_mismatch", message, hint)
            return artifacts.add(self.order.name or offer.name, entries, offer.source)

    async def _gather(self, web: Web, pin: Callable[[str], None]) -> tuple[Offer, list[Entry]]:
        order = self.order
        offer = await parse_source(order.url, self.policy.environment).offer(web, order.headers, self.progress)
        await wrap(self.resolved)(offer.source)
        if single := offer.files.get(""):
            if order.include:
                message = f"{offer.source} is one file, and `include` chooses among a folder's"
                raise Invalid("not_a_folder", message, "Leave out the globs, or name a repository or prefix.")
            offer.files[""] = replace(single, sha256=single.sha256 or order.sha256 or "")
        elif order.choose:
            paths = set(order.choose({path: file.size or 0 for path, file in offer.files.items()}))
            offer.entries = [entry for entry in offer.entries if entry.path in paths]
        entries = offer.listing(order.include, order.exclude)
        wanted = {entry.path: offer.files[entry.path] for entry in entries if entry.kind == FILE}
        stored = await self._get_all(Files(web, self.store, self.db, pin, self.progress), wanted, offer.source)
        if single and single.size is None:
            offer.name = stored[""].name or offer.name
        entries = [
            entry._replace(sha256=found.sha256, size=found.size) if (found := stored.get(entry.path)) else entry
            for entry in entries
        ]
        if not order.sha256:  # a digest says beyond doubt what was meant
            self.warnings.extend(await lookalike_warnings(offer, entries, self.store))
        self.warnings.extend(sorted(web.warnings))
        return offer, entries

    async def _get_all(self, files: Files, wanted: dict[str, RemoteFile], source: str) -> dict[str, Stored]:
        stored = await files.survey(wanted, source)
        lacking = {path: file for path, file in wanted.items() if path not in stored}
        self.progress.done = sum(found.size for found in stored.values())
        self.progress.total = self.progress.done + sum(file.size or 0 for file in lacking.values()) or None

        async def work_through(queue: Iterator[tuple[str, RemoteFile]]) -> None:
            for path, file in queue:
                stored[path] = await files.get(file)

        queue = iter(lacking.items())
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(self.policy.connections):
                    group.create_task(work_through(queue))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return stored
