"""Runs opt-tool in this process."""

import pytest

from lowerline.tools import opt


def error_of(*arguments):
    with pytest.raises(SystemExit) as caught:
        opt.main(arguments)
    message = caught.value.code
    assert message.startswith("error: ") and message.count("\n") < 4
    return message
