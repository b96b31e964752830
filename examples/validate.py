# %% [markdown]
# # Validate against annotations and a spreadsheet
# The first cell makes up a study: six synthetic slides, a rough outline of the tumour on each, and
# a table with the index that each was drawn with. Its figures say nothing about real slides.

# %%
import json
from pathlib import Path

import ki67qp
from ki67qp.demo import write_demo_slide

Path("annotations").mkdir(exist_ok=True)
rows = ["Case;Ki-67 (%);Grade"]
for number in range(6):
    slide, drawn = write_demo_slide(Path("slides"), f"case-{number}.tif", 900, number)
    outline = ki67qp.score(slide).tumour.buffer(20).buffer(-14).simplify(6)
    Path(f"annotations/case-{number}.geojson").write_text(json.dumps(outline.__geo_interface__))
    rows.append(f"case-{number};{drawn.percent:.1f} %;{number % 2 + 1}")
Path("manual.csv").write_text("\n".join(rows))

# %% [markdown]
# Files and rows find their slides by name. These outlines have no class, so they are given one.

# %%
ki67qp.score_many("slides", "results")
validation = ki67qp.evaluate(
    "results", "annotations", table="manual.csv", classes={"unclassified": "Tumor"}
)
print(validation)
print(validation.save("validation"))
validation
