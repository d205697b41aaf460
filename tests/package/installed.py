"""Checks an installed package, given the command's answer for the seven."""

import importlib.metadata
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import rabbet

package = Path(rabbet.__file__).parent.resolve()
assert package.is_relative_to(Path(sys.prefix).resolve())
assert importlib.metadata.version("rabbet") == rabbet.__version__
assert (package / "py.typed").exists()
assert [path.name for path in package.glob("librabbet.so*")] == ["librabbet.so.0"]

for binary in (package / "rabbet", package / "_core.abi3.so"):
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", listing):
        is_bundled = Path(path).resolve().parent == package
        assert is_bundled or name in ("libc", "libm", "libz", "libcrypto"), f"{binary.name} needs {path}"

(answer,) = np.load(sys.argv[1]).values()
assert answer.argmax() == 7

program = pickle.loads(pickle.dumps(rabbet.compile("digits.onnx")))
(image,) = program.inputs
pixels = np.random.default_rng(0).random([size if isinstance(size, int) else 1 for size in image.shape])
np.save("pixels.npy", pixels)
command = Path(sys.prefix, "bin/rabbet")
subprocess.run([command, "run", "digits.onnx", "-i", "pixels.npy", "-o", "expected.npz"], check=True)
for name, output in program.run({image.name: pixels}).items():
    np.testing.assert_allclose(output, np.load("expected.npz")[name], rtol=1e-4, atol=1e-6)
print(f"rabbet {rabbet.__version__} works from {package}")
