import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (ROOT / "baconian/_version.py").read_text())[0]
# These sit at the top of the checkout, and inside the package once installed.
DATA = {"baconian.config_templates": "config_templates", "baconian.suites": "benchmark/suites"}

setup(
    name="baconian",
    version=VERSION,
    description="Reinforcement learning on TensorFlow static graphs",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[*find_packages(include=["baconian", "baconian.*"]), *DATA],
    package_dir={"baconian": "baconian", **DATA},
    package_data={
        "baconian": ["py.typed"],
        "baconian.config": ["format_1.json"],
        **{name: ["*.json"] for name in DATA},
    },
    install_requires=[
        "charset-normalizer>=3.3",
        "cloudpickle>=3",
        "filelock>=3.16",
        "gymnasium>=1.4,<2",
        "json5>=0.10",
        "jsonschema>=4.18",
        "matplotlib>=3.10",
        "numpy>=2.2,<2.6",  # TensorFlow 2.22 cannot be imported beside NumPy 2.6
        "pandas>=2.2",
        "platformdirs>=4",
        "psutil>=5.9",
        "pyarrow>=17",
        "scipy>=1.13",
        "setuptools>=69",  # tensorflow-probability imports distutils, which Python 3.12 dropped
        "tensorboard>=2.20",
        "tensorflow>=2.22,<2.23",
        "tensorflow-probability[tf]>=0.25,<0.26",
        "tqdm>=4.66",
        "typeguard>=4.4,<5",
    ],
    extras_require={
        "box2d": ["gymnasium[box2d]"],
        "mujoco": ["gymnasium[mujoco]"],
        "images": ["opencv-python-headless"],
        "atari": ["ale-py>=0.11", "opencv-python-headless"],
        "dm-control": ["shimmy[dm-control]>=2"],
        "bullet": ["pybullet-envs-gymnasium"],
        "video": ["av>=14", "gymnasium[classic-control]"],
        "envpool": ["envpool>=1.2"],
        "robotics": ["gymnasium-robotics>=1.4"],
        "ray": ["ray>=2.61,<3"],
        "minari": ["minari[hdf5]>=0.5.3", "pillow"],
        "wandb": ["wandb>=0.19.10"],
        "mlflow": ["mlflow>=3"],
        "onnx": ["tf2onnx>=1.17,<1.18", "onnxruntime>=1.20"],
        "tune": ["optuna>=4"],
        "docs": ["mkdocs>=1.6,<2", "mkdocs-material>=9.6", "mkdocstrings[python]>=0.29", "ruff"],
        "gpu": ["tensorflow[and-cuda]; sys_platform == 'linux'"],
        "dev": [
            "gymnasium[box2d]; python_version < '3.14'",  # Later ones would have to compile it.
            "gymnasium[mujoco]",
            "pygame-ce",
            "minari[hdf5]>=0.5.3",
            "ray>=2.61,<3",
            "ale-py>=0.11",
            "av>=14",
            "opencv-python-headless",
            "tf2onnx>=1.17,<1.18",
            "onnxruntime>=1.20",
            "wandb>=0.19.10",
            "mlflow-skinny>=3",
            "build",
            "hypothesis",
            "import-linter>=2.6",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ruff",
            "optuna>=4",
            "pandas-stubs",
            "types-jsonschema",
            "types-psutil",
            "types-tqdm",
        ],
    },
    entry_points={"console_scripts": ["baconian = baconian.cli:main"]},
)
