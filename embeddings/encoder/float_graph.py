"""Makes a model's float32 ONNX graph, from one text's token ids to its unit vector, without torch.

It is built from the weights of a model with BERT's layers, or else around the graph that the publisher ships.
"""

from __future__ import annotations

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open

from treering.embeddings.encoder.model_layout import OFFSET_POSITIONS, ExportFailed, Layout

# Architectures whose layers are exactly BERT's.
BERT_FAMILY = {"bert", "roberta", "xlm-roberta", "camembert"}
OPSET = 17
SAFETENSORS_FILE = "model.safetensors"
_IR_VERSION = 8
_TOKEN_TABLE = "embeddings.word_embeddings.weight"


class Builder:
    """Appends operators to a graph, and names their results."""

    def __init__(self, graph: onnx.GraphProto, prefix: str) -> None:
        self._graph, self._prefix = graph, prefix

    def op(self, kind: str, *inputs: str | NDArray[Any], output: str = "", **attributes: Any) -> str:
        """Adds an operator and returns its result's name. An array among the inputs becomes a constant."""
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = f"{self._prefix}/{kind}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, names, [output or name], name, **attributes))
        return output or name

    def file_constant(self, array: NDArray[np.float32], file: Path) -> str:
        """Adds a constant by way of a file beside the graph, which spares a large one several copies in memory."""
        array.tofile(file)
        tensor = self._graph.initializer.add(name=file.name, data_type=TensorProto.FLOAT, dims=array.shape)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=file.name)
        return file.name

    def _constant(self, array: NDArray[Any]) -> str:
        name = f"{self._prefix}/constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def has_bert_layers(config: dict[str, Any]) -> bool:
    """Tells whether `from_weights` can build the model that has this `config.json`."""
    usual = {"position_embedding_type": "absolute", "hidden_act": "gelu", "is_decoder": False, "auto_map": None}
    return config.get("model_type") in BERT_FAMILY and all(config.get(name, v) == v for name, v in usual.items())


def from_weights(source: Path, layout: Layout, folder: Path) -> onnx.ModelProto:
    """Builds the graph of a model with BERT's layers from its safetensors file. It must be saved in `folder`."""
    if not (source / SAFETENSORS_FILE).exists():
        raise ExportFailed(f"it has no {SAFETENSORS_FILE}")
    model = helper.make_model(
        helper.make_graph([], "encoder", [], []),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)],
        ir_version=_IR_VERSION,
    )
    with safe_open(source / SAFETENSORS_FILE, "numpy") as weights:  # type: ignore[no-untyped-call,unused-ignore]
        bert = _Bert(model.graph, weights, layout.config)
        hidden, depth = bert.embeddings(folder), layout.config["num_hidden_layers"]
        for number in range(depth):
            hidden = bert.layer(number, hidden, first_token_only=layout.pooling == "cls" and number == depth - 1)
    _finish(model.graph, hidden, layout.pooling)
    return model


def from_published(files: list[Path], layout: Layout, scratch: Path) -> onnx.ModelProto:
    """Adapts a publisher's graph, which is the last of `files` and gives a vector for each token."""
    with TemporaryDirectory(dir=scratch) as copies:  # onnx refuses weights behind links, as the hub's cache has them
        for file in files[:-1]:
            shutil.copyfile(file, Path(copies, file.name))
        model = onnx.load(files[-1], load_external_data=False)
        onnx.load_external_data_for_model(model, copies)
    graph, inputs = model.graph, onnx.GraphProto()
    add, constants = Builder(inputs, "inputs"), {tensor.name for tensor in model.graph.initializer}
    ones = _ones(add)
    values = {
        "input_ids": "ids",
        "attention_mask": ones,
        "token_type_ids": add.op("Sub", ones, ones),
        "position_ids": _positions(add, layout.config),
    }
    for wanted in (wanted for wanted in graph.input if wanted.name not in constants):
        if wanted.name not in values:
            raise ExportFailed(f"its ONNX graph takes `{wanted.name}`")
        add.op("Cast", values[wanted.name], output=wanted.name, to=wanted.type.tensor_type.elem_type)
    per_token = [output.name for output in graph.output if output.name in ("last_hidden_state", "token_embeddings")]
    if not per_token:
        raise ExportFailed("its ONNX graph gives no vectors of tokens")
    for place, node in enumerate(inputs.node):
        graph.node.insert(place, node)
    graph.initializer.extend(inputs.initializer)
    del graph.input[:], graph.output[:]
    _finish(graph, per_token[0], layout.pooling)
    return model


