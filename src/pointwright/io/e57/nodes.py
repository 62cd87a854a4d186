"""Conversion between libE57's nodes and Python's values."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from pye57 import libe57

Node = Any

CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
COLOUR = ("colorRed", "colorGreen", "colorBlue")
OWN_PREFIX = "pointwright"


def make_buffers(file: Node, arrays: Mapping[str, np.ndarray]) -> Node:
    """Return buffers through which libE57 reads or writes the arrays, which must outlive them."""
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
    return buffers


def choose_buffer_type(dtype: np.dtype) -> np.dtype:
    """Return a type that the binding accepts: no byte order, and wide integers as `long long`."""
    return np.dtype("q" if dtype.kind in "iu" and dtype.itemsize > 2 else dtype.char)


def to_python(node: Node, skipped: Container[str] = ()) -> Any:
    """Return a node as numbers, text, bytes, lists and dictionaries.

    The children named in `skipped`, tables of points and other programs' extensions are left out.
    """
    if isinstance(node, libe57.StructureNode):
        return {
            child.elementName(): to_python(child)
            for child in node
            if child.elementName() not in skipped
            and ":" not in child.elementName()
            and not isinstance(child, libe57.CompressedVectorNode)
        }
    if isinstance(node, libe57.VectorNode):
        return [to_python(child) for child in node]
    if isinstance(node, libe57.BlobNode):
        content = bytearray(node.byteCount())
        node.read(content, 0, len(content))
        return content
    if isinstance(node, libe57.ScaledIntegerNode):
        return float(node.scaledValue())
    try:
        return node.value()
    except UnicodeDecodeError as error:  # The standard asks for UTF-8.
        return error.object.decode(errors="replace")


def set_children(file: Node, node: Node, entries: Mapping[str, Any]) -> None:
    """Set the children of a structure from nodes, or from values as `to_python` returns them."""
    for name, value in entries.items():
        child = _make_node(file, value)
        node.set(name, child)
        _fill_child(file, child, value)


def append_child(file: Node, vector: Node, value: Any) -> Node:
    """Add a value to a vector in the file, and return its node."""
    child = _make_node(file, value)
    vector.append(child)
    _fill_child(file, child, value)
    return child


def _make_node(file: Node, value: Any) -> Node:
    if isinstance(value, dict):
        return libe57.StructureNode(file)
    if isinstance(value, list):
        return libe57.VectorNode(file, True)
    if isinstance(value, bytearray):
        return libe57.BlobNode(file, len(value))
    plain = {str: libe57.StringNode, int: libe57.IntegerNode, float: libe57.FloatNode}
    return plain[type(value)](file, value) if type(value) in plain else value


def _fill_child(file: Node, node: Node, value: Any) -> None:
    """Give a node its content. A blob takes it only once it is attached to the file's tree."""
    if isinstance(value, dict):
        set_children(file, node, value)
    elif isinstance(value, list):
        for item in value:
            append_child(file, node, item)
    elif isinstance(value, bytearray):
        node.write(value, 0, len(value))
