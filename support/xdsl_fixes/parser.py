"""The attributes, locations and resources that MLIR prints, and xDSL's parser lacks or misreads."""

import math
import re
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    NoneAttr,
    ShapedType,
    StringAttr,
    i1,
)
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

import lowerline.support.xdsl_fixes.arith
import lowerline.support.xdsl_fixes.lexer  # noqa: F401
from lowerline.support.xdsl_fixes.resources import Handle, without_alignment

_SHORT = 256  # characters of a hexadecimal string that the lexer may go over
_HINTS = ("alignment", "nontemporal", "invariant")
_LOCATION_ALIAS = re.compile(r"(#[\w$-]+)\s*=\s*loc\s*\(")


def _without_blobs(text: str) -> tuple[str, dict[int, bytes]]:
    """Cut long hexadecimal strings down to `"0x"`, and give their bytes by where that now is."""
    kept, blobs, size, done, start = [], {}, 0, 0, -1
    while (start := text.find('"0x', start + 1)) >= 0 and (end := text.find('"', start + 1)) >= 0:
        if end - start > _SHORT and text.endswith(("dense<", ": "), 0, start):
            with suppress(ValueError):
                blobs[size + start - done] = bytes.fromhex(text[start + 3 : end])
                kept.append(text[done : start + 3])
                size, done = size + len(kept[-1]), end
        start = end - 1
    return "".join([*kept, text[done:]]), blobs


