"""Fourier transforms, windows and random numbers."""

import numpy as np
import pytest
from binding import Program
from op_cases import assert_refused
from oracle import check_op, constant, floats, op_model
from single_op import check_reference


def parts(numbers):
    return np.stack([numbers.real, numbers.imag], axis=-1)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 31, 37, 60, 74, 148, 400, 512, 1009])
def test_dft_of_any_length(length):
    x = floats(2, length, 3, 2, dtype="d")
    signal = x[..., 0] + 1j * x[..., 1]
    exact = {"rtol": 0, "atol": 1e-11, "opset": 17}
    check_op("DFT", x, expected=parts(np.fft.fft(signal, axis=1)), **exact)
    check_op("DFT", x, inverse=1, expected=parts(np.fft.ifft(signal, axis=1)), **exact)
    check_op("DFT", x[..., :1], onesided=1, expected=parts(np.fft.rfft(x[..., 0], axis=1)), **exact)
    check_op("DFT", x[..., :1], inverse=1, expected=parts(np.fft.ifft(x[..., 0], axis=1)), **exact)


@pytest.mark.parametrize("length", [None, 5, 12, 21])
def test_dft_cuts_and_pads(length):
    x = floats(3, 7, 2)
    signal = x[..., 0] + 1j * x[..., 1]
    given = length and np.array(length)
    check_op("DFT", x, given, np.array(0), expected=parts(np.fft.fft(signal, length, axis=0)))
    check_op("DFT", x[..., :1], given, expected=parts(np.fft.fft(x[..., 0], length)))
    check_op("DFT", x, given, inverse=1, onesided=1, expected=np.fft.irfft(signal, length)[..., None])


def test_stft():
    x, window = floats(2, 2000, 1), floats(400)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, axis=1)[:, ::160]
    check_op("STFT", x, constant(160), window, expected=parts(np.fft.rfft(frames * window)))
    check_op("STFT", x, np.array(160), None, np.array(400), onesided=0, expected=parts(np.fft.fft(frames)))


def test_transforms_refuse_bad_sizes():
    x = floats(1, 8, 1)
    assert_refused("length cannot be 0", "DFT", x, np.array(0))
    assert_refused("last axis", "DFT", x, None, np.array(-1))
    assert_refused("axis of 1 or 2", "DFT", floats(1, 8, 3))
    assert_refused("step cannot be 0", "STFT", x, np.array(0), floats(4))
    assert_refused("does not fit", "STFT", x, np.array(1), floats(9))


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(op, periodic):
    check_op(op, np.array(17), periodic=periodic)
    check_op(op, constant(400, "i"), periodic=periodic, output_datatype=11)


@pytest.mark.parametrize(
    "settings", [(80, 400, 16000, 0, 8000), (128, 256, 22050, 30, 7600), (5, 33, 8000, 125, 3800)]
)
def test_mel_weights(settings):
    operands = [np.array(number, dtype) for number, dtype in zip(settings, "qqqff", strict=True)]
    check_op("MelWeightMatrix", *operands)


def draw_twice(op, *operands, **attributes):
    model, feeds = op_model(op, *operands, **attributes)
    program = Program(model)
    return program.run(feeds)["y0"], program.run(feeds)["y0"]


def test_seeded_numbers_are_those_of_the_reference():
    check_reference("RandomUniform", shape=[3, 700], low=-2.0, high=5.0, seed=3.0)
    check_reference("RandomUniformLike", floats(5, 3), seed=4.0, dtype=11)
    normal = np.random.RandomState(5).normal(1, 2, (3, 333))
    check_op("RandomNormal", shape=[3, 333], mean=1.0, scale=2.0, seed=5.0, expected=normal.astype("f"))
    check_op("RandomNormalLike", normal, mean=1.0, scale=2.0, seed=5.0, expected=normal)


def test_only_seeded_numbers_repeat():
    assert np.array_equal(*draw_twice("RandomNormal", shape=[64], seed=0.5))
    assert not np.array_equal(*draw_twice("RandomNormal", shape=[64]))
    assert not np.array_equal(*draw_twice("RandomUniformLike", constant(floats(64))))


def test_draws_follow_their_probabilities():
    chances = np.array([0.1, 0, 0.6, 0.3], "f")
    logits = np.where(chances > 0, np.log(chances + 1e-30) + 3, -np.inf)
    classes, _ = draw_twice("Multinomial", logits[None], sample_size=20000, seed=1.0)
    assert classes.dtype == np.int32
    np.testing.assert_allclose(np.bincount(classes[0]) / 20000, chances, rtol=0.05)
    hits, _ = draw_twice("Bernoulli", np.tile(chances, (20000, 1)), seed=1.0)
    np.testing.assert_allclose(hits.mean(axis=0), chances, rtol=0.05)


@pytest.mark.parametrize("trains", [False, True])
def test_dropout_in_either_mode(trains):
    check_reference("Dropout", floats(4, 50), np.array(0.25, "f"), np.array(trains), seed=7, outputs=2)
