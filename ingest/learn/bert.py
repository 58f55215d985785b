"""BERT's forward pass (Devlin et al. 2019) as an int8 ONNX graph, for weights published as safetensors."""

from pathlib import Path

import msgspec
import numpy as np
from onnx import ModelProto, TensorProto, helper
from safetensors import safe_open

from expander.model.arrays import Array
from ingest.learn.network import GraphBuilder, start_session

_OPSET, _IR_VERSION = 17, 8
# Weights get 7 bits, since the AVX2 instruction that multiplies uint8 by int8 saturates with 8.
_MAX_WEIGHT = 63


class Bert:
    def __init__(self, weights_path: Path, config_path: Path) -> None:
        self._config = msgspec.json.decode(config_path.read_bytes())
        if (self._config.get("model_type"), self._config.get("hidden_act", "gelu")) != ("bert", "gelu"):
            raise ValueError("safetensors weights are supported only for BERT with GELU: export it to ONNX")
        with safe_open(weights_path, "numpy") as file:
            names = file.keys()
            self._weights = {name.removeprefix("bert."): file.get_tensor(name) for name in names}
        self._embeddings = [
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        ]
        self._graph = GraphBuilder(_OPSET)
        self._session = start_session(self._build_model())
        del self._weights, self._graph

    def __call__(self, ids: Array) -> Array:
        words, positions, token_types = self._embeddings
        embeddings = (words[ids] + positions[: ids.shape[1]] + token_types[0]).astype(np.float32, copy=False)
        states: Array = self._session.run(None, {"embeddings": embeddings})[0]
        return states

    def _build_model(self) -> ModelProto:
        states = self._add_layer_norm("embeddings", "embeddings")
        for index in range(self._config["num_hidden_layers"]):
            states = self._add_layer(states, f"encoder.layer.{index}")
        source, result = (
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["texts", "tokens", "width"])
            for name in ("embeddings", states)
        )
        graph = helper.make_graph(self._graph.nodes, "bert", [source], [result], self._graph.initializers)
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _add_layer(self, states: str, layer: str) -> str:
        add_node = self._graph.add_node
        parts = (f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
        attended = add_node(
            "com.microsoft.MultiHeadAttention",
            *self._add_linear(states, *parts),
            num_heads=self._config["num_attention_heads"],
        )
        states = self._add_residual(states, attended, f"{layer}.attention.output")
        hidden = add_node("com.microsoft.Gelu", *self._add_linear(states, f"{layer}.intermediate.dense"))
        return self._add_residual(states, hidden, f"{layer}.output")

    def _add_residual(self, states: str, hidden: str, name: str) -> str:
        total = self._graph.add_node("Add", states, *self._add_linear(hidden, f"{name}.dense"))
        return self._add_layer_norm(total, name)

    def _add_linear(self, states: str, *names: str) -> list[str]:
        """Apply each of the named linear layers to `states`."""
        add_node = self._graph.add_node
        values, scale, zero_point = self._graph.quantize_per_token(states)
        outputs = []
        for name in names:
            weight, bias = self._get_parameters(name)
            weight_scale = np.abs(weight).max(axis=1) / _MAX_WEIGHT + np.finfo(np.float32).tiny
            quantized = np.rint(weight.T / weight_scale).astype(np.int8)
            product = add_node(
                "com.microsoft.MatMulIntegerToFloat", values, quantized, scale, weight_scale, zero_point
            )
            outputs.append(add_node("Add", product, bias))
        return outputs

    def _add_layer_norm(self, states: str, name: str) -> str:
        parameters = self._get_parameters(f"{name}.LayerNorm")
        epsilon = self._config["layer_norm_eps"]
        return self._graph.add_node("LayerNormalization", states, *parameters, epsilon=epsilon)

    def _get_parameters(self, name: str) -> list[Array]:
        return [self._weights[f"{name}.{part}"].astype(np.float32) for part in ("weight", "bias")]