class UpstreamParser(Parser):
    def __init__(self, context: Context, text: str) -> None:
        self.text, self._blobs = _without_blobs(text)
        self._handles: dict[str, Handle] = {}
        self._read_ahead: dict[int, int] = {}
        """The end of each alias that was needed before its definition, by its start."""
        super().__init__(context, self.text)

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        """Today's MLIR spells out before the dictionary some properties that it had in there."""
        found: dict[str, Attribute] = {}
        if self._parser_state.dialect_stack[-1] in ("bufferization", "func", "memref"):
            while name := self.parse_optional_keyword_in(_HINTS):
                if self.parse_optional_punctuation("="):
                    found[name] = IntegerAttr(self.parse_integer(), 64)
                else:
                    with self.in_parens():
                        found[name] = self.parse_attribute()
            if self.parse_optional_punctuation("<"):
                found |= super().parse_optional_attr_dict() or self._parse_entries()
                self.parse_punctuation(">")
        return found | super().parse_optional_attr_dict()

    def _parse_entries(self) -> dict[str, Attribute]:
        return dict(
            self.parse_comma_separated_list(self.Delimiter.NONE, self._parse_attribute_entry)
        )

    # Elements

    def _parse_optional_bytes(self) -> bytes | None:
        start = self.pos
        if (text := self.parse_optional_str_literal()) is None:
            return None
        if not re.fullmatch("0x(?:[0-9A-Fa-f]{2})*+", text):
            self.raise_error("expected bytes in hexadecimal", start)
        return self._blobs.get(start) or bytes.fromhex(text[2:])

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> Any:
        """xDSL takes a float's bits for its value, and spells a splat out one element at a time."""
        start, elements, shape = self.pos, [], None
        with self.in_angle_brackets():
            data = self._parse_optional_bytes()
            if data is None and self._current_token.kind != MLIRTokenKind.GREATER:
                elements, shape = self._parse_tensor_literal()
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        element, count = type.element_type, math.prod(type.get_shape())
        if shape and shape != list(type.get_shape()):
            self.raise_error(f"the elements have the shape {shape}, which {type} has not", start)
        if data is None:
            data = b"".join(self._packed(each, element) for each in elements)
        elif element == i1:  # MLIR has packed eight to a byte, and now has one
            is_packed = len(data) == -(-count // 8)
            bits = np.frombuffer(data, np.uint8)
            bits = np.unpackbits(bits, bitorder="little")[:count] if is_packed else bits
            data = i1.pack([i1.get_normalized_value(int(bit != 0)) for bit in bits.tolist()])
        if len(data) == (size := element.compile_time_size):
            self.before_splat(type)
            data *= count
        if len(data) != count * size:
            self.raise_error(f"{type} needs {count} elements, not {len(data) // size}", start)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _parse_optional_complex(self) -> Any:
        """One part may be in hexadecimal, which xDSL takes for an integer."""
        start = self.pos
        if not self.parse_optional_punctuation("("):
            return None
        real, _ = self._parse_bool_int_or_float()
        self.parse_punctuation(",")
        (imaginary, _), end = self._parse_bool_int_or_float(), self.pos + 1
        self.parse_punctuation(")")
        return (real, imaginary), Span(start, end, self.lexer.input)

    def before_splat(self, type: ShapedType) -> None:
        """One element is about to fill this type."""

    def _packed(self, literal: Any, element: Any) -> bytes:
        text = literal.span.text
        if isinstance(element, ComplexType) and isinstance(literal.value, tuple):
            parts = zip(literal.value, text[1:-1].split(","))
            return b"".join(_number(*part, element.element_type) for part in parts)
        if isinstance(element, ComplexType):
            self.raise_error("expected a complex number", literal.span)
        literal.to_type(self, element)
        return _number(literal.value, text, element)

    # Resources

    def _parse_dialect_resource_handle(self, dialect_name: str, interface: Any) -> str:
        if dialect_name != "builtin":
            return super()._parse_dialect_resource_handle(dialect_name, interface)
        return self._parse_handle()

    def _parse_handle(self) -> Handle:
        name = self.parse_identifier_or_str_literal()
        return self._handles.setdefault(name, Handle(name))

    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        with self.in_angle_brackets():
            handle = self._parse_handle()
        start, type = self.pos, self._parse_attribute_type()
        if not isinstance(type, ShapedType) or not type.has_static_shape():
            self.raise_error(f"a dense_resource needs a static shape, not {type}", start)
        return DenseResourceAttr.from_params(handle, type)

    def _parse_resource(self, dialect_name: str, interface: Any) -> None:
        if dialect_name != "builtin":
            return super()._parse_resource(dialect_name, interface)
        start, handle = self.pos, self._parse_handle()
        if handle.blob is not None:
            self.raise_error(f"the resource {handle} is defined twice", start)
        self.parse_punctuation(":")
        handle.blob = without_alignment(self.expect(self._parse_optional_bytes, "expected a blob"))

    def _parse_external_resources(self) -> None:
        """Such as the pipeline of a reproducer, which means nothing here."""

        def skip_entry() -> None:
            self.parse_identifier_or_str_literal()
            self.parse_punctuation(":")
            if self.parse_optional_comma_separated_list(self.Delimiter.BRACES, skip_entry) is None:
                self.parse_attribute()

        self.parse_comma_separated_list(self.Delimiter.BRACES, skip_entry)

    # Locations

    def parse_optional_argument(self, expect_type: bool = True) -> Any:  # pyright: ignore
        """The variable of a loop may have a location, though it has no type."""
        argument = super().parse_optional_argument(expect_type)
        if argument is not None and not expect_type:
            self.parse_optional_location()
        return argument

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        return {found[1]: found.start() for found in _LOCATION_ALIAS.finditer(self.text)}

    def define_alias(self) -> None:
        super()._parse_alias_def()

    def _parse_alias_def(self) -> None:
        if self.pos in self._read_ahead:
            return self._resume_from(self._read_ahead[self.pos])
        self.define_alias()

    def _parse_location(self) -> LocationAttr:
        """MLIR defines the aliases of locations at the end of the file."""
        here, word = self.pos, self._current_token.text
        if word[:1] == "#" and word not in self.attribute_aliases:
            if (start := self._location_aliases.pop(word, None)) is not None:
                self._resume_from(start)
                self.define_alias()
                self._read_ahead[start] = self.pos
                self._resume_from(here)
        elif self.parse_optional_keyword("fused"):
            return self._parse_fused()
        elif (name := self.parse_optional_str_literal()) is not None:
            if self.parse_optional_punctuation(":"):
                return self._parse_range(name)
            self._resume_from(here)
        return super()._parse_location()

    def _parse_fused(self) -> LocationAttr:
        metadata: Attribute = NoneAttr()
        if self._current_token.kind == MLIRTokenKind.LESS:
            with self.in_angle_brackets():
                metadata = self.parse_attribute()
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        return FusedLoc(tuple(parts), metadata)

    def _parse_range(self, file: str) -> LocationAttr:
        """`3`, `3:8`, `3:8 to :12` or `3:8 to 4:2`. Only the start is kept."""
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer(False, False)
            self.parse_punctuation(":")
            self.parse_integer(False, False)
        return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))


def _number(value: Any, text: str, type: Any) -> bytes:
    if not isinstance(type, AnyFloat):
        return type.pack([type.get_normalized_value(value) if hasattr(type, "width") else value])
    if not text.strip().startswith("0x"):
        return type.pack([float(value)])
    if value.bit_length() > type.bitwidth:
        raise ValueError(f"{text} has more bits than {type}")
    return value.to_bytes(type.compile_time_size, "little")


_pure_affine = AffineParser._create_binop_expr
_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


def _semi_affine(self: AffineParser, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> Any:
    """A factor or a divisor may be a symbol."""
    try:
        return _pure_affine(self, lhs, rhs, binop)
    except NotImplementedError:
        return AffineBinaryOpExpr(_KINDS[binop.text], lhs, rhs)


AffineParser._create_binop_expr = _semi_affine
