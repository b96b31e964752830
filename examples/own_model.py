# %% [markdown]
# # Bring your own ONNX model
# Any framework that exports ONNX will do; `export_pytorch.py` and `export_keras.py` train one.
# This toy calls a window tumour if little red light passes through it.

# %%
from pathlib import Path

import onnx

import ki67qp
from ki67qp.demo import write_demo_slide

toy = """
<ir_version: 8, opset_import: ["" : 17]>
toy (float[N, 3, 64, 64] image) => (float[N, 1, 1, 1] logit)
<float[1, 3, 1, 1] weights = {-40, 0, 0}, float[1] bias = {32}> {
    colour = GlobalAveragePool(image)
    logit = Conv(colour, weights, bias)
}"""
onnx.save(onnx.parser.parse_model(toy), "exported.onnx")

# %% [markdown]
# State what it needs and gives. The copy is written only if it passes a trial run.

# %%
ki67qp.stamp_model(
    "exported.onnx",
    "mine.onnx",
    kind="windows",
    mpp=0.5,
    divisor="glass",
    values="logits",
    classes=["Tumor"],
)
print(ki67qp.describe_model("mine.onnx"))

# %% [markdown]
# It now finds the tumour, and the shipped network only the nuclei.

# %%
slide, _ = write_demo_slide(Path("slides"), width=1400)
result = ki67qp.score(slide, tumour_model="mine.onnx")
overlap = ki67qp.evaluate(result, ki67qp.score(slide).tumour)
print(result, f"Dice against the shipped model: {overlap['dice']:.2f}", sep="\n")
result