class _Bert:
    """Adds the parts of BERT to a graph, reading each weight as it is needed."""

    def __init__(self, graph: onnx.GraphProto, weights: Any, config: dict[str, Any]) -> None:
        self._add, self._weights, self._config = Builder(graph, "bert"), weights, config
        # A checkpoint that was saved with a task's head has the architecture's name before each weight's.
        self._prefix = next(name.removesuffix(_TOKEN_TABLE) for name in weights.keys() if name.endswith(_TOKEN_TABLE))  # noqa: SIM118

    def embeddings(self, folder: Path) -> str:
        op = self._add.op
        tokens = op("Gather", self._add.file_constant(self._weight(_TOKEN_TABLE), folder / "tokens.weights"), "ids")
        typed = op("Add", tokens, self._weight("embeddings.token_type_embeddings.weight")[0])
        places = op(
            "Gather", self._weight("embeddings.position_embeddings.weight"), _positions(self._add, self._config)
        )
        return self._normalized("embeddings", op("Add", typed, places))

    def layer(self, number: int, hidden: str, *, first_token_only: bool) -> str:
        op, name = self._add.op, f"encoder.layer.{number}"
        kept = op("Gather", hidden, np.array([0], np.int64), axis=1) if first_token_only else hidden
        mixed = op(
            "MultiHeadAttention",
            self._linear(f"{name}.attention.self.query", kept),
            self._linear(f"{name}.attention.self.key", hidden),
            self._linear(f"{name}.attention.self.value", hidden),
            domain="com.microsoft",
            num_heads=self._config["num_attention_heads"],
        )
        attended = self._output(f"{name}.attention.output", mixed, kept)
        expanded = op("Gelu", self._linear(f"{name}.intermediate.dense", attended), domain="com.microsoft")
        return self._output(f"{name}.output", expanded, attended)

    def _output(self, name: str, given: str, residual: str) -> str:
        return self._normalized(name, self._add.op("Add", self._linear(f"{name}.dense", given), residual))

    def _linear(self, name: str, given: str) -> str:
        product = self._add.op("MatMul", given, self._weight(f"{name}.weight").T)
        return self._add.op("Add", self._weight(f"{name}.bias"), product)

    def _normalized(self, name: str, given: str) -> str:
        scale, bias = self._weight(f"{name}.LayerNorm.weight"), self._weight(f"{name}.LayerNorm.bias")
        return self._add.op("LayerNormalization", given, scale, bias, epsilon=self._config.get("layer_norm_eps", 1e-12))

    def _weight(self, name: str) -> NDArray[np.float32]:
        return np.asarray(self._weights.get_tensor(self._prefix + name), np.float32)


def _ones(add: Builder) -> str:
    return add.op("ConstantOfShape", add.op("Shape", "ids"), value=numpy_helper.from_array(np.ones(1, np.int64)))


def _positions(add: Builder, config: dict[str, Any]) -> str:
    along_text = np.array(1, np.int64)
    if config.get("model_type") not in OFFSET_POSITIONS:
        return add.op("CumSum", _ones(add), along_text, exclusive=1)
    padding = np.array(config.get("pad_token_id", 1), np.int64)
    counted = add.op("Cast", add.op("Not", add.op("Equal", "ids", padding)), to=TensorProto.INT64)
    return add.op("Add", add.op("Mul", add.op("CumSum", counted, along_text), counted), padding)


def _finish(graph: onnx.GraphProto, hidden: str, pooling: str) -> None:
    """Adds the pooling, in operators that are the same in every opset, and names the graph's input and output."""
    op = Builder(graph, "pooling").op
    if pooling == "mean":
        pooled = op("Flatten", op("GlobalAveragePool", op("Transpose", hidden, perm=[0, 2, 1])))
    else:
        pooled = op("Gather", hidden, np.array(0 if pooling == "cls" else -1, np.int64), axis=1)
    op("LpNormalization", pooled, output="vector")
    graph.input.append(helper.make_tensor_value_info("ids", TensorProto.INT64, [1, "tokens"]))
    graph.output.append(helper.make_tensor_value_info("vector", TensorProto.FLOAT, [1, None]))
