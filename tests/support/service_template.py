"""Importing this loads what every service needs, in the process from which `forked_service` forks them."""

import gc
import os
import warnings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `serve` does, before NumPy is imported

import treering.service.cli.dispatch
import treering.service.server.process
import treering.service.server.uvicorn_server
import treering.service.store.postgres_backend  # noqa: F401
from treering.embeddings.encoder import DEFAULT_MODEL, loader
from treering.embeddings.vectors import lance_table
from treering.service.store import maintenance
from treering.service.text.tokens import count_tokens

_default = loader.load_encoder(DEFAULT_MODEL)


def _load_encoder(model, *, runtime, **options):
    if (model, runtime) == (DEFAULT_MODEL, "onnx"):
        return _default
    return loader.load_encoder(model, runtime=runtime, **options)


maintenance.load_encoder, loader.preload = _load_encoder, lambda model: None
warnings.filterwarnings("ignore", "lancedb fork support")  # it has started no thread yet
os.fsync = os.fstat  # only a power cut could tell
count_tokens("")
lance_table.import_engine()
gc.freeze()
