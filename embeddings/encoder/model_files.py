"""Finds a model's files: in a folder, in the Hugging Face cache, or by downloading the ones that are needed."""

from __future__ import annotations

import hashlib
import io
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from treering.errors import ModelError

Progress = Callable[[str], None]

CHOOSE_ANOTHER = "Set `model` in config.toml (or TREERING_MODEL) to a sentence-transformers model's hub name or folder."
HUB_TIMEOUT_SECONDS = 10
OTHER_RUNTIMES = {"onnx", "openvino", "coreml", "gguf"}
SETTINGS_SUFFIXES = {".json", ".txt", ".model", ".codes", ".jinja"}
TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
TRAINING_FILES = {"data_config.json"}  # nothing reads them, and some mirrors list them without having them
ONNX_GRAPHS = ("onnx/model.onnx", "model.onnx")


class NoSuchFiles(ModelError):
    """The model exists, but not in the form that was asked for."""


def disable_telemetry() -> None:
    """Switches off the telemetry of ONNX Runtime and the hub's client. Call it before importing them."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def local_folder(model: str) -> Path | None:
    """Returns the folder that `model` names, or None if it is a hub name."""
    path = Path(os.path.expanduser(model))
    if model and os.path.isdir(path):
        return path.resolve()
    if not model.strip() or model.startswith(("/", ".", "~")) or model.count("/") > 1:
        raise ModelError(f"There is no model folder at {model!r}.", CHOOSE_ANOTHER)
    return None


def fetch(model: str, progress: Progress, *, onnx: bool = False) -> Path:
    """Returns a folder with the model's weights, or its published ONNX graph. The hub is asked only if need be."""
    if folder := local_folder(model):
        if onnx and not onnx_files(listing(folder)):
            raise NoSuchFiles(f"{folder} holds no ONNX graph.", CHOOSE_ANOTHER)
        return folder
    disable_telemetry()
    return _cached(_repository(model), onnx) or _download(_repository(model), progress, onnx)


def read_config(model: str) -> dict[str, Any]:
    """Returns the model's `config.json`, which names its architecture, or nothing if it has no valid one."""
    disable_telemetry()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if folder := local_folder(model):
        path = folder / "config.json"
    else:
        with _hub_errors(repository := _repository(model)):
            if not isinstance(found := try_to_load_from_cache(repository, "config.json"), str):
                if "config.json" not in _sizes(repository):
                    return {}
                found = hf_hub_download(repository, "config.json")
        path = Path(found)
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def onnx_files(names: Iterable[str]) -> list[str]:
    """Picks the publisher's ONNX graph at full precision, after the files of its weights if it has any."""
    names = sorted(names)
    graph = next((name for name in ONNX_GRAPHS if name in names), None)
    return [*(name for name in names if name.startswith((f"{graph}_data", f"{graph}.data"))), graph] if graph else []


def needed_files(names: Iterable[str], *, onnx: bool = False) -> list[str]:
    """Picks the settings, the vocabularies and one copy of the weights, leaving out other runtimes' files."""
    if onnx:
        names = list(names)
        return [name for name in needed_files(names) if not _is_weights(name)] + onnx_files(names)
    paths = [PurePosixPath(name) for name in sorted(names)]
    paths = [p for p in paths if p.parts[0] not in OTHER_RUNTIMES and not any(n.startswith(".") for n in p.parts)]
    with_safetensors = {path.parent for path in paths if path.suffix == ".safetensors"}
    return [
        str(path)
        for path in paths
        if path.suffix in {*SETTINGS_SUFFIXES, ".safetensors"}
        or (path.match("pytorch_model*.bin") and path.parent not in with_safetensors)
    ]


def stamp(folder: Path) -> str:
    """Returns a hash of the files' sizes and times. It reads no contents, so it can run at every start."""
    names = needed_files(present := listing(folder))
    if not any(map(_is_weights, names)):
        names += onnx_files(present)
    stats = [(name, (folder / name).stat()) for name in names]
    return hashlib.sha256(repr([(name, s.st_size, s.st_mtime_ns) for name, s in stats]).encode()).hexdigest()


def fingerprint(folder: Path, *, onnx: bool = False) -> str:
    """Returns a short hash of the model's contents, the same wherever the folder lies."""
    digest = hashlib.sha256()
    for name in needed_files(listing(folder), onnx=onnx):
        with (folder / name).open("rb") as file:
            digest.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def listing(folder: Path) -> list[str]:
    """Returns the paths of all files below a folder, as the hub would list them."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _is_weights(name: str) -> bool:
    return name.endswith((".safetensors", ".bin"))


def _repository(model: str) -> str:
    """The hub serves the sentence-transformers organisation's models under their bare names too."""
    return model if "/" in model else f"sentence-transformers/{model}"


