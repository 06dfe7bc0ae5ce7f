"""What one organization owns."""

from pathlib import Path

from daemon.access.organizations import Organization
from daemon.benchmarks.definitions import Definitions
from daemon.benchmarks.groups import BenchmarkGroups
from daemon.benchmarks.models import Models
from daemon.deployments.registry import Deployments
from devices.inventory.devices import Inventory
from transfer.portable.index import ContentIndex
from transfer.sources.history import FetchHistory
from transfer.store.artifacts import Artifacts
from transfer.store.blobs import Store, StoreGroup
from transfer.store.chunk_memory import ChunkMemory
from transfer.store.database import Database
from transfer.store.records import DEFAULT_ORGANIZATION
from transfer.store.uploads import Uploads
from transfer.weights.memory import WeightsMemory


class Holdings:
    """One organization's content, devices, deployments, models and definitions. Nothing here leads to another's.

    Its content lies in a folder of its own. For `default`, that is the daemon's state folder itself.
    """

    def __init__(
        self,
        organization: Organization,
        state_folder: Path,
        db: Database,
        stores: StoreGroup,
        every_device: Inventory,
        index: ContentIndex,
        weights_limit: int,
    ) -> None:
        id = organization.id
        self.folder = folder = state_folder if id == DEFAULT_ORGANIZATION else state_folder / "organizations" / id
        self.index = index  # shared: it knows files by their paths, and no caller can ask it for a digest
        self.store = Store(folder, organization.quota, stores)
        self.artifacts = Artifacts(db, self.store, id)
        self.uploads = Uploads(folder / "uploads", db, self.store, self.artifacts)
        self.fetches = FetchHistory(db, id)
        self.chunks = ChunkMemory(folder / "chunks.db")
        self.weights = WeightsMemory(folder, weights_limit, self.store, index)
        self.inventory = every_device.within(id)
        self.deployments = Deployments(db, self.artifacts, self.inventory)
        self.models = Models(db, self.artifacts)
        self.definitions = Definitions(db, id)
        self.benchmark_groups = BenchmarkGroups(db, id)

    def close(self) -> None:
        self.chunks.close()
        self.weights.close()
