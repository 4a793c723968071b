"""Build a classifier's export with the host's compiler, and run rows through it."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysec.ir.interface import Role

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror")
SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")


class HostRun(NamedTuple):
    index: np.ndarray
    scores: np.ndarray  # zero where the index is -1
    proba: np.ndarray  # no columns if the model has no probabilities


def has_proba(bundle):
    return bundle.manifest.interface.find(Role.PROBABILITIES) is not None


def cmsis_nn_arguments(bundle):
    if not (files := bundle.manifest.details.get("cmsis_nn_sources")):
        return []
    from tinysec.run.cmsis_nn import source_tree

    tree = source_tree(None)
    return ["-w", "-isystem", tree / "Include", *(tree / "Source" / file for file in files)]


def run_on_host(bundle, rows, flags=(*STRICT, *SANITIZE), compiler="gcc"):
    """Also checks the self-test, and that every entry point gives the same class."""
    manifest = bundle.manifest
    with tempfile.TemporaryDirectory() as folder:
        for name, text in bundle.sources.items():
            Path(folder, name).write_text(text, encoding="utf-8")
        program = Path(folder, "host-driver")
        defines = {
            "HEADER": f'"{manifest.name}.h"',
            "API(x)": f"{manifest.name}_##x",
            "MACRO(x)": f"{manifest.name.upper()}_##x",
            "HAS_PROBA": int(has_proba(bundle)),
        }
        command = [compiler, *flags, *(f"-D{key}={value}" for key, value in defines.items())]
        command += ["-I", folder, *Path(folder).glob("*.c"), Path(__file__).with_suffix(".c")]
        subprocess.run([*command, *cmsis_nn_arguments(bundle), "-o", program], check=True)
        data = np.asarray(rows, np.float32).tobytes()
        output = subprocess.run([program], input=data, stdout=subprocess.PIPE, check=True).stdout
    classes = len(bundle.model.classes) if has_proba(bundle) else 0
    record = [("index", "i4"), ("scores", "i8", (manifest.n_scores,)), ("proba", "f4", (classes,))]
    results = np.frombuffer(output, record)
    return HostRun(results["index"], results["scores"], results["proba"])


def assert_bit_exact(bundle, rows, **build):
    ran = run_on_host(bundle, rows, **build)
    reference = bundle.run(rows)
    np.testing.assert_array_equal(ran.index, reference.index)
    np.testing.assert_array_equal(ran.scores[ran.index >= 0], reference.scores[ran.index >= 0])
    return ran
