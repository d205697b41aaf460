"""Every way to give the command its inputs."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from command_line import assert_same, chain_model, echo_model, outputs, rabbet, refusal
from PIL import Image

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

BLOCK = np.arange(24).reshape(2, 3, 4)
ROW = np.float32([[1, -2, 3]])
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 4), dtype=np.uint8)


def echo(array, dtype):
    np.save("x.npy", array)
    return outputs(echo_model(dtype), "-i", "x.npy")["y"]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_numpy_type_in_either_byte_order(order, code):
    assert_same(echo(BLOCK.astype(order + code), code), BLOCK.astype(code))


@pytest.mark.parametrize("array", [np.asfortranarray(BLOCK), BLOCK[:0], np.array(2**62 + 1), BLOCK[0, 0]])
def test_every_shape_and_order(array):
    assert_same(echo(array, "int64"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, BLOCK, version)
    assert_same(outputs(echo_model("int64"), "-i", "x=x.npy")["y"], BLOCK)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64_limit", [zipfile.ZIP64_LIMIT, 16])
def test_archives(save, zip64_limit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", zip64_limit)
        save("in.npz", a=ROW, b=np.ones(3))
    assert_same(outputs(chain_model(), "-i", "in.npz")["y"], np.float32([[3, 1, 7]]))


def test_a_name_picks_an_array_of_an_archive():
    np.savez("one.npz", ROW)
    np.savez("two.npz", x=ROW, label=7)
    for archive in ["one.npz", "two.npz"]:
        assert_same(outputs(echo_model(), "-i", f"x={archive}")["y"], ROW)


def test_onnx_tensor():
    onnx.save_tensor(onnx.numpy_helper.from_array(ROW), "input_0.pb")
    assert_same(outputs(echo_model(), "-i", "input_0.pb")["y"], ROW)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("f8", "f4"), ("f4", "f2"), ("f2", "f8"), ("i4", "i8"), ("i8", "u1"), ("u1", "f4"), ("?", "i8")],
)
def test_conversions(given, wanted):
    assert_same(echo(BLOCK.astype(given), wanted), BLOCK.astype(given).astype(wanted))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_floats_that_numpy_lacks_are_taken_and_written_widened(dtype):
    np.save("x.npy", ROW / 7)
    done = rabbet("run", echo_model(dtype), "-i", "x.npy", "-o", "out.npz")
    assert "written as float32" in done.stderr
    assert_same(np.load("out.npz")["y"], (ROW / 7).astype(dtype).astype(np.float32))


@pytest.mark.parametrize(
    ("array", "wanted", "mention"),
    [
        (ROW, "int64", "expected int64, found float32[1, 3]"),
        (BLOCK, "float32", "expected float32, found int64[2, 3, 4]"),
        (BLOCK, "bool", "expected bool"),
        (np.int64([2**31]), "int32", "cannot hold the value 2147483648"),
        (np.int64([-1]), "uint64", "cannot hold the value -1"),
        (np.array(["text"]), "float32", "strings"),
        (np.array([1j]), "float32", "complex numbers"),
        (np.array([None]), "float32", "Python objects"),
        (np.zeros(2, [("shape", "f4")]), "float32", "structured"),
    ],
)
def test_wrong_types(array, wanted, mention):
    np.savez("in.npz", x=array)
    message = refusal("run", echo_model(wanted), "-i", "in.npz")
    assert "'x'" in message and mention in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("16000", np.array(16000)),
        ("16000", np.float32([16000])),
        ("9007199254740993", np.array(9007199254740993)),
        ("-0.5", np.float32([[-0.5]])),
        ("true", np.array(True)),
        ("False", np.array([False])),
        ("1", np.array(True)),
    ],
)
def test_numbers(text, expected):
    assert_same(outputs(echo_model(expected.dtype, expected.shape), "-i", f"x={text}")["y"], expected)


def test_wrong_numbers():
    assert "cannot hold the value 0.5" in refusal("run", echo_model("int64"), "-i", "x=0.5")
    assert "not a single number" in refusal("run", echo_model(shape=[3]), "-i", "x=1")


@pytest.mark.parametrize("name", ["a=b", "scope/input:0", "a,b", "größe 入力", "../up", "/root", "x.npy"])
def test_any_name(name):
    model = echo_model(source=name, result=name + "'")
    np.save("day=1.npy", ROW)
    np.savez("in.npz", **{name: ROW})
    for feed in ["in.npz", "day=1.npy", f"{name}=day=1.npy"]:
        got = outputs(model, "-i", feed, "--outputs", name + "'", "--shape", f"{name}=1x3")
        assert_same(got[name + "'"], ROW)


@pytest.mark.parametrize(
    ("feeds", "mentions"),
    [
        (["a=row.npy"], ["missing", "'b'"]),
        (["row.npy"], ["NAME=row.npy", "'a', 'b'"]),
        (["c=row.npy"], ["'c'", "'a', 'b'"]),
        (["extra.npz"], ["'label'", "'a', 'b'"]),
        (["a=row.npy", "a=row.npy"], ["'a'", "twice"]),
        (["a=row.npy", "b=row.npy"], ["'b'", "[3]", "[1, 3]"]),
        (["a=absent.npy"], ["absent.npy", "No such file"]),
        (["a=."], ["directory"]),
        (["a=table.csv"], ["table.csv", "text that begins '1,2,3'", "in a .npz"]),
    ],
)
def test_wrong_feeds(feeds, mentions):
    np.save("row.npy", ROW)
    np.savez("extra.npz", a=ROW, b=ROW[0], label=7)
    Path("table.csv").write_text("1,2,3\n")
    message = refusal("run", chain_model(), *[word for feed in feeds for word in ("-i", feed)])
    assert all(mention in message for mention in mentions), message


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.png"])
def test_truncated_files(name):
    image = PIXELS[None, ..., :3]
    np.save("x.npy", image)
    np.savez_compressed("x.npz", x=image)
    Image.fromarray(image[0]).save("x.png")
    whole = Path(name).read_bytes()
    model = echo_model("uint8", image.shape)
    for size in [8, 20, len(whole) // 2, len(whole) - 20]:
        Path(name).write_bytes(whole[:size])
        assert "truncated" in refusal("run", model, "-i", name)


def test_a_damaged_archive():
    np.savez("x.npz", x=ROW)
    Path("x.npz").write_bytes(Path("x.npz").read_bytes().replace(ROW.tobytes(), (-ROW).tobytes()))
    assert "damaged" in refusal("run", echo_model(), "-i", "x.npz")


def test_feeding_an_inner_value_cuts_the_graph():
    np.savez("in.npz", product=ROW.astype(np.float64), b=np.ones(3))
    assert_same(outputs(chain_model(), "-i", "in.npz")["y"], np.float32([[2, 1, 4]]))


def test_feeding_an_initializer_replaces_it():
    np.savez("in.npz", a=ROW, weights=-np.eye(3), b=np.zeros(3))
    assert_same(outputs(chain_model(), "-i", "in.npz")["y"], np.float32([[0, 2, 0]]))


def test_cutting_both_ends():
    np.save("row.npy", ROW)
    got = outputs(chain_model(), "--inputs", "product", "--outputs", "positive", "-i", "row.npy")
    assert list(got) == ["positive"]
    assert_same(got["positive"], np.float32([[1, 0, 3]]))


def test_inputs_outside_the_cut_are_left_unused():
    np.savez("in.npz", a=ROW, b=ROW[0])
    got = outputs(chain_model(), "--outputs", "product,positive", "-i", "in.npz")
    assert list(got) == ["product", "positive"]
    assert_same(got["product"], 2 * ROW)


def test_random_inputs_are_seeded_and_announced():
    model = echo_model("int64", ["batch", "length", 50])
    assert "random inputs: x int64[1, 1, 50]" in rabbet("run", model).stdout
    first = outputs(model, "--dim", "length=2")["y"]
    assert first.shape == (1, 2, 50) and set(first.flat) == {0, 1}
    assert_same(outputs(model, "--shape", "x=?x2x50")["y"], first)
    assert "--shape" in refusal("run", echo_model())


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (["batch", 3, 5, 6], PIXELS[None, ..., :3].transpose(0, 3, 1, 2)),
        ([1, 3, "height", "width"], PIXELS[None, ..., :3].transpose(0, 3, 1, 2)),
        ([1, "height", "width", 3], PIXELS[None, ..., :3]),
        ([5, 6, 4], PIXELS),
        ([4, 5, 6], PIXELS.transpose(2, 0, 1)),
    ],
)
def test_colour_image_layouts(shape, expected):
    Image.fromarray(PIXELS).save("x.png")
    assert_same(outputs(echo_model("uint8", shape), "-i", "x.png")["y"], expected)
    assert_same(outputs(echo_model("float32", shape), "-i", "x.png")["y"], expected / np.float32(255))


@pytest.mark.parametrize("shape", [(5, 6), (1, 5, 6), (1, 1, 5, 6), (1, 5, 6, 1), (1, 30)])
def test_grey_image_layouts(shape):
    Image.fromarray(PIXELS[..., 0]).save("x.png")
    assert_same(outputs(echo_model("uint8", shape), "-i", "x.png")["y"], PIXELS[..., 0].reshape(shape))


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "x.png"), ("LA", "x.png"), ("P", "x.png"), ("1", "x.png"), ("L", "x.jpg")]
)
def test_image_modes(mode, name):
    Image.fromarray(PIXELS[..., :3]).convert(mode).save(name)
    got = outputs(echo_model("uint8", [5, 6, 3]), "-i", name)["y"]
    # JPEG leaves the rounding to the decoder.
    tolerance = 1 if name.endswith("jpg") else 0
    np.testing.assert_allclose(got.astype(int), Image.open(name).convert("RGB"), rtol=0, atol=tolerance)


def test_sixteen_bit_images_keep_their_levels():
    levels = np.uint16([[0, 1], [40000, 65535]])
    Image.fromarray(levels).save("x.png")
    assert_same(outputs(echo_model(shape=[2, 2]), "-i", "x.png")["y"], levels / np.float32(65535))


def test_images_are_resized():
    image = Image.fromarray(PIXELS[..., :3]).resize((60, 50))
    image.save("x.png")
    done = rabbet("run", echo_model("uint8", [1, 20, 30, 3]), "-i", "x.png", "-o", "out.npz")
    assert "resized from 60x50 to 30x20" in done.stderr
    error = np.load("out.npz")["y"][0].astype(int) - image.resize((30, 20), Image.Resampling.BILINEAR)
    # Pillow rounds between its two passes, and treats the edges in another way.
    assert np.abs(error[1:-1, 1:-1]).max() <= 1


def test_an_image_needs_an_image_shaped_input():
    Image.fromarray(PIXELS).save("x.png")
    assert "float32[1, 128]" in refusal("run", echo_model(shape=[1, 128]), "-i", "x.png")
