"""Times Keras models as tf.functions, with Rabbet's plug-in and without, each in a process of its own.

python -m bench.tensorflow_plugin
"""

import json
import os
import statistics
import sys
import time

from bench.process import ROOT, Failure, module, output_of
from bench.race import LARGEST_ERROR

MODELS = ("ResNet50", "MobileNetV2")
SIDES = ("tensorflow", "rabbet")
WARM_UP_RUNS = 3


def time_side(name: str, side: str, threads: int, seconds: float) -> dict[str, float]:
    """The median time, and the relative error against eager TensorFlow."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import numpy as np
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads)
    if side == "rabbet":
        sys.path.insert(0, str(ROOT / "build/python"))
        import rabbet.tensorflow

        rabbet.tensorflow.enable()
    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    image = tf.random.uniform([1, 224, 224, 3], -1, 1)
    function = tf.function(lambda x: model(x, training=False), autograph=False)
    for _ in range(WARM_UP_RUNS):
        answer = function(image).numpy().astype(np.float64)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        function(image).numpy()
        times.append(time.perf_counter() - start)
    expected = model(image, training=False).numpy().astype(np.float64)
    error = np.linalg.norm(answer - expected) / np.linalg.norm(expected)
    return {"ms": statistics.median(times) * 1e3, "error": float(error)}


def race_plugin(thread_counts: list[int], seconds: float) -> bool:
    """Prints a table, and returns whether every answer was right."""
    print("| tf.function | threads | TensorFlow, ms | with the plug-in, ms | times as fast | error |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    is_right = True
    for name in MODELS:
        for threads in thread_counts:
            commands = (
                [*module("tensorflow_plugin"), name, side, str(threads), str(seconds)] for side in SIDES
            )
            try:
                theirs, ours = (json.loads(output_of(command)) for command in commands)
            except Failure as failure:
                print(f"| {name} | {threads} | failed: {failure} | | | |", flush=True)
                is_right = False
                continue
            is_right &= ours["error"] <= LARGEST_ERROR
            cells = f"{theirs['ms']:.1f} | {ours['ms']:.1f} | {theirs['ms'] / ours['ms']:.2f}"
            print(f"| {name} | {threads} | {cells} | {ours['error']:.0e} |", flush=True)
    return is_right


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(0 if race_plugin([1, 2], 2.0) else 1)
    print(json.dumps(time_side(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))))
