"""xDSL has all the ops of `cf`."""

from xdsl.dialects import cf

import lowerline.support.xdsl_fixes.calls  # noqa: F401

CF = cf.Cf
