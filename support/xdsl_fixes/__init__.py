"""Every workaround for xDSL 0.75. `test/support/test_xdsl_fixes.py` tells when one can go.

Importing this package applies those that any module may need: `speed`, `verifiers` and `syntax`.
The others are imported on first use, by the dialects, the parser, the printer or a pass.
"""

from lowerline.support.xdsl_fixes import verifiers as verifiers
from lowerline.support.xdsl_fixes.speed import append_op, release
from lowerline.support.xdsl_fixes.syntax import hint

__all__ = ["append_op", "hint", "release"]
