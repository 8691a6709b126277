"""Routes for tokens. They are the owner's."""

from fastapi import FastAPI

from treering.service.access import tokens
from treering.service.core import Treering
from treering.service.fields import Name


def add(app: FastAPI, core: Treering) -> None:
    @app.post("/tokens", status_code=201, tags=["access"])
    def create_token(new: tokens.NewToken) -> tokens.IssuedToken:
        """The reply is the only place where the token itself appears."""
        return tokens.create(core, new)

    @app.get("/tokens", tags=["access"])
    def list_tokens() -> tokens.TokenList:
        """Oldest first."""
        return tokens.listing(core)

    @app.delete("/tokens/{id}", tags=["access"])
    def revoke_token(id: Name) -> tokens.TokenView:
        """By id or by name. Its next request is refused, on every node."""
        return tokens.revoke(core, id)
