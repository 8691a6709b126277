"""Gives a float32 ONNX graph int8 weights, and writes graphs in the form that the encoder loads."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from treering.embeddings.encoder.float_graph import Builder
from treering.embeddings.encoder.onnx_encoder import GRAPH_FILE, WEIGHTS_FILE

# A table with more rows than this is the tokens', and not that of positions or token types.
_MOST_POSITIONS = 10_000


def save_graph(model: onnx.ModelProto, folder: Path) -> None:
    """Moves a model's weights into a file of their own, so that they are memory-mapped, and writes the graph."""
    (folder / WEIGHTS_FILE).unlink(missing_ok=True)  # onnx would append to it
    onnx.save(model, folder / GRAPH_FILE, save_as_external_data=True, location=WEIGHTS_FILE)
    shutil.copymode(folder / GRAPH_FILE, folder / WEIGHTS_FILE)  # onnx makes it private


def write_int8(source: Path, folder: Path) -> None:
    """Writes into `folder` the int8 form of the graph that `save_graph` has put in `source`."""
    model = onnx.load(source / GRAPH_FILE, load_external_data=False)
    _shrink_token_table(model.graph, source)
    onnx.load_external_data_for_model(model, str(source))
    onnx.save(model, whole := folder / "whole.onnx")
    del model
    quantize_products(whole)
    save_graph(onnx.load(whole), folder)
    whole.unlink()


def quantize_products(path: Path) -> None:
    """Rewrites one ONNX file, so that its matrix products have int8 weights."""
    # ModernBERT's gated activations have outliers, which one int8 range for the whole text cannot hold.
    in_float = [node.name for node in onnx.load(path).graph.node if node.name.endswith("/mlp/Wo/MatMul")]
    # Without per_channel and reduce_range, sums overflow on CPUs that lack VNNI and the vectors are noise.
    quantize_dynamic(
        path,
        path,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=in_float,
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )


def _shrink_token_table(graph: onnx.GraphProto, source: Path) -> None:
    """Stores the token table as int8 with a scale for each row, which loses much less than one scale for all."""
    for table in list(graph.initializer):
        if table.data_type != TensorProto.FLOAT or len(table.dims) != 2 or table.dims[0] <= _MOST_POSITIONS:
            continue
        readers = [(place, node) for place, node in enumerate(graph.node) if table.name in node.input]
        if [node.op_type for _, node in readers] != ["Gather"]:
            continue
        [(place, gather)] = readers
        weight = numpy_helper.to_array(table, str(source))
        scales = np.maximum(np.maximum(weight.max(1), -weight.min(1)), np.float32(1e-12))[:, None] / np.float32(127)
        rows = np.empty(weight.shape, np.int8)
        for start in range(0, len(rows), _MOST_POSITIONS):  # in parts, to spare memory
            part = slice(start, start + _MOST_POSITIONS)
            rows[part] = np.rint(weight[part] / scales[part])
        del weight
        lookup = onnx.GraphProto()
        op, ids = Builder(lookup, f"{table.name}/int8").op, gather.input[1]
        unscaled = op("Cast", op("Gather", rows, ids), to=TensorProto.FLOAT)
        op("Mul", unscaled, op("Gather", scales, ids), output=gather.output[0])
        del graph.node[place], graph.initializer[[tensor.name for tensor in graph.initializer].index(table.name)]
        for node in reversed(lookup.node):
            graph.node.insert(place, node)
        graph.initializer.extend(lookup.initializer)
