# %% [markdown]
# # Score a QuPath project with a TMA
# This needs QuPath 0.5 or later, where paquo finds it. The first cell only makes a project of
# three synthetic images, the last with four cores. With your own, close it in QuPath and go on.

# %%
from pathlib import Path

import pandas as pd
from paquo.java import ArrayList, JClass, PathObjects
from paquo.projects import QuPathProject

import ki67qp
from ki67qp.demo import write_demo_slide

with QuPathProject("study", mode="x") as project:
    for seed, name in enumerate(["case-1", "case-2", "tma"]):
        entry = project.add_image(write_demo_slide(Path("slides"), f"{name}.tif", 1400, seed)[0])
    cores = ArrayList()
    for number, (x, y) in enumerate([(350, 270), (850, 270), (350, 730), (850, 730)]):
        cores.add(core := PathObjects.createTMACoreObject(float(x), float(y), 440.0, False))
        core.setName(f"A-{number + 1}")
        core.setCaseID(f"patient {number // 2 + 1}")
    grid = JClass("qupath.lib.objects.hierarchy.DefaultTMAGrid").create(cores, 2)
    entry.hierarchy.java_object.setTMAGrid(grid)

# %% [markdown]
# The results go into the project as objects, and into its folder `ki67qp` as files.

# %%
for outcome in ki67qp.score_many("study/project.qpproj", least_nuclei=50):
    print(outcome.message)
print(pd.read_csv("study/ki67qp/scores.csv")[["image", "index_percent", "hotspot_percent"]])
print(pd.read_csv("study/ki67qp/patients.csv"))
