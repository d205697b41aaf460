"""The plug-in inside real TensorFlow. It cannot be unloaded, so its cases run in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

from binding import BUILD


def test_the_plugin_in_tensorflow():
    cases = Path(__file__).with_name("tensorflow_plugin_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", cases]
    command += ["-o", f"pythonpath={BUILD / 'python'}"]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
