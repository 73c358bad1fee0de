"""Checks that an ONNX graph only computes, before ONNX Runtime sees it.

ONNX lets a tensor name a file to be read, and lets operators loop or load compiled code. The runtime has no
switch against these, so the few protobuf fields that could hold them are read here.
"""

from collections.abc import Iterator

# Field numbers, from onnx.proto.
_MODEL_GRAPH, _MODEL_REFUSED = 7, {20: "training steps", 25: "functions"}
_GRAPH_NODE, _GRAPH_TENSOR, _GRAPH_REFUSED = 1, 5, {15: "sparse tensors"}
_NODE_OPERATOR, _NODE_ATTRIBUTE, _NODE_DOMAIN = 4, 5, 7
_ATTRIBUTE_TENSORS = (5, 10)
_ATTRIBUTE_REFUSED = {
    6: "loops or branches",
    11: "loops or branches",
    22: "sparse tensors",
    23: "sparse tensors",
}
_TENSOR_REFUSED = {13: "weights in another file"}
_VARINT, _LENGTH_DELIMITED, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}

_STANDARD_DOMAINS = (b"", b"ai.onnx")
# What ONNX Runtime's optimiser for transformers puts in place of standard operators.
_FUSED = {
    "Attention", "BiasGelu", "EmbedLayerNormalization", "FastGelu", "FusedMatMul", "Gelu", "MatMulNBits",
    "MultiHeadAttention", "SkipLayerNormalization",
}  # fmt: skip
_RANDOM = ("Random", "Bernoulli", "Multinomial")


def checked_operators(model: memoryview) -> set[str]:
    """The names of the graph's operators. Raises ValueError if it could do more than compute."""
    operators = set()
    try:
        graphs = [value for field, value in _fields(model, _MODEL_REFUSED) if field == _MODEL_GRAPH]
        for field, value in (pair for graph in graphs for pair in _fields(graph, _GRAPH_REFUSED)):
            if field == _GRAPH_NODE:
                operators.add(_check_node(value))
            elif field == _GRAPH_TENSOR:
                _check_tensor(value)
    except IndexError:
        raise ValueError("the graph is cut short") from None
    return operators


def _check_node(node: memoryview) -> str:
    operator, domain = "", b""
    for field, value in _fields(node, {}):
        if field == _NODE_OPERATOR:
            operator = bytes(value).decode()
        elif field == _NODE_DOMAIN:
            domain = bytes(value)
        elif field == _NODE_ATTRIBUTE:
            for kind, content in _fields(value, _ATTRIBUTE_REFUSED):
                if kind in _ATTRIBUTE_TENSORS:
                    _check_tensor(content)
    known = domain in _STANDARD_DOMAINS or (domain == b"com.microsoft" and operator in _FUSED)
    if not known or operator.startswith(_RANDOM):
        raise ValueError(f"the graph has the operator {operator[:40]!r}, which an encoder may not use")
    return operator


def _check_tensor(tensor: memoryview) -> None:
    list(_fields(tensor, _TENSOR_REFUSED))


def _fields(message: memoryview, refused: dict[int, str]) -> Iterator[tuple[int, memoryview]]:
    """The number and content of each field that holds text or another message."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        field, wire_type = tag >> 3, tag & 7
        if field in refused:
            raise ValueError(f"the graph has {refused[field]}, which an encoder may not have")
        # protobuf would cut a longer tag to 32 bits, and so read another field than this does.
        if tag >> 32 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_SIZES):
            raise ValueError("the graph is not in ONNX's format")
        if wire_type == _VARINT:
            at = _varint(message, at)[1]
        elif wire_type == _LENGTH_DELIMITED:
            size, at = _varint(message, at)
            if at + size > len(message):
                raise IndexError
            yield field, message[at : at + size]
            at += size
        else:
            at += _FIXED_SIZES[wire_type]


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for place in range(10):
        value |= (message[at + place] & 127) << (7 * place)
        if message[at + place] < 128:
            return value, at + place + 1
    raise ValueError("the graph is not in ONNX's format")
