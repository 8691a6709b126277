"""What every part of the typed client builds on: the session, the project and the names."""

from __future__ import annotations

from collections.abc import Mapping

from treering.service.client.session import NodeType, Session


class Calls:
    _session: Session

    @property
    def project(self) -> str:
        return self._session.project

    def resolve(self, name: str, *, type: NodeType | None = None) -> str:
        """The id that a name stands for."""
        return self._session.resolve(name, type)

    def _in_project(self, fields: Mapping[str, object]) -> dict[str, object]:
        return self._session.rooted(**{**fields, "project": fields.get("project") or self.project})
