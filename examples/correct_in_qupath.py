# %% [markdown]
# # Run the Groovy scripts, correct a region and rescore
# In QuPath this is three steps: *Automate > Project scripts > ki67qp > score_image*, an edit with
# the usual tools, and *rescore*. Here paquo does the same without a window, so it must find QuPath.

# %%
from pathlib import Path

from paquo.java import JClass
from paquo.projects import QuPathProject

import ki67qp
from ki67qp.demo import write_demo_slide

project = QuPathProject("study", mode="x")
entry = project.add_image(write_demo_slide(Path("slides"), "case.tif", 1400)[0]).java_object
image = entry.readImageData()
scripts = ki67qp.install_scripts("study/scripts")


def run(name: str) -> None:
    """As QuPath's script editor does, with this project and image open."""
    shell = JClass("groovy.lang.GroovyShell")()
    shell.setVariable("project", project.java_object)
    shell.setVariable("image", image)
    shell.evaluate("getProject = { project }; getCurrentImageData = { image }")
    shell.evaluate((scripts / f"{name}.groovy").read_text())


run("score_image")
before = int(str(entry.getMetadataValue("ki67qp: negative")))

# %% [markdown]
# Say that the largest region is no tumour: give it the class `Stroma`, and count again.

# %%
regions = [
    a for a in image.getHierarchy().getAnnotationObjects() if a.getPathClass().getName() == "Tumor"
]
largest = max(regions, key=lambda region: region.getROI().getArea())
largest.setPathClass(JClass("qupath.lib.objects.classes.PathClass").fromString("Stroma"))
run("rescore")
after = int(str(entry.getMetadataValue("ki67qp: negative")))
print(f"Negative tumour nuclei: {before} before, {after} after")
