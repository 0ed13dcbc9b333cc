"""The little of protobuf's wire format that running an ONNX file needs. Importing `onnx` would slow the first answer.

A message is a run of numbered fields, so appending one adds to the message.
"""

from collections.abc import Iterator

# The numbers of fields in onnx.proto.
GRAPH, METADATA = 7, 14  # of a model
OUTPUT = 12  # of a graph
NODE_OUTPUT = 2  # of a node
NAME = 1  # of an output
KEY, VALUE = 1, 2  # of an entry of metadata

_NUMBER, _BYTES = 0, 2  # the only types of field that a model has


def field(number: int, content: bytes) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(len(content)) + content


def fields_numbered(number: int, message: bytes) -> Iterator[memoryview]:
    """The content of each, uncopied."""
    place = 0
    while place < len(message):
        tag, place = _read_varint(message, place)
        length, place = _read_varint(message, place)
        if tag & 7 != _NUMBER:
            if tag >> 3 == number:
                yield memoryview(message)[place : place + length]
            place += length


def _varint(value: int) -> bytes:
    """Seven bits a byte, the lowest first. The eighth says that more follow."""
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _read_varint(message: bytes, place: int) -> tuple[int, int]:
    """Its value, and the place after it."""
    value = 0
    for count, byte in enumerate(message[place : place + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, place + count + 1
    return value, len(message)
