"""What the notebooks share: installing, a folder for their work, and running commands."""

from __future__ import annotations

import codecs
import glob
import html
import importlib.util
import os
import pathlib
import subprocess
import sys
from typing import Any

from IPython import display

PROJECT = pathlib.Path(__file__).resolve().parent.parent
# The last TensorFlow that is built for TPUs.
_TPU_PACKAGE = "tensorflow-tpu==2.20.0"
_LIBTPU = "https://storage.googleapis.com/libtpu-tf-releases/index.html"


def has_tpu() -> bool:
    return bool(glob.glob("/dev/accel[0-9]*") or glob.glob("/dev/vfio/[0-9]*"))


def start(keep_on_drive: bool, simulator: bool = True) -> None:
    """Installs what is missing, and moves to the folder that takes the data and the runs."""
    work = pathlib.Path("crl-keras-work").absolute()
    if keep_on_drive:
        work = pathlib.Path("/content/drive/MyDrive", work.name)
    work = pathlib.Path(os.environ.setdefault("CRL_KERAS_WORK", str(work)))
    if keep_on_drive and not work.is_relative_to("/content/drive"):
        raise RuntimeError(f"The work so far is in {work}. Restart the session to use Drive.")
    work.mkdir(exist_ok=True)
    os.chdir(work)
    os.environ["TFDS_DATA_DIR"] = str(work / "data")
    if not all(map(importlib.util.find_spec, ["crl_keras", *["panda_gym"] * simulator])):
        _install(work / "pip", simulator)
    if has_tpu() and (library := importlib.util.find_spec("libtpu")):
        os.environ["NEXT_PLUGGABLE_DEVICE_USE_C_API"] = "true"
        plugin = pathlib.Path(str(library.origin)).with_name("libtpu.so")
        os.environ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"] = str(plugin)


def _install(cache: pathlib.Path, simulator: bool) -> None:
    print("Installing. The first time takes up to a quarter of an hour.")
    pip = ("pip", "install", "--quiet", f"--cache-dir={cache}")
    if simulator:
        # PyBullet is compiled, and must find NumPy then. The cache keeps the result.
        os.environ["CFLAGS"] = os.environ["CXXFLAGS"] = "-O3 -DNDEBUG"
        _python(*pip, "--no-build-isolation", "pybullet")
    extras = ",".join(["simulator"] * simulator + ["gpu"] * os.path.exists("/dev/nvidiactl"))
    _python(*pip, f"{PROJECT}[{extras}]", *["tensorflow==2.20.*"] * has_tpu())
    if has_tpu():
        # Both packages own the folder `tensorflow`. The second brings the libtpu that it needs.
        _python("pip", "uninstall", "--quiet", "--yes", "tensorflow")
        _python(*pip, _TPU_PACKAGE, f"--find-links={_LIBTPU}")
    importlib.invalidate_caches()


def _python(module: str, *arguments: str) -> None:
    """Shows the output as it comes. Stopping the cell lets the command save its work first."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        bufsize=0,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout
        try:
            while output := process.stdout.read(4096):
                print(decoder.decode(output), end="", flush=True)
        except KeyboardInterrupt:
            process.terminate()
            process.communicate()
            raise
    if process.returncode:
        raise RuntimeError(f"{module} failed, for the reason above.")


def run(command: str, **flags: Any) -> None:
    """`python -m crl_keras.COMMAND --FLAG=VALUE`, in a process that frees the accelerator after."""
    if command in {"train", "reproduce"} and pathlib.Path.cwd().is_relative_to("/content/drive"):
        # A checkpoint that is deleted goes to Drive's trash, and still counts against the quota.
        flags.setdefault("checkpoint_seconds", 1800)
    _python(f"crl_keras.{command}", *(f"--{name}={value}" for name, value in flags.items()))


def train(model_dir: str, **flags: Any) -> None:
    """Starts the run or goes on with it, unless it is finished."""
    if pathlib.Path(model_dir, "report.html").exists():
        print(f"{model_dir} is finished. For other settings, choose another folder.")
    else:
        run("train", model_dir=model_dir, **flags)


def show(page: str) -> None:
    """Shows one of the self-contained reports."""
    text = html.escape(pathlib.Path(page).read_text(encoding="utf-8"))
    frame = f'<iframe sandbox srcdoc="{text}" style="width: 100%; height: 900px; border: 0">'
    display.display(display.HTML(f"<div>{frame}</iframe></div>"))
