"""Train a window classifier in Keras, export it, and score with it.

pip install keras tensorflow tf2onnx
python examples/export_keras.py
"""

import keras
import numpy as np
import shapely

import ki67qp
from ki67qp.demo import draw_slide

# Your patches and labels go here. This synthetic slide is labelled by the default method.
rgb, _ = draw_slide(1024, 768, seed=3)
labelled = ki67qp.score(rgb, mpp=0.5)
y, x = np.mgrid[0:720:16, 0:976:16].reshape(2, -1)
patches = np.stack([rgb[top : top + 48, left : left + 48] for top, left in zip(y, x, strict=True)])
is_tumour = shapely.contains_xy(labelled.tumour, x + 24, y + 24)

keras.utils.set_random_seed(0)
network = keras.Sequential(
    [
        keras.Input((48, 48, 3)),
        keras.layers.Rescaling(1 / 64, offset=-3),
        keras.layers.Conv2D(16, 4, strides=2, activation="relu"),
        keras.layers.Conv2D(16, 5, strides=2, activation="relu"),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
network.compile(keras.optimizers.Adam(0.005), "binary_crossentropy")
network.fit(patches, is_tumour, epochs=8, verbose=0)

network.export("exported.onnx", format="onnx")
# The network scales its own input, so the pixels are divided by 1.
ki67qp.stamp_model(
    "exported.onnx",
    "keras.onnx",
    kind="windows",
    mpp=0.5,
    stride_px=16,
    divisor=1,
    values="probabilities",
    classes=["Tumor"],
)
result = ki67qp.score(rgb, mpp=0.5, tumour_model="keras.onnx")
print(result)
