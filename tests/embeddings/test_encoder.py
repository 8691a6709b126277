"""Loading, exporting and running real embedding models."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from treering.embeddings.encoder import DEFAULT_MODEL, loader, model_files, onnx_export, torch_encoder
from treering.embeddings.encoder.calibration import calibrate
from treering.embeddings.encoder.export_cache import ExportCacheEntry, cache_root
from treering.embeddings.encoder.loader import load_encoder
from treering.embeddings.encoder.onnx_encoder import WEIGHTS_FILE, OnnxEncoder
from treering.embeddings.encoder.torch_encoder import TorchEncoder
from treering.errors import ModelError

pytestmark = pytest.mark.real_model

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "Sessions are kept in Redis so that any server can answer.",
    "会话保存在 Redis 里，这样任何一台服务器都能处理请求。",
    "fn retry<T>(times: u32, call: impl Fn() -> Result<T>) -> Result<T>",
    "The bakery on the corner sells rye bread.",
    "The migration locks the table, so run it at night. " * 200,
]


def cosines(left, right):
    return (left * right).sum(1)


def never(*_):
    pytest.fail("The model was exported again.")


@pytest.fixture(scope="module")
def default():
    return load_encoder(DEFAULT_MODEL)


def hide_torch(patch, folder):
    """Makes the processes that this one starts lack the `torch` extra, and what only that brings."""
    hidden = ("torch", "transformers", "sentence_transformers", "sympy", "scipy", "sklearn")
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({hidden}))")
    patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A first start without torch: the small model's encoder, the progress lines, the export and the download."""
    cache, lines = tmp_path_factory.mktemp("cache"), []
    with pytest.MonkeyPatch.context() as patch:
        hide_torch(patch, cache)
        patch.setenv("HF_HUB_CACHE", str(cache / "hub"))
        patch.setenv("HF_ASSETS_CACHE", str(cache / "assets"))
        encoder = load_encoder(SMALL_MODEL, progress=lines.append)
        return encoder, lines, ExportCacheEntry(SMALL_MODEL).folder, next(cache.glob("hub/*/snapshots/*"))


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))


@pytest.fixture
def folder(small, tmp_path, assets):
    return shutil.copytree(small[3], tmp_path / "my model")


@pytest.fixture
def exports(small, assets, monkeypatch):
    """Stands in for the export process with a copy of its real result, and lists its calls."""
    calls = []

    def run_export(model, draft, progress):
        calls.append(model)
        shutil.copytree(small[2], draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("manifest.json"))
        return json.loads((small[2] / "manifest.json").read_text())["outcome"]

    monkeypatch.setattr(loader, "_run_export", run_export)
    return calls


@pytest.fixture
def unreachable_hub(monkeypatch, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


def test_the_default_model_agrees_with_sentence_transformers(default):
    reference = load_encoder(DEFAULT_MODEL, runtime="torch")
    assert isinstance(default, OnnxEncoder)
    assert cosines(default.encode(TEXTS), reference.encode(TEXTS)).min() > 0.98
    assert default.signature != reference.signature
    assert default.calibration.unrelated == pytest.approx(reference.calibration.unrelated, abs=0.03)


def test_a_translation_scores_as_a_paraphrase_and_another_topic_does_not(default):
    vectors = default.encode(TEXTS[:4])
    _, translation, _, bakery = default.calibration.scale(vectors @ vectors[0])
    assert translation > 0.7
    assert bakery < 0.3


def test_a_vector_depends_on_neither_the_batch_nor_other_threads(default):
    with ThreadPoolExecutor(2) as pool:
        alone = np.concatenate(list(pool.map(default.encode, [[text] for text in TEXTS])))
    assert np.array_equal(alone, default.encode(TEXTS))


def test_odd_texts_give_unit_vectors(default, small):
    for encoder in (default, small[0]):
        vectors = encoder.encode(["", " \n", "\x00", "half a pair \ud83d", "<s><pad></s>[SEP]", "x" * 50_000])
        assert vectors.dtype == np.float32
        assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-4)
        assert encoder.encode([]).shape == (0, 384)


