"""Runs opt-tool in this process."""

import re

import pytest

from lowerline.tools import opt


def error_of(*arguments):
    with pytest.raises(SystemExit) as caught:
        opt.main(arguments)
    message = caught.value.code
    assert re.match(r"(.+:\d+:\d+: )?error: ", message) and message.count("\n") < 4
    return message
