"""ONNX messages, from the onnx package's schema alone. The rest of that package takes half a second to import."""

from collections.abc import Sequence
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np


def _schema() -> Any:
    package = find_spec("onnx")
    assert package and package.origin
    spec = spec_from_file_location("onnx.onnx_ml_pb2", Path(package.origin).with_name("onnx_ml_pb2.py"))
    assert spec and spec.loader
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


_onnx = _schema()
FLOAT, INT64 = _onnx.TensorProto.FLOAT, _onnx.TensorProto.INT64
RUNTIME_OPS = "com.microsoft"
_TYPES = {"float32": FLOAT, "int64": INT64, "int8": _onnx.TensorProto.INT8, "uint8": _onnx.TensorProto.UINT8}
_ATTRIBUTES = {int: ("i", "INT"), float: ("f", "FLOAT"), list: ("ints", "INTS")}


def node(kind: str, inputs: list[str], output: str, domain: str = "", **attributes: Any) -> Any:
    message = _onnx.NodeProto(op_type=kind, input=inputs, output=[output], domain=domain)
    for name, value in attributes.items():
        field, tag = _ATTRIBUTES[type(value)]
        message.attribute.add(name=name, type=tag, **{field: value})
    return message


def tensor(name: str, array: np.ndarray, external: bool) -> Any:
    """An `external` tensor's data is handed to the runtime separately."""
    message = _onnx.TensorProto(name=name, dims=array.shape, data_type=_TYPES[array.dtype.name])
    if external:
        message.data_location = _onnx.TensorProto.EXTERNAL
        message.external_data.add(key="location", value="memory")
    else:
        message.raw_data = array.tobytes()
    return message


def value_info(name: str, kind: int, shape: Sequence[int | str]) -> Any:
    sizes = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
    return _onnx.ValueInfoProto(name=name, type={"tensor_type": {"elem_type": kind, "shape": {"dim": sizes}}})


def model(nodes: list[Any], inputs: list[Any], output: Any, constants: list[Any]) -> bytes:
    graph = _onnx.GraphProto(name="encoder", node=nodes, input=inputs, output=[output], initializer=constants)
    sets = [{"domain": domain, "version": 1 if domain else 20} for domain in sorted({n.domain for n in nodes})]
    return _onnx.ModelProto(ir_version=9, opset_import=sets, graph=graph).SerializeToString()
