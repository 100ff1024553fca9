import os
import sys

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # makes OpenVINO use its do-nothing stand-in


@pytest.fixture(params=["interp", "interp-loops", "native"])
def backend(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LOWERLINE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
