"""`python -m bench.models.keras_applications FOLDER NAME...` converts Keras's classifiers to TFLite."""

import contextlib
import io
import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from bench.catalog import CATALOG
from bench.models.store import store

IMAGE_SHAPE = (224, 224, 3)


def make(folder: Path, name: str) -> None:
    keras.utils.set_random_seed(0)
    application = getattr(keras.applications, CATALOG[name].recipe)
    model = application(weights=None, input_shape=IMAGE_SHAPE, classifier_activation=None)
    # Without real statistics the activations fade to nothing, and any answer would pass for right.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    images = np.random.default_rng(0).uniform(0, 255, (4, *IMAGE_SHAPE)).astype(np.float32)
    model(images, training=True)

    image = keras.Input(IMAGE_SHAPE, batch_size=1, name="image")
    with contextlib.redirect_stdout(io.StringIO()):
        content = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image))).convert()
    (details,) = tf.lite.Interpreter(model_content=content).get_input_details()
    store(folder / f"{name}.tflite", content, {details["name"]: images[:1]}, "seeded")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for entry in sys.argv[2:]:
        print(f"Making {entry} in {sys.argv[1]}", file=sys.stderr)
        make(Path(sys.argv[1]), entry)
