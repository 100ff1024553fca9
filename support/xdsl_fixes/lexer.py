"""Strings that xDSL's lexer mistakes, or is slow to refuse."""

import re
from contextlib import suppress
from dataclasses import replace

from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

_lex_ascii_string = MLIRLexer._lex_string_literal


def _lex_string(self: MLIRLexer, start_pos: int) -> MLIRToken:
    """xDSL prints text that is not ASCII with escapes, and then takes it for bytes."""
    token = _lex_ascii_string(self, start_pos)
    if token.kind == MLIRTokenKind.BYTES_LIT:
        with suppress(UnicodeDecodeError):
            StringLiteral.from_span(token.span).bytes_contents.decode()
            return replace(token, kind=MLIRTokenKind.STRING_LIT)
    return token


MLIRLexer._lex_string_literal = _lex_string
# Without the possessive forms, a string that is cut off takes exponential time.
MLIRLexer._unescaped_characters_regex = re.compile(
    r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
)