def test_text_past_the_models_limit_is_cut(default):
    assert np.array_equal(*default.encode([TEXTS[-1], TEXTS[-1] + "Something else entirely."]))


def test_a_later_start_needs_no_torch_and_no_hub(default, unreachable_hub):
    script = (
        "import sys; from treering.embeddings.encoder.loader import load_encoder;"
        f"print(load_encoder({DEFAULT_MODEL!r}, progress=print).signature,"
        "*{'torch', 'transformers', 'huggingface_hub', 'tokenizers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == default.signature


def test_the_first_start_downloads_only_what_is_needed_and_shows_progress(small, default):
    encoder, lines, _, snapshot = small
    assert isinstance(encoder, OnnxEncoder)
    assert re.fullmatch(rf"downloading {SMALL_MODEL}: 100% of 9\d MB", lines[-2])
    assert [path.name for path in snapshot.rglob("*") if path.stat().st_size > 1e6] == ["model.safetensors"]
    assert re.fullmatch(r"[\w-]{1,40}", encoder.signature)
    assert encoder.signature != default.signature


def test_without_a_network_or_a_copy_the_error_says_what_to_do(assets, unreachable_hub):
    with pytest.raises(ModelError, match="could not be downloaded") as caught:
        load_encoder(SMALL_MODEL)
    assert "TREERING_MODEL" in caught.value.fix


def test_a_folder_with_prompts_and_a_dense_layer_is_exported_whole(folder, tmp_path):
    from sentence_transformers.sentence_transformer.modules import Dense

    model = TorchEncoder(folder).model
    model.append(Dense(384, 96))
    model.prompts = {"query": "Which note answers this question: ", "document": "A note from the archive: "}
    model.save(str(tmp_path / "tuned"), create_model_card=False)
    encoder = load_encoder(str(tmp_path / "tuned"))
    assert isinstance(encoder, OnnxEncoder)
    queries, documents = encoder.encode(TEXTS, query=True), encoder.encode(TEXTS)
    assert cosines(queries, model.encode_query(TEXTS, normalize_embeddings=True)).min() > 0.97
    assert cosines(documents, model.encode_document(TEXTS, normalize_embeddings=True)).min() > 0.97
    assert cosines(queries, documents).min() < 0.95


def test_an_export_from_the_weights_has_the_vectors_and_the_signature_of_a_traced_one(folder, small, tmp_path):
    (traced := tmp_path / "traced").mkdir()
    encoder = OnnxEncoder(traced, onnx_export._by_tracing(str(folder), traced, print))
    assert encoder.signature == small[0].signature
    assert cosines(encoder.encode(TEXTS), small[0].encode(TEXTS)).min() > 0.9999


def test_a_published_onnx_graph_is_served_without_torch_under_its_own_signature(small, tmp_path, assets, monkeypatch):
    hide_torch(monkeypatch, tmp_path)
    encoder = load_encoder("Xenova/all-MiniLM-L6-v2")
    assert re.fullmatch(r"int8v1-onnx-\w{16}", encoder.signature)
    assert cosines(encoder.encode(TEXTS[:4]), small[0].encode(TEXTS[:4])).min() > 0.98


def test_a_model_whose_int8_vectors_disagree_is_kept_at_full_precision(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "MIN_COSINE", 0.9999)
    (exact := tmp_path / "exact").mkdir()
    encoder, reference = OnnxEncoder(exact, onnx_export.export(str(folder), exact, print)), TorchEncoder(folder)
    assert encoder.signature == reference.signature
    assert cosines(encoder.encode(TEXTS), reference.encode(TEXTS)).min() > 0.9999


def test_what_needs_torch_names_the_extra_and_an_export_made_earlier_needs_none(folder, exports, monkeypatch):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "mpnet"}))
    signature = load_encoder(str(folder)).signature
    monkeypatch.setattr(torch_encoder, "find_spec", lambda name: None)
    assert (load_encoder(str(folder)).signature, len(exports)) == (signature, 1)
    (empty := folder.with_name("empty")).mkdir()
    with pytest.raises(ModelError, match=r"`torch` extra.*holds no ONNX graph.*'\.\[torch\]'"):
        onnx_export.export(str(folder), empty, print)
    with pytest.raises(ModelError, match=r"`torch` extra.*`runtime`"):
        load_encoder(DEFAULT_MODEL, runtime="torch")


