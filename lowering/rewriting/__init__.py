"""What passes are written with: a function read back as formulas, and written anew."""

import lowerline.lowering.rewriting.fused_readers
import lowerline.lowering.rewriting.readers  # noqa: F401  (they register themselves)
