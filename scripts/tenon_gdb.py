"""Teaches gdb to print a tenon::Tensor. Load it with gdb's `source` command; see docs/debugging.md.

It only reads memory and calls nothing in the program, so it also works on a core file.
"""

import itertools
import math
import struct
from collections.abc import Iterator

import gdb
import gdb.printing

SHOWN_VALUES = 8
TENSOR_TYPES = "^tenon::(Tensor|OptionalTensor|nn::Parameter|nn::Buffer)$"

# For each enumerator of tenon::Dtype, the dtype's name and the `struct` format of its elements.
DTYPES = {
    "Bool": ("bool", "?"),
    "Byte": ("uint8", "B"),
    "Char": ("int8", "b"),
    "Short": ("int16", "h"),
    "Int": ("int32", "i"),
    "Long": ("int64", "q"),
    "Half": ("float16", "e"),
    "BFloat16": ("bfloat16", "H"),
    "Float": ("float32", "f"),
    "Double": ("float64", "d"),
}

# A larger rank means that the variable has not been initialised yet.
LARGEST_CREDIBLE_RANK = 1024


def enumerator(value: gdb.Value) -> str:
    """The name without its scope, or the number in parentheses if it has no name."""
    names = {field.enumval: field.name for field in value.type.strip_typedefs().fields()}
    return str(names.get(int(value), f"({int(value)})")).rpartition("::")[2]


def follow(ref: gdb.Value, type_name: str) -> gdb.Value:
    return ref["object_"].reinterpret_cast(gdb.lookup_type(type_name).pointer()).dereference()


def integers(vector: gdb.Value) -> list[int]:
    count = int(vector["size_"])
    if count > LARGEST_CREDIBLE_RANK:
        raise gdb.error(f"it claims to have {count} dimensions")
    return [int(vector["data_"][i]) for i in range(count)]


def device_name(device: gdb.Value) -> str:
    index = int(device["index_"])
    return enumerator(device["type_"]).lower() + (f":{index}" if index >= 0 else "")


def element_text(address: int, dtype: str, code: str) -> str:
    (value,) = struct.unpack(code, gdb.selected_inferior().read_memory(address, struct.calcsize(code)))
    if dtype == "bfloat16":  # It is the upper half of a float32.
        (value,) = struct.unpack("f", struct.pack("I", value << 16))
    return f"{value:.6g}" if isinstance(value, float) else str(value).lower()


def first_offsets(sizes: list[int], strides: list[int]) -> Iterator[int]:
    """The offsets of the first elements in row-major order, relative to the first."""
    indices = itertools.product(*(range(min(size, SHOWN_VALUES)) for size in sizes))
    for index in itertools.islice(indices, SHOWN_VALUES):
        yield sum(i * stride for i, stride in zip(index, strides, strict=True))


def describe(ref: gdb.Value) -> str:
    if int(ref["object_"]) == 0:
        return "undefined"
    impl = follow(ref, "tenon::detail::TensorImpl")
    storage = follow(impl["storage"], "tenon::detail::Storage")
    layout = impl["layout"]
    sizes, strides = integers(layout["sizes"]), integers(layout["strides"])
    if enumerator(impl["dtype"]) not in DTYPES or len(sizes) != len(strides):
        raise gdb.error("its dtype or its layout is not valid")
    dtype, code = DTYPES[enumerator(impl["dtype"])]
    device = device_name(storage["device_"])
    summary = f"{dtype}, shape {sizes}, strides {strides}, {device}"
    if enumerator(storage["device_"]["type_"]) != "CPU":
        return summary

    start = int(layout["offset"])
    values = [
        element_text(int(storage["handle_"]) + (start + offset) * struct.calcsize(code), dtype, code)
        for offset in first_offsets(sizes, strides)
    ]
    if math.prod(sizes) > SHOWN_VALUES:
        values.append("...")
    return f"{summary}, values [{', '.join(values)}]"


class TensorPrinter:
    def __init__(self, value: gdb.Value) -> None:
        is_reference = value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
        self._value = value.referenced_value() if is_reference else value

    def to_string(self) -> str:
        kind = self._value.type.strip_typedefs().tag.rpartition("::")[2]
        try:
            tensor = self._value
            if tensor.address is not None:
                # Clang may only declare a derived class, so the printer goes straight to its base.
                base = gdb.lookup_type("tenon::Tensor")
                tensor = tensor.address.reinterpret_cast(base.pointer()).dereference()
            return f"{kind}({describe(tensor['impl_'])})"
        except gdb.error as error:
            return f"{kind}(unreadable: {error})"


printers = gdb.printing.RegexpCollectionPrettyPrinter("tenon")
printers.add_printer("Tensor", TENSOR_TYPES, TensorPrinter)
gdb.printing.register_pretty_printer(None, printers, replace=True)
