# %% [markdown]
# # Score a slide
# The slide here is synthetic. Put the path of your own in its place.

# %%
from pathlib import Path

import shapely

import ki67qp
from ki67qp.demo import write_demo_slide

slide, _ = write_demo_slide(Path("slides"))
result = ki67qp.score(slide)
print(result)
result

# %% [markdown]
# The nuclei are a DataFrame, and all shapes are shapely's, in QuPath's pixels.

# %%
print(result.scores)
print(result.nuclei.groupby("class", observed=True)["dab_od"].median())
print(result.hotspots[0], result.hotspots[0].polygon.bounds)

# %% [markdown]
# Another region or setting needs no network.

# %%
left = result.rescore(roi=shapely.box(0, 0, 1200, 1700), hotspot_nuclei=200)
print(left, left.hotspot_percent)
axes = left.plot()

# %% [markdown]
# `score_many` writes the tables, the GeoJSON for QuPath and the report.

# %%
[outcome] = ki67qp.score_many("slides", "results")
print(outcome.folder / "report.html")
