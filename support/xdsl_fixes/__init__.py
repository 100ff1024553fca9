"""Every workaround for xDSL 0.75. `test/support/test_xdsl_fixes.py` tells when one can go.

Importing this package applies those that any module may need: `lazy_formats`, `speed`, `verifiers`
and `syntax`. The others are imported on first use, by a dialect, the parser, the printer or a pass.
"""

from lowerline.support.xdsl_fixes import lazy_formats as lazy_formats
from lowerline.support.xdsl_fixes import verifiers as verifiers
from lowerline.support.xdsl_fixes.speed import append_op, operands_of, release
from lowerline.support.xdsl_fixes.syntax import hint

__all__ = ["append_op", "hint", "operands_of", "release"]
