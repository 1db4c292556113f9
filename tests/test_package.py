"""The package as a whole: its public names, its layers, its build and its data."""

import ast
import os
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import simdla
from simdla import _build, _bundled

ROOT = Path(__file__).resolve().parent.parent

# From the top down. A part may import from its own layer and from those below.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__", "_build"},
    {"studies", "measure", "formats"},
    {"simulation", "scenarios", "results"},
    {"schedulers"},
    {"engine"},
    {"algorithms"},
    {"timing", "platform", "graph"},
    {"kernels"},
    {"errors", "limits", "units", "text", "_bundled", "_gc", "_html", "_signals"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}

PUBLIC = {
    "simdla": """Access Bounds Comparison Cores Explanation Gpu Graph GraphBuilder Kernel Link
        Network Platform Repetition Result Route RuntimeSettings Scheduler SimdlaError SimdlaWarning
        Tile Timing algorithms bounds bundled_platforms compare import_platform kernels load_graph
        load_platform plot_graph repeat save_graph save_platform save_trace save_transfers
        Replay replay GpuSpec gpu_models gpu_spec Stated Estimate estimate
        Counts count Traffic
        Runtime Job JobFailed JobResult Arrival poisson_arrivals load_arrivals
        Stream HighestRate highest_rate
        Counters Region read_counters
        schedulers simulate upward_ranks Validation validate
        Bench Roofline bench
        Port Ports ports
        Candidate MachineChoice Problem plan
        sweep plot_scaling plot_heatmap
        load_prices
        add_timings time_kernel calibrate Audit audit""",
    "simdla.algorithms": """gemm geqrf get getrf_nopiv lauum names poinv posv potrf potri potrs
        syrk trsm trtri""",
    "simdla.kernels": "Access Attributes Call Kernel Shape Traffic find get micro names",
    "simdla.schedulers": """Dm Dmda Dmdap Dmdar Dmdas Dmdasd Eager Fixed Heft HeteroPrio Lws Operand
        Prio Random Scheduler View Ws describe get names""",
}


def imported_modules(path):
    """Yield what a file imports, in functions too; `from a import b` counts as "a.b"."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def compiled_sources():
    """The files that setup.py compiles."""
    statements = ast.parse((ROOT / "setup.py").read_text(encoding="utf-8")).body
    (patterns,) = (
        ast.literal_eval(node.value)
        for node in statements
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "COMPILED"
    )
    assert all(any(ROOT.glob(pattern)) for pattern in patterns)
    return [path for each in patterns for path in ROOT.glob(each) if path.stem != "__init__"]


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_change_only_on_purpose(name):
    module = sys.modules[name]
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []


def test_imports_point_one_way():
    upward = []
    for path in (ROOT / "simdla").rglob("*.py"):
        part = path.relative_to(ROOT / "simdla").parts[0].removesuffix(".py")
        assert part in DEPTH, f"give simdla.{part} a layer"
        for module in imported_modules(path):
            package, target, *_ = [*module.split("."), "__init__"]
            if package == "simdla" and DEPTH.get(target, DEPTH["__init__"]) < DEPTH[part]:
                upward.append(f"{path.relative_to(ROOT)} imports {module}")
    assert upward == []


def test_compiled_modules_need_no_third_party_package():
    allowed = {*sys.stdlib_module_names, "simdla", "mypy_extensions"}
    used = {name.split(".")[0] for path in compiled_sources() for name in imported_modules(path)}
    assert used - allowed == set()


def test_a_build_is_wholly_compiled_or_not_at_all():
    for path in compiled_sources():
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        compiled = sys.modules[name].__file__.endswith(tuple(EXTENSION_SUFFIXES))
        assert compiled == _build.is_compiled(), name


@pytest.mark.skipif(os.environ.get("SIMDLA_COMPILE") != "1", reason="SIMDLA_COMPILE is not 1")
def test_the_compiled_build_is_the_one_under_test():
    assert _build.is_compiled(), f"{simdla.__file__} hides the compiled build"
    version = subprocess.check_output([sys.executable, "-m", "simdla", "--version"], text=True)
    assert "(compiled)" in version


@pytest.mark.parametrize("name", ["platforms", "calibration"])
def test_all_the_bundled_data_is_shipped(name):
    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}

    assert contents(_bundled.folder(name)) == contents(ROOT / name)


def test_types_are_shipped():
    assert Path(simdla.__file__).with_name("py.typed").is_file()
