"""What PyBullet does not make of a URDF by itself: its ROS packages, and its mimic joints."""

from __future__ import annotations

import os
import pathlib
from xml.etree import ElementTree

from crl_keras.errors import InputError


def find(urdf: pathlib.Path, name: str) -> pathlib.Path | None:
    """The file that a URDF names, sought from each folder above it and in ROS_PACKAGE_PATH.

    A package's folder is often renamed, so `package://NAME/PATH` is also sought as `PATH`.
    """
    whole = name.split("://")[-1]
    ros = [pathlib.Path(p) for p in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if p]
    places = [folder / whole for folder in (*urdf.parents, *ros)]
    if name.startswith("package://"):
        package, _, within = whole.partition("/")
        places += [folder / within for folder in urdf.parents]
        places += [p / within for folder in urdf.parents[:4] for p in folder.glob(f"{package}?*")]
    return next((place for place in places if place.is_file()), None)


def resolved(urdf: pathlib.Path) -> bytes:
    """The URDF, with the whole path of each mesh and texture."""
    root = ElementTree.parse(urdf).getroot()
    for element in root.iterfind(".//*[@filename]"):
        if file := find(urdf, element.attrib["filename"]):
            element.set("filename", str(file))
        elif element.tag == "mesh":
            raise InputError(
                f"{urdf} needs {element.attrib['filename']}. Are its mesh files in place?"
            )
    return ElementTree.tostring(root, "utf-8")


def mimics(urdf: pathlib.Path) -> dict[str, tuple[str, float, float]]:
    """For each joint that follows another: that one, the multiplier and the offset."""
    return {
        joint.attrib["name"]: (
            mimic.attrib["joint"],
            float(mimic.get("multiplier", 1)),
            float(mimic.get("offset", 0)),
        )
        for joint in ElementTree.parse(urdf).iterfind("joint")
        for mimic in joint.iterfind("mimic")
    }
