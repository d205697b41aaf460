"""TensorFlow's ops on images, sounds and sequences, and its simulated quantization."""

import subprocess

import numpy as np
import onnx
import pytest
from binding import BUILD
from oracle import constant, expected_outputs, floats
from tensorflow_oracle import check_function, check_op, make_graph, tf

IMAGES = floats(2, 5, 7, 3)


@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"])
@pytest.mark.parametrize("grid", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize(op, grid):
    check_op(op, images=IMAGES, size=constant([11, 4], np.int32), **grid)
    check_op(op, images=np.uint8(np.abs(IMAGES) * 50), size=np.int32([1, 14]), atol=1e-3, **grid)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(3, 4), (1, 1)])
def test_crops(method, size):
    boxes = np.float32([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], [0.9, 0.8, 0.2, 0.1], [-0.3, 0.5, 0.6, 1.7]])
    crops = {"image": IMAGES, "crop_size": constant(size, np.int32), "method": method}
    check_op("CropAndResize", boxes=boxes, box_ind=np.int32([1, 0, 1, 1]), extrapolation_value=7.0, **crops)
    check_op("CropAndResize", boxes=boxes[:0], box_ind=np.int32([]), **crops)


def test_colours():
    colours = np.concatenate(
        [np.abs(IMAGES).reshape(-1, 3) % 1, np.float32([[0, 0, 0], [1, 1, 1], [1, 1, 0]])]
    )
    check_op("RGBToHSV", images=colours)
    check_op("HSVToRGB", images=colours)
    check_op("AdjustContrastv2", images=IMAGES, contrast_factor=np.float32(1.7))


@pytest.mark.parametrize(("suffix", "count"), [("", 1), ("2D", 2), ("3D", 3)])
@pytest.mark.parametrize("lengths", [(5, 6, 8), (4, 3, 7)])
def test_fourier_transforms(suffix, count, lengths):
    reals = floats(2, 5, 6, 8)
    numbers = reals + 1j * floats(2, 5, 6, 8, seed=1)
    fft_length = constant(lengths[-count:], np.int32)

    def parts(op, **arguments):
        def function(x):
            y = getattr(tf.raw_ops, op + suffix)(input=x, **arguments)
            return [tf.math.real(y), tf.math.imag(y)] if y.dtype.is_complex else y

        return function

    for op in "FFT", "IFFT":
        check_function(lambda a, b, op=op: parts(op)(tf.complex(a, b)), numbers.real, numbers.imag, atol=1e-4)
    check_function(parts("RFFT", fft_length=fft_length.array), reals, atol=1e-4)
    inverse = parts("IRFFT", fft_length=fft_length.array)
    check_function(lambda a, b: inverse(tf.complex(a, b)), numbers.real, numbers.imag)


@pytest.mark.parametrize(("length", "opset"), [(8, 17), (7, 20), (5, 17)])
def test_onnx_runtime_runs_a_converted_inverse_real_transform(length, opset, tmp_path):
    real, imaginary = floats(2, 5), floats(2, 5, seed=1)
    graph, feeds, _ = make_graph(
        lambda a, b: tf.raw_ops.IRFFT(input=tf.complex(a, b), fft_length=[length]), real, imaginary
    )
    source, target = tmp_path / "model.pb", tmp_path / "model.onnx"
    source.write_bytes(graph.as_graph_def().SerializeToString())
    subprocess.run([BUILD / "rabbet", "convert", source, target, "--opset", str(opset)], check=True)
    [signal] = expected_outputs(onnx.load(target), feeds).values()
    np.testing.assert_allclose(signal, np.fft.irfft(real + 1j * imaginary, length), atol=1e-5)


@pytest.mark.parametrize(("window", "stride", "squares"), [(48, 16, True), (64, 70, False), (400, 9, False)])
def test_spectrogram(window, stride, squares):
    sound = floats(200, 2)
    check_op(
        "AudioSpectrogram",
        input=sound,
        window_size=window,
        stride=stride,
        magnitude_squared=squares,
        atol=1e-4,
    )


