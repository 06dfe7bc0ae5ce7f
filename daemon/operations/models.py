"""Registering and listing models."""

import asyncio
from typing import Annotated

from pydantic import Field

from daemon.api.call import Call
from daemon.api.fields import BENCHMARK_OPS, ArtifactId, Cursor, Name, Page, Path, Reference, Request, page_limit
from daemon.api.paging import cursor_number
from daemon.api.table import operation
from daemon.benchmarks.definitions import types_for
from daemon.benchmarks.models import Model, delete_model, find_model, page_of_models, register_model

ModelId = Annotated[Reference, Field(description="Model name or id, from post_models or get_models.")]


class NewModel(Request):
    artifact_id: ArtifactId
    file: Path | None = Field(None, description="Which variant: a path, a piece of its name such as Q8_0, or a format.")
    name: Name | None = None


class ModelView(Model):
    benchmark_types: list[str] = Field(description="Those that suit its format.")

    @classmethod
    def of(cls, call: Call, model: Model) -> "ModelView":
        return cls(**dict(model), benchmark_types=types_for(call.daemon.db, model.format))


def ready_model(call: Call, reference: str) -> Model:
    return find_model(call.daemon.db, reference)


@operation("POST", "/api/models", "benchmarks:run", toolsets=BENCHMARK_OPS)
async def add_model(call: Call, body: NewModel) -> ModelView:
    """Register a model."""
    call.require("artifacts:read")
    artifact = call.daemon.artifacts.find(body.artifact_id)
    return ModelView.of(call, await asyncio.to_thread(register_model, call.daemon, artifact, body.file, body.name))


@operation("GET", "/api/models", "artifacts:read", toolsets=BENCHMARK_OPS)
async def list_models(call: Call, cursor: Cursor = None, limit: Annotated[int, page_limit(20)] = 20) -> Page[ModelView]:
    """List the registered models, newest first, without their other variants. post_models registers one."""
    models, next_cursor = page_of_models(call.daemon.db, cursor_number(cursor), limit)
    views = [ModelView.of(call, model.model_copy(update={"variants": {}})) for model in models]
    return Page(items=views, next_cursor=next_cursor)


@operation("GET", "/api/models/{id}", "artifacts:read", toolsets=BENCHMARK_OPS)
async def get_model(call: Call, id: ModelId) -> ModelView:
    """Show a model, the benchmark types that suit it, and its source's other variants."""
    return ModelView.of(call, ready_model(call, id))


@operation("DELETE", "/api/models/{id}", "artifacts:write", destructive=True)
async def remove_model(call: Call, id: ModelId) -> ModelView:
    """Forget a model. Its artifact and its results stay."""
    model = find_model(call.daemon.db, id)
    delete_model(call.daemon.db, model)
    return ModelView.of(call, model)
