import pytest
from sklearn.linear_model import LogisticRegression

import tinysec
from tests.export.families import CMSIS_NN, FAMILIES, family
from tinysec.bench.layers import layer_costs, layers_by_address
from tinysec.bench.linking import link_export
from tinysec.bench.speed import profile
from tinysec.run.image import model
from tinysec.support.options import Options

pytestmark = pytest.mark.usefixtures("emulator")
QUICK = ("s8", "linear", "poly", "projected", "robust", "iq")


def costs(bundle, rows):
    manifest, program = bundle.manifest, link_export(bundle, Options())
    scopes, packed = layers_by_address(manifest, program.elf), model.pack_rows(manifest, rows[:4])
    found = profile(program, manifest.interface.timed[0], packed, False, scopes)
    cycles = {layer.name: layer.cycles for layer in layer_costs(manifest, found)}
    assert sum(cycles.values()) == pytest.approx(found.total.cycles, abs=0.1)
    return {name: value / found.total.cycles for name, value in cycles.items()}


@pytest.mark.parametrize(
    "name",
    [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in FAMILIES | CMSIS_NN],
)
def test_few_cycles_lie_outside_the_layers(name):
    assert costs(*family(name)).get("other", 0) < 0.12


def test_a_library_counts_for_the_layer_that_calls_it(table):
    estimator = LogisticRegression(max_iter=2000).fit(*table)
    found = costs(tinysec.compile(estimator, table[0], backend="cmsis-nn").bundle, table[0])
    assert found["dense1"] > 0.7
    assert {"input", "decide"} < set(found)


def test_the_debugging_information_changes_no_code(monkeypatch):
    def image():
        elf = link_export(family("poly")[0], Options()).elf
        return elf.path, [(section.address, section.data) for section in elf.sections]

    path, profiled = image()
    build = model.toolchain.build
    monkeypatch.setattr(
        model.toolchain,
        "build",
        lambda files, given, *more, **named: build(
            files, given | {"TINYSEC_PROFILED": "OFF"}, *more, **named
        ),
    )
    other_path, plain = image()
    assert other_path.stat().st_size < path.stat().st_size
    assert plain == profiled
