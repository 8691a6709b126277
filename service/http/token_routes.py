"""Routes for tokens."""

from fastapi import FastAPI

from treering.service.core import Treering


def add(app: FastAPI, core: Treering) -> None:
    pass
