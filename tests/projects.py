"""Make and look into QuPath projects, with QuPath's own code and none of ki67qp's."""

import hashlib
import shutil
import warnings

import pytest
import shapely

import ki67qp
from ki67qp.qupath.java import java


def start_qupath():
    try:
        java()
    except ki67qp.Ki67Error as error:
        pytest.skip(f"paquo finds no QuPath ({error.args[1]})")


def J(name):
    with warnings.catch_warnings(action="ignore"):
        from paquo.java import JClass

    return JClass(name if name.startswith(("java", "org", "groovy")) else f"qupath.lib.{name}")


def file(path):
    return J("java.io.File")(str(path))


def server_of(path):
    return J("images.servers.ImageServers").buildServer(file(path).toURI())


def new_project(folder, *servers):
    """A project of these servers, or of the files of these paths."""
    folder.mkdir()
    project = J("projects.Projects").createProject(file(folder), J("java.awt.image.BufferedImage"))
    for server in servers:
        server = server if hasattr(server, "getBuilder") else server_of(server)
        project.addImage(server.getBuilder()).setImageName(server.getMetadata().getName())
    project.syncChanges()
    return folder / "project.qpproj"


def load(path):
    return J("projects.ProjectIO").loadProject(file(path), J("java.awt.image.BufferedImage"))


def edit(path, change, number=0):
    """Call `change` with an image's hierarchy and save it, as a person in QuPath would."""
    entry = load(path).getImageList()[number]
    data = entry.readImageData()
    change(data.getHierarchy())
    entry.saveImageData(data)


def roi(shape):
    geometry = J("org.locationtech.jts.io.WKBReader")().read(shape.wkb)
    return J("roi.GeometryTools").geometryToROI(geometry, J("regions.ImagePlane").getDefaultPlane())


def path_class(name):
    return name and J("objects.classes.PathClass").fromString(name)


def draw(hierarchy, shape, class_name=None, name=None, parent=None):
    one = J("objects.PathObjects").createAnnotationObject(roi(shape), path_class(class_name))
    one.setName(name)
    (parent or hierarchy.getRootObject()).addChildObject(one)
    hierarchy.fireHierarchyChangedEvent(None)
    return one


def shape_of(one):
    writer = J("org.locationtech.jts.io.WKBWriter")()
    return shapely.from_wkb(bytes(writer.write(one.getROI().getGeometry())))


def is_own(one):
    return str(one.getID()).startswith("6b693637")


def own(hierarchy, class_name):
    """ki67qp's objects of a class, the largest first."""
    found = (o for o in hierarchy.getObjects(None, None) if is_own(o))
    return sorted(
        (o for o in found if str(o.getPathClass()) == class_name),
        key=lambda o: -o.getROI().getArea(),
    )


def described(hierarchy):
    """Each object's facts, by its ID."""

    def facts(one):
        parent = one.getParent()
        return {
            "own": is_own(one),
            "type": str(one.getClass().getSimpleName()),
            "name": one.getName() and str(one.getName()),
            "classification": one.getPathClass() and str(one.getPathClass()),
            "locked": bool(one.isLocked()),
            "parent": None if parent.isRootObject() else str(parent.getID()),
            "area": float(one.getROI().getArea()),
            "centroid": [one.getROI().getCentroidX(), one.getROI().getCentroidY()],
            "measurements": {str(k): repr(float(v)) for k, v in one.getMeasurements().items()},
        }

    return {str(o.getID()): facts(o) for o in hierarchy.getObjects(None, None) if o.hasROI()}


def objects(path, number=0):
    return described(load(path).getImageList()[number].readHierarchy())


def theirs(found):
    """A person's objects, without the measurements that ki67qp adds."""
    return {
        key: one
        | {"measurements": {k: v for k, v in one["measurements"].items() if "ki67qp" not in k}}
        for key, one in found.items()
        if not one["own"]
    }


def hashes(folder):
    """Of each file of a project but ki67qp's own."""
    files = (
        p for p in folder.rglob("*") if p.is_file() and "ki67qp" not in str(p.relative_to(folder))
    )
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def fixture_copy(shared, version, name, folder):
    shutil.copytree(
        shared / "qupath" / version / name, folder / name, copy_function=shutil.copyfile
    )
    for path in [folder / name, *(folder / name).rglob("*/")]:
        path.chmod(0o755)
    return folder / name / "project.qpproj"