def _cached(repository: str, onnx: bool) -> Path | None:
    """Returns the hub cache's snapshot, unless it is the remains of an interrupted download."""
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(repository, "modules.json")
        if isinstance(found, str):
            folder = Path(found).parent
            modules = [m["path"] for m in json.loads(Path(found).read_bytes()) if not m["type"].endswith("Normalize")]
        elif found is not None and isinstance(config := try_to_load_from_cache(repository, "config.json"), str):
            folder, modules = Path(config).parent, []  # known to have no modules.json: a plain transformers model
        else:
            return None
    except (OSError, ValueError, KeyError, TypeError):
        return None
    complete = (
        all((folder / module).is_dir() for module in modules)
        and (onnx_files(listing(folder)) if onnx else any(map(_is_weights, needed_files(listing(folder)))))
        and any(any(folder.rglob(pattern)) for pattern in TOKENIZER_FILES)
    )
    return folder if complete else None


def _download(repository: str, progress: Progress, onnx: bool) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    with _hub_errors(repository):
        sizes = _sizes(repository)
        weights = list(filter(_is_weights, needed_files(sizes)))
        # Weights in a folder belong to a layer after the pooling, which the published graph lacks.
        if onnx and (not onnx_files(sizes) or any("/" in name for name in weights)):
            raise NoSuchFiles(f"{repository} ships no ONNX graph of the whole model.", CHOOSE_ANOTHER)
        if not (onnx or weights):
            raise NoSuchFiles(f"{repository} holds no weights that sentence-transformers can load.", CHOOSE_ANOTHER)
        # modules.json comes last: `_cached` takes a snapshot without it as unfinished.
        wanted = needed_files(sizes.keys() - TRAINING_FILES, onnx=onnx)
        names = sorted(wanted, key=lambda name: name == "modules.json")
        for name in names:  # some mirrors leave the sizes out of the listing
            sizes[name] = sizes[name] or get_hf_file_metadata(hf_hub_url(repository, name)).size or 0
        meter = _DownloadProgress(repository, sum(sizes[name] for name in names), progress)
        for name in names:
            path = Path(hf_hub_download(repository, name, tqdm_class=meter.bar()))
            meter.finish_file(sizes[name])
        if "modules.json" not in names:
            with suppress(HfHubHTTPError, LocalEntryNotFoundError):  # the second is from a mirror's plain 404
                hf_hub_download(repository, "modules.json")  # makes the cache note that there is none
        return path.parents[name.count("/")]


def _sizes(repository: str) -> dict[str, int]:
    from huggingface_hub import HfApi

    info = HfApi().model_info(repository, files_metadata=True, timeout=HUB_TIMEOUT_SECONDS)
    return {file.rfilename: file.size or 0 for file in info.siblings or ()}


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    try:
        yield
    except ModelError:
        raise
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise ModelError(f"{repository} is neither a folder nor a public model on the hub.", CHOOSE_ANOTHER) from error
    except Exception as error:  # the client raises its HTTP library's errors, which differ between its versions
        raise ModelError(
            f"The model {repository} is not on this machine and could not be downloaded ({error_summary(error)}).",
            "Check the name and connect to the network once, or set `model` in config.toml (or TREERING_MODEL) "
            "to a folder that holds it.",
        ) from error


def error_summary(error: BaseException) -> str:
    """Returns the first line of a library's error, for use inside a sentence."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")


class _DownloadProgress:
    """Turns the progress bars of several files into one line, repeated at most twice a second."""

    def __init__(self, model: str, total_bytes: int, progress: Progress) -> None:
        self._model = model
        self._total_bytes = total_bytes
        self._progress = progress
        self._finished_bytes = 0
        self._last_line = ""
        self._last_time = float("-inf")
        self._report(0)

    def bar(self) -> Any:
        from tqdm import tqdm

        report = self._report

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, *_: object, total: int | None = None, initial: int = 0, **__: object) -> None:
                super().__init__(total=total, initial=initial, file=io.StringIO())

            def update(self, n: float = 1) -> None:
                self.n += n
                report(int(self.n))

        return Bar

    def finish_file(self, size: int) -> None:
        self._finished_bytes += size
        self._report(0)

    def _report(self, current_bytes: int) -> None:
        line, percent = f"downloading {self._model}", 0
        if self._total_bytes:
            percent = min(100, 100 * (self._finished_bytes + current_bytes) // self._total_bytes)
            line += f": {percent}% of {self._total_bytes / 1e6:.0f} MB"
        if line != self._last_line and (percent == 100 or time.monotonic() - self._last_time >= 0.5):
            self._last_line, self._last_time = line, time.monotonic()
            self._progress(line)
