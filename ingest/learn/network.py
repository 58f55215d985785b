"""Run an encoder's network with ONNX Runtime, so that a text's vector does not depend on its batch."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from expander.model.arrays import Array

# Maps token ids of shape (texts, tokens) to vectors of shape (texts, tokens, width).
type Network = Callable[[Array], Array]
MAX_INT8 = 127


class GraphBuilder:
    """Collects ONNX nodes. A NumPy input becomes an initializer."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add_node(
        self, operator: str, *inputs: str | Array | np.generic, output: str = "", **attributes: Any
    ) -> str:
        """Return the name of the output. `operator` may start with a domain, as in `com.microsoft.Gelu`."""
        output = output or f"expander.{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._add_initializer(value) for value in inputs]
        domain, _, operator = operator.rpartition(".")
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def _add_initializer(self, value: Array | np.generic) -> str:
        name = f"expander.constant.{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def quantize_per_token(self, states: str) -> tuple[str, str, str]:
        """Return (uint8 values, scale, zero point) as DynamicQuantizeLinear does, with a scale per token.

        That operator takes one scale from the whole batch, which makes each text's result depend on the
        other texts.
        """
        largest, smallest = (self._reduce_last_axis(name, states) for name in ("ReduceMax", "ReduceMin"))
        magnitude = self.add_node("Max", largest, self.add_node("Neg", smallest))
        scale = self.add_node("Div", self.add_node("Add", magnitude, np.float32(1e-12)), np.float32(MAX_INT8))
        zero_point = self._add_initializer(np.uint8(MAX_INT8 + 1))
        scaled = self.add_node("Mul", states, self.add_node("Reciprocal", scale))
        return self.add_node("QuantizeLinear", scaled, np.float32(1), zero_point), scale, zero_point

    def _reduce_last_axis(self, operator: str, states: str) -> str:
        if self.opset < 18:  # `axes` changed from an attribute to an input
            return self.add_node(operator, states, axes=[-1])
        return self.add_node(operator, states, np.array([-1]))


def start_session(model: onnx.ModelProto) -> Any:
    """Return a single-threaded session. Callers run batches on several threads."""
    # Read at import. Otherwise ONNX Runtime stores a device id and usage events in the user's cache.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # On x86-64 the fused SkipLayerNormalization takes several times as long as its two parts.
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],
    )


def load_onnx_network(path: Path) -> Network:
    model = onnx.load(path)
    _replace_batch_quantization(model)
    session = start_session(model)
    input_names = [graph_input.name for graph_input in session.get_inputs()]

    def run_network(ids: Array) -> Array:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: Array = session.run(None, {name: inputs[name] for name in input_names})[0]
        return states

    return run_network


def _replace_batch_quantization(model: onnx.ModelProto) -> None:
    """Quantize per token in the nodes that ONNX Runtime's `quantize_dynamic` writes for a linear layer.

    They compute `Cast(MatMulInteger(values, weights)) * (scale * weight_scale)`, where `values` and `scale`
    come from DynamicQuantizeLinear.
    """
    builder = GraphBuilder(next(opset.version for opset in model.opset_import if not opset.domain))
    producers = {node.output[0]: node for node in model.graph.node}
    replaced = {}
    for node in model.graph.node:
        if node.op_type == "DynamicQuantizeLinear":
            replaced[node.output[0]] = builder.quantize_per_token(node.input[0])
        elif (product := _find_integer_product(node, producers)) is not None:
            values, scale, zero_point = replaced[product.input[0]]
            _, weights, _, weight_zero_point = product.input
            inputs = values, weights, scale, producers[node.input[1]].input[1], zero_point, weight_zero_point
            builder.add_node("com.microsoft.MatMulIntegerToFloat", *inputs, output=node.output[0])
        else:
            builder.nodes.append(node)
    required = {output.name for output in model.graph.output}
    nodes = []
    for node in reversed(builder.nodes):
        if required.intersection(node.output):
            required.update(node.input)
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(reversed(nodes))
    model.graph.initializer.extend(builder.initializers)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def _find_integer_product(
    node: onnx.NodeProto, producers: Mapping[str, onnx.NodeProto]
) -> onnx.NodeProto | None:
    """Return the MatMulInteger node whose result `node` scales, if it does."""
    for operator, source_operator in (("Mul", "Cast"), ("Cast", "MatMulInteger")):
        source = producers.get(node.input[0]) if node.op_type == operator else None
        if source is None or source.op_type != source_operator:
            return None
        node = source
    return node
