"""Packaging. `flags/` is installed inside `crl_keras`, since its own name is taken on PyPI."""

import pathlib
import re

import setuptools

HERE = pathlib.Path(__file__).parent
(VERSION,) = re.findall(r'VERSION = "(.+)"', (HERE / "crl_keras/settings/__init__.py").read_text())
LAYERS = ("regime", "preset", "method", "architecture")
FLAG_FOLDERS = [f"crl_keras.flags.{layer}" for layer in LAYERS]
SIMULATOR = ["panda-gym>=3.0.7", "pybullet>=3.2.7", "trimesh>=5.2"]
# The `tfds` command does not start without these. Their pins clash with Colab's packages.
BEAM = ["apache-beam>=2.79", "mlcroissant>=1.1"]

setuptools.setup(
    name="crl-keras",
    version=VERSION,
    description="A robot's joint state from camera images, with no joint labels",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    # Development is on 3.14. 3.13 is allowed only because TensorFlow's TPU build, which the Colab
    # notebooks need, stops there.
    python_requires=">=3.13",
    packages=[*setuptools.find_packages(include=["crl_keras*", "tfds_builders*"]), *FLAG_FOLDERS],
    package_dir={name: "/".join(name.split(".")[1:]) for name in FLAG_FOLDERS},
    package_data={"": ["*.flags", "*.html", "*.csv", "*.md", "*.bib", "TAGS.txt", "py.typed"]},
    # Each bound is the release that is tested. Those that are marked are older, and were tested
    # together on Python 3.13 (docs/hardware.md).
    install_requires=[
        "absl-py>=2.5",
        "ai-edge-litert>=2.5",
        "av>=19.2",
        "etils>=1.15",
        "filelock>=4.7",
        "huggingface-hub>=1.33",  # Colab's other packages need it.
        "importlib_resources>=7.1",  # TFDS needs it, and does not say so.
        "isal>=1.9",
        "jinja2>=3.1.6",
        "joblib>=1.6",
        "keras>=3.16",
        "matplotlib>=3.10",  # A Colab kernel has it loaded, as it has NumPy and Pillow.
        "numba>=0.68",
        "numpy>=2.1.3",  # Colab
        "opencv-python-headless>=5.1",
        "pillow>=13.0",  # Colab
        "protobuf>=6.31.1",  # TFDS does not import with less.
        "pyarrow>=26",
        "rosbags>=0.11.11",
        "safetensors>=0.8",
        "scikit-learn>=1.10",
        "scipy>=1.18",
        "tensorboard>=2.20",  # The TPU build
        "tensorflow>=2.20",  # The TPU build stops at 2.20.
        "tensorflow-datasets>=4.9.10",
        "tqdm>=4.70",
    ],
    extras_require={
        "simulator": SIMULATOR,
        "beam": BEAM,
        "gpu": ["tensorflow[and-cuda]; sys_platform == 'linux'"],
        "test": [
            *SIMULATOR,
            *BEAM,
            "build>=1.6",
            "hypothesis>=6.179",
            "import-linter>=2.18",
            "ipykernel>=7.4",
            "mypy>=2.5",
            "nbclient>=0.11",
            "psutil>=7.2",
            "pytest>=9.2",
            "pytest-xdist>=3.9",
            "pyyaml>=6",
            "ruff>=0.17",
            "setuptools>=84",
            "types-pyyaml",
        ],
    },
)
