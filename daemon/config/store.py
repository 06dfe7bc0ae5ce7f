"""`[store]`: how much is kept, and for how long."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from daemon.config.section import Section
from transfer.base.units import size_from_text

MAX_DAYS = 36_500


class StoreSettings(Section):
    """The store's size limit in bytes, and the days for which an ended job is kept."""

    quota: Annotated[int, Field(gt=0, strict=True), BeforeValidator(size_from_text)] | None = None
    job_days: float = Field(default=30, ge=0, le=MAX_DAYS)
