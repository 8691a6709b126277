"""Routes that store, read, correct and forget memories."""

from typing import Annotated

from fastapi import FastAPI, Query

from treering.service.app import Application
from treering.service.schemas.branches import BranchReport, BranchResult
from treering.service.schemas.forget import ForgetReport, ForgetRequest
from treering.service.schemas.memories import (
    MemoryBatch,
    MemoryEdit,
    MemoryList,
    MemoryQuery,
    MemoryView,
    NewMemory,
    Supersession,
)
from treering.service.server.http.direct_route import direct


def add(api: FastAPI, app: Application) -> None:
    """Adds the routes for memories to the API."""

    @direct(api, "POST", "/memories", status_code=201, tags=["memories"])
    def remember(memory: NewMemory) -> MemoryView:
        """Stores a memory, or gives the one with the same text. `conflicts` lists any that it may contradict."""
        return app.memories.remember(memory)

    @api.post("/memories/batch", status_code=201, tags=["memories"])
    def remember_all(batch: MemoryBatch) -> MemoryList:
        """Stores memories in order, all or none."""
        return app.memories.remember_all(batch.memories)

    @api.get("/memories", tags=["memories"])
    def list_memories(query: Annotated[MemoryQuery, Query()]) -> MemoryList:
        """Lists memories, oldest first."""
        return app.memories.list_page(query)

    @api.get("/memories/{id}", tags=["memories"])
    def get_memory(id: str, project: str | None = None) -> MemoryView:
        """Gives one memory, with its confidence, stage and successor."""
        return app.memories.get(id, project)

    @api.patch("/memories/{id}", tags=["memories"])
    def edit_memory(id: str, change: MemoryEdit) -> MemoryView:
        """Changes a memory's labels. Its text changes only by superseding."""
        return app.memories.edit(id, change)

    @api.post("/memories/{id}/supersede", status_code=201, tags=["memories"])
    def supersede(id: str, change: Supersession) -> MemoryView:
        """Replaces a current memory with new `text` or the memory `by`, and gives the successor."""
        return app.memories.supersede(id, change)

    @api.post("/memories/{id}/use", tags=["memories"])
    def use_memory(id: str, project: str | None = None) -> MemoryView:
        """Reports that a memory was useful, which raises its confidence."""
        return app.memories.use(id, project)

    @api.post("/memories/{id}/confirm", tags=["memories"])
    def confirm_memory(id: str, project: str | None = None) -> MemoryView:
        """Marks a memory as confirmed, at high confidence."""
        return app.memories.confirm(id, project)

    @api.post("/memories/{id}/restore", tags=["memories"])
    def restore_memory(id: str, project: str | None = None) -> MemoryView:
        """Brings back an archived or retracted memory."""
        return app.memories.restore(id, project)

    @api.delete("/memories/{id}", tags=["memories"])
    def forget_memory(id: str, project: str | None = None) -> MemoryView:
        """Forgets a memory: its text, copies and quotations leave every store and file. `warnings` says what stays."""
        return app.forgetter.forget_memory(id, project)

    @api.post("/branches", tags=["memories"])
    def settle_branches(report: BranchReport) -> BranchResult:
        """Takes the branches that were merged or deleted. Their memories then join the project, or lapse."""
        return app.branches.settle(report)

    @api.post("/forget", tags=["memories"])
    def forget(request: ForgetRequest) -> ForgetReport:
        """Previews forgetting by id, session, import, author or time. With its `digest` as `confirm`, does it."""
        return app.forgetter.forget_chosen(request)
