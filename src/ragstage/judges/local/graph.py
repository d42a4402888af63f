"""The two models as ONNX graphs, built from their published weights in about a second.

Each graph reads one unpadded pair, so no score can depend on another pair. It starts after the embedding
look-up, and its last layer works on the first token alone, which is all that the classifier reads.
"""

from collections.abc import Callable
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

from ragstage.judges.local.runtime import CONSTANTS, WINDOW, BuiltModel, Floats

Weights = Callable[[str], Floats]
Linear = tuple[Floats, Floats]

_HEADS = 12
# An x86 without VNNI adds two products of bytes in 16 bits, which hold 2 * 255 * 64 and no more.
_LARGEST_WEIGHT = 64
_PAGE = 4096
_RUNTIME = "com.microsoft"


class _Graph:
    def __init__(self, weights: Weights, width: int, epsilon: float, quantized: bool) -> None:
        self.weights, self.width, self.epsilon, self.quantized = weights, width, epsilon, quantized
        self.gains: dict[str, Floats] = {}
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.large = BytesIO()

    def op(self, kind: str, *inputs: str | list[int] | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"value{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: list[int] | NDArray[Any]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value
        tensor = numpy_helper.from_array(array, f"constant{len(self.constants)}")
        if array.nbytes > _PAGE:
            start = self.large.seek(-self.large.tell() % _PAGE, 1)
            set_external_data(tensor, CONSTANTS, start, self.large.write(tensor.raw_data))
            tensor.ClearField("raw_data")
        self.constants.append(tensor)
        return tensor.name

    def product(self, levels: str, zero: int, integers: NDArray[np.int8], scales: Floats) -> str:
        one, zero_level = np.array(1, np.float32), np.array(zero, np.uint8)
        return self.op("MatMulIntegerToFloat", levels, integers, one, scales, zero_level, domain=_RUNTIME)

    def serialized(self, *outputs: str) -> BuiltModel:
        graph = helper.make_graph(
            self.nodes,
            "encoder",
            [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, ["length", self.width])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIME, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        return BuiltModel(model.SerializeToString(), self.large.getvalue())

    def pair(self, name: str) -> Linear:
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def norm(self, x: str, name: str) -> str:
        gain, bias = self.pair(name)
        normed = self.op("LayerNormalization", x, gain, bias, epsilon=self.epsilon)
        self.gains[normed] = np.abs(gain)
        return normed

    def exact(self, x: str, linear: Linear) -> str:
        return self.op("Gemm", x, *linear, transB=1)

    def rounded(self, x: str, linear: Linear, emphasis: Floats | None = None, zero: int = 128) -> str:
        """In 8 bits with a scale for each token, since a few tokens are far larger than the rest.

        `emphasis` scales each channel before it is rounded, and so gives it more or fewer of the bits.
        `zero` is the level, of 256, that stands for 0. A low one suits input that is barely negative.
        """
        if not self.quantized:
            return self.exact(x, linear)
        weight, bias = linear
        if emphasis is not None:
            x, weight = self.op("Mul", x, emphasis), weight / emphasis
        scales = np.abs(weight).max(axis=1) / _LARGEST_WEIGHT
        integers = np.rint(weight / scales[:, None]).astype(np.int8).T
        step = self.op(
            "Max",
            self.op("Div", self.op("ReduceMax", x, [-1]), np.array(255 - zero, np.float32)),
            self.op("Div", self.op("ReduceMin", x, [-1]), np.array(-zero, np.float32)),
        )
        zeros = self.op("Expand", np.array(zero, np.uint8), self.op("Shape", x, end=1))
        levels = self.op("QuantizeLinear", x, self.op("Reshape", step, [-1]), zeros, axis=0)
        return self.op("Add", self.op("Mul", self.product(levels, zero, integers, scales), step), bias)

    def layer(
        self,
        x: str,
        name: str,
        projections: list[Linear],
        is_last: bool,
        position_scores: Callable[[str, str], str] | None = None,
    ) -> str:
        weights, biases = zip(*projections, strict=True)
        # The norm's gain makes a few channels huge. Damping them leaves more bits for the others.
        damping = 1 / np.maximum(self.gains[x] / np.median(self.gains[x]), 1)
        joined = self.rounded(x, (np.concatenate(weights), np.concatenate(biases)), damping)
        joined = self.op("Reshape", joined, [-1, 3, _HEADS, self.width // _HEADS])
        joined = self.op("Transpose", joined, perm=[1, 2, 0, 3])
        query, key, value = (self.op("Gather", joined, np.array(index, np.int64)) for index in range(3))
        scores = self.op("FusedMatMul", query, key, transB=1, domain=_RUNTIME)
        if position_scores:
            scores = self.op("Add", scores, position_scores(query, key))
        attended = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), value), perm=[1, 0, 2])
        attended = self.op("Reshape", attended, [-1, self.width])
        if is_last:
            attended, x = (self.op("Slice", tokens, [0], [1], [0]) for tokens in (attended, x))
        attended = self.rounded(attended, self.pair(f"{name}.attention.output.dense"))
        x = self.norm(self.op("Add", attended, x), f"{name}.attention.output.LayerNorm")
        # A channel with long weights counts for more. The powers are those that came nearest to 32 bits.
        widen, narrow = self.pair(f"{name}.intermediate.dense"), self.pair(f"{name}.output.dense")
        inner = self.rounded(x, widen, np.linalg.norm(widen[0], axis=0) ** 0.5)
        inner = self.op("Gelu", inner, domain=_RUNTIME)
        outer = self.rounded(inner, narrow, np.linalg.norm(narrow[0], axis=0), zero=64)
        return self.norm(self.op("Add", outer, x), f"{name}.output.LayerNorm")


def _scaled(linear: Linear, variance: int) -> Linear:
    factor = np.float32(variance**-0.5)
    return linear[0] * factor, linear[1] * factor


def ranker_graph(weights: Weights, quantized: bool) -> BuiltModel:
    """BERT with 6 layers. Its output is the relevance logit."""
    graph = _Graph(weights, 384, 1e-12, quantized)
    x = graph.norm("tokens", "bert.embeddings.LayerNorm")
    for index in range(6):
        name = f"bert.encoder.layer.{index}"
        query, key, value = (
            graph.pair(f"{name}.attention.self.{part}") for part in ("query", "key", "value")
        )
        x = graph.layer(x, name, [_scaled(query, 32), key, value], index == 5)
    pooled = graph.op("Tanh", graph.exact(x, graph.pair("bert.pooler.dense")))
    return graph.serialized(graph.exact(pooled, graph.pair("classifier")))


def entailment_graph(weights: Weights, quantized: bool) -> BuiltModel:
    """DeBERTa-v3 with 12 layers. It gives three logits, and each token's state before the last layer."""
    graph = _Graph(weights, 768, 1e-7, quantized)
    positions = _RelativePositions(graph)
    x = graph.norm("tokens", "deberta.embeddings.LayerNorm")
    for index in range(12):
        name = f"deberta.encoder.layer.{index}"
        query, key, value = (
            graph.pair(f"{name}.attention.self.{part}_proj") for part in ("query", "key", "value")
        )
        query = _scaled(query, 3 * 64)
        states = x
        x = graph.layer(x, name, [query, key, value], index == 11, positions.scorer(query, key))
    pooled = graph.op("Gelu", graph.exact(x, graph.pair("pooler.dense")), domain=_RUNTIME)
    return graph.serialized(graph.exact(pooled, graph.pair("classifier")), states)


class _RelativePositions:
    """DeBERTa's attention between content and distance, projected once and cut to each input's length."""

    def __init__(self, graph: _Graph) -> None:
        self.graph = graph
        table = graph.weights("deberta.encoder.rel_embeddings.weight")
        gain, bias = graph.pair("deberta.encoder.LayerNorm")
        centred = table - table.mean(axis=1, keepdims=True)
        self.table = centred / np.sqrt(table.var(axis=1, keepdims=True) + graph.epsilon) * gain + bias
        distance = np.arange(-WINDOW, WINDOW + 1)
        far = np.ceil(np.log(np.maximum(abs(distance), 128) / 128) / np.log(511 / 128) * 127) + 128
        bucket = np.where(abs(distance) <= 128, distance, np.sign(distance) * far)
        self.rows = np.clip(bucket.astype(int) + 256, 0, 511)
        self.length = graph.op("Shape", "tokens", end=1)
        self.reach = graph.op("Sub", [WINDOW], self.length), graph.op("Add", [WINDOW], self.length)
        self.square = graph.op("Concat", [_HEADS], self.length, [-1], axis=0)

    def scorer(self, query_weights: Linear, key_weights: Linear) -> Callable[[str, str], str]:
        def scores(query: str, key: str) -> str:
            to_position = self._by_distance(query, key_weights, self.rows[:0:-1])
            to_content = self._by_distance(key, query_weights, self.rows[:-1])
            return self.graph.op("Add", to_position, self.graph.op("Transpose", to_content, perm=[0, 2, 1]))

        return scores

    def _by_distance(self, content: str, linear: Linear, rows: NDArray[Any]) -> str:
        op = self.graph.op
        projected = (self.table @ linear[0].T + linear[1])[rows].reshape(len(rows), _HEADS, -1)
        reached = op("Slice", projected.transpose(1, 0, 2), *self.reach, [1])
        scores = op("FusedMatMul", content, reached, transB=1, domain=_RUNTIME)
        # Read with rows one shorter, each row shifts by one: column j of row i is then distance j - i.
        shifted = op("Slice", op("Reshape", scores, [_HEADS, -1]), self.length, [2**31], [1])
        return op("Slice", op("Reshape", shifted, self.square), [0], self.length, [2])