@pytest.mark.parametrize(
    "bands",
    [
        {},
        {"lower_frequency_limit": 300.0, "upper_frequency_limit": 7600.0},
        {"filterbank_channel_count": 20, "dct_coefficient_count": 20},
    ],
)
def test_cepstrum(bands):
    for rate in constant(16000, np.int32), np.int32(22050):
        check_op("Mfcc", spectrogram=floats(2, 3, 257) ** 2, sample_rate=rate, **bands)


@pytest.mark.parametrize("levels", [{}, {"num_bits": 4, "narrow_range": True}])
def test_fake_quantization(levels):
    check_op("FakeQuantWithMinMaxArgs", inputs=IMAGES * 4, **levels)
    check_op(
        "FakeQuantWithMinMaxArgs",
        inputs=np.arange(-2, 20, 0.5, dtype=np.float32),
        min=0.0,
        max=255.0,
        **levels,
    )
    check_op("FakeQuantWithMinMaxVars", inputs=IMAGES, min=np.float32(-0.7), max=np.float32(1.1), **levels)
    ends = {"min": constant([-1, 0.2, 0], np.float32), "max": constant([0.6, 1.3, 0], np.float32)}
    check_op("FakeQuantWithMinMaxVarsPerChannel", inputs=IMAGES, **ends, **levels)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        {},
        {"signed_input": False},
        {"narrow_range": True, "axis": 3},
        {"num_bits": 3, "round_mode": "HALF_UP"},
    ],
)
def test_quantize_and_dequantize(is_given, levels):
    low, high = ([-1, -0.2, -2], [0.6, 1.3, 2]) if "axis" in levels else (-1.2, 0.9)
    ends = {"input_min": constant(low, np.float32), "input_max": constant(high, np.float32)}
    versions = [("V2", {}), ("V4", {})]
    if is_given and "axis" in levels:  # only this one of TensorFlow's kernels takes a range for each channel
        versions = [("V3", {"num_bits": constant(8, np.int32)})]
    for version, bits in versions:
        program = check_op(
            f"QuantizeAndDequantize{version}", input=IMAGES, range_given=is_given, **ends, **levels, **bits
        )
        assert ("QuantizeLinear" in program.ops()) == (is_given and "num_bits" not in levels)


@pytest.mark.parametrize("levels", [{}, {"signed_input": False}, {"num_bits": 3}])
@pytest.mark.parametrize("ends", [{}, {"range_given": True, "input_min": -1.2, "input_max": 0.9}])
def test_quantize_and_dequantize_by_attributes(levels, ends):
    check_op("QuantizeAndDequantize", graph_version=21, input=IMAGES, **ends, **levels)


def test_quantize_and_dequantize_with_computed_bits():
    ends = {"input_min": np.float32(-1), "input_max": np.float32(1.5)}
    check_op("QuantizeAndDequantizeV3", input=IMAGES, num_bits=np.int32(5), **ends)


def lstm_operands(*steps):
    vectors = {name: constant(floats(4, seed=seed)) for seed, name in enumerate(["wci", "wcf", "wco"])}
    states = {"cs_prev": floats(2, 4) * 3, "h_prev": floats(2, 4, seed=1)}
    return {
        "x": floats(*steps, 2, 3),
        "w": constant(floats(7, 16)),
        "b": constant(floats(16)),
        **states,
        **vectors,
    }


@pytest.mark.parametrize("cell", [{}, {"use_peephole": True, "cell_clip": 0.5}, {"cell_clip": -1.0}])
def test_lstm(cell):
    check_op("LSTMBlockCell", forget_bias=0.3, **lstm_operands(), **cell)
    operands = lstm_operands(5)
    for op in "BlockLSTM", "BlockLSTMV2":
        check_op(op, seq_len_max=constant(5, np.int64), **operands, **cell)

        def hidden_states(length, *tensors, op=op):
            named = dict(zip(operands, tensors, strict=True))
            return getattr(tf.raw_ops, op)(seq_len_max=length, **named, **cell).h

        assert "LSTM" in check_function(hidden_states, np.int64(3), *operands.values()).ops()


def test_gru():
    layers = {"w_ru": floats(7, 8), "w_c": floats(7, 4), "b_ru": floats(8), "b_c": floats(4)}
    check_op(
        "GRUBlockCell", x=floats(2, 3), h_prev=floats(2, 4), **{k: constant(v) for k, v in layers.items()}
    )
