"""Routes that check and copy the store as a whole."""

from fastapi import FastAPI

from treering.service.core import Treering


def add(app: FastAPI, core: Treering) -> None:
    pass
