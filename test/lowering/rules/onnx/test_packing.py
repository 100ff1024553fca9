import numpy as np
import pytest
from models import run_node

import lowerline


@pytest.mark.parametrize(
    ("radix", "group", "word"), [(8, 1, 8), (3, 5, 32), (2, 62, 8), (3, 39, 32), (256, 7, 8)]
)
def test_codes_pack_into_one_long_number_and_back(backend, radix, group, word):
    codes = np.random.default_rng(0).integers(0, radix, 85, np.uint8)
    width, layout = (radix**group - 1).bit_length(), {"radix": radix, "group_size": group}
    number = sum(int(c) * radix ** (i % group) << i // group * width for i, c in enumerate(codes))
    words = run_node(backend, "Pack", codes, opset=29, output_type={8: 2, 32: 12}[word], **layout)
    assert int.from_bytes(words.tobytes(), "little") == number
    assert run_node(backend, "Unpack", words, 85, opset=29, **layout).tolist() == codes.tolist()


def test_the_count_must_fit_the_words(backend):
    with pytest.raises(lowerline.Error, match="9 codes take 4 words, not 3"):
        run_node(backend, "Unpack", np.uint8([1, 2, 3]), 9, opset=29, bits=3)
