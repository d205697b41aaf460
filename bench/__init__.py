"""Races Rabbet against ONNX Runtime and OpenVINO. See `python -m bench --help`."""

import os
import sys

# Every process of the benchmark passes here before it imports a package that could report its use.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["USE_HUB_KERNELS"] = "NO"
# OpenVINO reports every import and has no switch for one process, but it does without this package.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
