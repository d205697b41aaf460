"""The bundled digit classifier, as `make run` runs it."""

from pathlib import Path

from command_line import rabbet

DIGITS = Path(__file__).parents[2] / "examples/digits"


def test_the_sample_is_read_as_a_seven():
    printed = rabbet("run", DIGITS / "digits.onnx", "-i", DIGITS / "seven.png").stdout
    assert "largest at index 7: 0.9999" in printed
