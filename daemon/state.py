"""Everything that a running daemon holds, opened from its home."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from daemon.audit import Audit
from daemon.config import Config
from daemon.connections import Connections
from daemon.door import Door
from daemon.home import Home
from daemon.jobs.job import Job
from daemon.jobs.machine import Jobs
from daemon.keys import Keys
from devices.connector import Connector
from devices.inventory import Inventory
from devices.pool import Pool
from devices.session import Json
from transfer.artifacts import Artifacts
from transfer.chunk_memory import ChunkMemory
from transfer.database import Database
from transfer.portable.index import ContentIndex
from transfer.records import timestamp
from transfer.store import Store
from transfer.uploads import Uploads

MIGRATIONS = Path(__file__).with_name("migrations")
_DRAIN_SECONDS = 5


class Daemon:
    def __init__(self, home: Home, config: Config, work: Mapping[str, Callable[["Daemon", Job], Json]]) -> None:
        folder = Path(home.state_folder)
        self.home = home
        self.config = config
        self.started_at = timestamp()
        self.stop_requested = asyncio.Event()
        self.db = Database(folder / "haul.db", MIGRATIONS)
        self.door = Door(config, home)
        self.connections = Connections()
        self.keys = Keys(self.db)
        self.audit = Audit(self.db)
        self.store = Store(folder, config.store.quota)
        self.artifacts = Artifacts(self.db, self.store)
        self.uploads = Uploads(folder / "uploads", self.db, self.store, self.artifacts)
        self.index = ContentIndex(home.index)
        self.chunks = ChunkMemory(folder / "chunks.db")
        self.inventory = Inventory(self.db)
        self.pool = Pool(self.inventory, Connector(config.devices.connect_seconds, config.devices.stall_seconds))
        self.jobs = Jobs(self.db, folder / "jobs", self.store.incoming, lambda job: work[job.kind](self, job))
        self._monitor = threading.Thread(target=self.pool.monitor, name="monitor", daemon=True)

    def start(self) -> None:
        self._monitor.start()
        self.jobs.resume()

    async def close(self) -> None:
        self.jobs.pause()
        await self.jobs.drain(_DRAIN_SECONDS)
        await asyncio.to_thread(self.pool.close)
        await asyncio.to_thread(self._monitor.join, 1)
        for database in (self.chunks, self.index, self.db):
            await asyncio.to_thread(database.close)
