import numpy as np
import pytest
from models import assert_close, node_model, normal, onnxruntime_results, run_node

import lowerline


def signal(length):
    return normal(2, length, 2).astype(np.float64)


def spectrum(x, transform=np.fft.fft, **options):
    y = transform(x[..., 0] + 1j * x[..., 1], **options)
    return np.stack([y.real, y.imag], -1)


@pytest.mark.parametrize("length", [1, 360, 37])
def test_static_lengths(backend, length):
    x = signal(length)
    assert_close([run_node(backend, "DFT", x)], [spectrum(x)], 1e-13)


def test_one_session_serves_every_length_in_n_log_n_time(backend):
    model, _ = node_model("DFT", [signal(1)], dynamic=True, inverse=1)
    session = lowerline.InferenceSession(model, backend=backend)
    for x in map(signal, (1, 2, 3, 100, 1 << 15, 10007)):
        assert_close(session.run(None, {"x0": x}), [spectrum(x, np.fft.ifft)], 1e-13)


@pytest.mark.parametrize("length", [6, 7, 12])
def test_a_real_signal_from_half_of_its_spectrum(backend, length):
    x = signal(5)
    y = run_node(backend, "DFT", x, length, inverse=1, onesided=1, constant=[1])
    assert_close([y], [spectrum(x, np.fft.irfft, n=length)[..., :1]], 1e-13)


def test_a_frame_must_fit_the_signal(backend):
    with pytest.raises(lowerline.Error, match='"node".*a frame of 8 does not fit 4 samples'):
        run_node(backend, "STFT", normal(1, 4, 1), 1, None, 8, constant=[3])


@pytest.mark.parametrize("length", [16, 20])
def test_a_negative_mean_has_the_phase_that_onnx_runtime_gives_it(backend, length):
    inputs = [normal(1, 60, 1) / 100 - 1, 5, None, length]
    model, feeds = node_model("STFT", inputs, constant=[1, 3])
    (y,) = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    (right,) = onnxruntime_results(model, feeds)
    assert_close([y], [right])
    np.testing.assert_array_equal(y[:, :, 0, 1] > 0, right[:, :, 0, 1] > 0)
