"""IR that a release has saved runs in every later one.

Each folder of Inputs has what one format version wrote for `model.onnxtxt` at each stage, by
`opt-tool model.onnxtxt --lower-to STAGE -o STAGE.mlir`. These files never change.
"""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx.parser
import pytest
from models import assert_close, integers, normal, onnxruntime_results

import lowerline
from lowerline.session import BACKENDS

READERS = {"onnx": BACKENDS, "linalg": BACKENDS, "loops": BACKENDS, "vector": ["native"]}


@pytest.mark.parametrize("stage, backend", [(x, y) for x in READERS for y in READERS[x]])
@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("Inputs/*")), ids=lambda x: x.name
)
def test_each_stage(folder, stage, backend):
    model = onnx.parser.parse_model((folder / "model.onnxtxt").read_text())
    session = lowerline.InferenceSession(folder / f"{stage}.mlir", backend=backend)
    for n in (1, 9):
        feeds = {
            "x": normal(1, 2, 5, seed=n) / 4,
            "ids": np.arange(n) % 3,
            "bytes": integers(np.uint8, 2, 4) // 2,  # ONNX Runtime's sums saturate without VNNI
            "trips": np.array(2),
        }
        assert_close(session.run(None, feeds), onnxruntime_results(model, feeds))
    with pytest.raises(lowerline.RunError, match=r'node "rows" \(onnx.Gather\): index 3'):
        session.run(None, feeds | {"ids": np.full(9, 3)})


@pytest.mark.parametrize("stage, backend", [(x, y) for x in list(READERS)[1:] for y in READERS[x]])
def test_narrow_types_that_version_1_held_as_integers(stage, backend):
    """These files come from `narrow.onnxtxt`."""
    path = Path(__file__).parent / "Inputs" / "version1" / f"narrow_{stage}.mlir"
    feeds = {
        "x": np.array([1.5, -2], ml_dtypes.bfloat16),
        "q": np.array([3, -4], ml_dtypes.int4),
        "text": np.array(["0.5", "1000"], object),
    }
    results = lowerline.InferenceSession(path, backend=backend).run(None, feeds)
    assert [x.dtype.name for x in results] == ["bfloat16", "int4", "float8_e4m3fn"]
    assert [x.tolist() for x in results] == [[-1.5, 2], [6, -8], [0.5, 448]]