def test_a_model_that_cannot_be_exported_runs_on_torch_and_is_not_tried_again(folder, small, monkeypatch, caplog):
    monkeypatch.setattr(loader, "_run_export", lambda *_: {"fallback": "an unknown operator"})
    encoder = load_encoder(str(folder))
    assert "an unknown operator" in caplog.text
    assert cosines(encoder.encode(TEXTS), small[0].encode(TEXTS)).min() > 0.95
    monkeypatch.setattr(loader, "_run_export", never)
    assert isinstance(load_encoder(str(folder)), TorchEncoder)


def test_an_unwritable_cache_falls_back_to_torch(folder, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder / "config.json"))
    assert isinstance(load_encoder(str(folder)), TorchEncoder)


def overwrite_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(b"damage")


@pytest.mark.parametrize("name", ["manifest.json", "tokenizer.json", WEIGHTS_FILE])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 10), overwrite_the_middle])
def test_a_damaged_export_is_made_again(small, exports, name, damage):
    load_encoder(SMALL_MODEL)
    damage(ExportCacheEntry(SMALL_MODEL).folder / name)
    assert np.array_equal(load_encoder(SMALL_MODEL).encode(TEXTS[:1]), small[0].encode(TEXTS[:1]))
    assert len(exports) == 2


def test_a_changed_folder_is_exported_again_and_gets_another_signature(folder, small, exports):
    assert model_files.fingerprint(folder) in small[0].signature
    load_encoder(str(folder))
    load_encoder(str(folder))
    assert len(exports) == 1
    overwrite_the_middle(folder / "model.safetensors")
    load_encoder(str(folder))
    assert len(exports) == 2
    assert model_files.fingerprint(folder) not in small[0].signature


def test_racing_starts_export_once(exports):
    with ThreadPoolExecutor(3) as pool:
        assert len({encoder.signature for encoder in pool.map(load_encoder, [SMALL_MODEL] * 3)}) == 1
    assert len(exports) == 1


def test_the_export_process_ends_when_its_parent_does(folder, tmp_path):
    (draft := tmp_path / "draft").mkdir()
    command = [sys.executable, "-m", "treering.embeddings.encoder.onnx_export", folder, draft]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert "progress" in json.loads(child.stdout.readline())
        child.stdin.close()  # as the kernel does for a killed parent
        assert (child.stdout.read(), child.wait()) == (b"", 1)


def test_bad_settings_are_explained(tmp_path, assets):
    with pytest.raises(ModelError, match="no model folder"):
        load_encoder(str(tmp_path / "missing"))
    with pytest.raises(ModelError, match="cannot load the model"):
        load_encoder(str(tmp_path), runtime="torch")
    with pytest.raises(ModelError, match="no runtime called 'gpu'"):
        load_encoder(DEFAULT_MODEL, runtime="gpu")


def test_a_model_that_tells_nothing_apart_is_refused():
    with pytest.raises(ModelError, match="cannot tell"):
        calibrate(lambda texts: np.full((len(texts), 4), 0.5, np.float32))


def test_the_export_lies_in_the_hugging_face_assets_cache(monkeypatch):
    for name in ("HF_ASSETS_CACHE", "HF_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert cache_root() == Path.home() / ".cache/huggingface/assets/treering"
    for name, expected in [
        ("XDG_CACHE_HOME", "/x/huggingface/assets"),
        ("HF_HOME", "/x/assets"),
        ("HF_ASSETS_CACHE", "/x"),
    ]:
        monkeypatch.setenv(name, "/x")
        assert cache_root() == Path(expected, "treering")
