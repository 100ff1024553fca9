"""The folders import in one direction only, and all of them are packaged."""

import ast
import sys
import tomllib
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "support": set(),
    "dialects": {"support"},
    "importers": {"support", "dialects"},
    "interp": {"support", "dialects"},
    "native": {"support", "dialects"},
    "lowering": {"support", "dialects", "interp"},
    "api": {"support", "dialects", "importers", "interp", "native", "lowering"},
    "tools": {"support", "dialects", "importers", "interp", "native", "lowering", "api"},
}
LOWERING = ["expr", "builder", "rules", "rewriting", "upstream", "passes", "cpu"]
LIBRARIES = {"PIL", "circle_schema", "flatbuffers", "google", "llvmlite", "ml_dtypes", "numpy"}
LIBRARIES |= {"blake3", "cramjam", "onnx", "pygraphviz", "re2", "xdsl", "lowerline"}
LIBRARIES |= {"farmhash", "siphashc", *sys.stdlib_module_names}


def imports(path, at_run_time=False):
    """The dotted name of everything that a file imports, inside functions too."""
    tree = ast.parse(path.read_text("utf-8"))
    if at_run_time:
        tree.body = [x for x in tree.body if not isinstance(x, ast.If)]  # TYPE_CHECKING
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_import_directions(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for name in imports(path):
            package, module, *_ = f"{name}.".split(".")
            if package == "lowerline":
                target = module if module in MAY_IMPORT else "api"
                assert target in MAY_IMPORT[folder] | {folder}, f"{path} imports {name}"


@pytest.mark.parametrize("folder", LOWERING)
def test_the_folders_of_lowering_import_only_earlier_ones(folder):
    allowed = LOWERING[: LOWERING.index(folder) + 1]
    for path in (ROOT / "lowering" / folder).rglob("*.py"):
        for name in imports(path, at_run_time=True):
            if name.startswith("lowerline.lowering.") and ".registry" not in name:
                assert name.split(".")[2] in allowed, f"{path} imports {name}"


def source_modules():
    """The path of each module, by its dotted name."""
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    parts = (path.relative_to(ROOT).with_suffix("").parts for path in paths)
    names = (".".join(["lowerline", *x[x[0] == "api" :]]).removesuffix(".__init__") for x in parts)
    return dict(zip(names, paths))


def test_no_import_cycles():
    """Imports inside functions and under TYPE_CHECKING count too."""
    modules = source_modules()

    def module_of(name):
        return name if name in modules or not name else module_of(name.rpartition(".")[0])

    graph = {name: {*map(module_of, imports(path))} - {""} for name, path in modules.items()}
    TopologicalSorter(graph).prepare()  # its error lists a cycle


def test_formats_share_rules_only_through_common():
    for path in (ROOT / "lowering/rules").glob("*/**/*.py"):
        own = path.relative_to(ROOT / "lowering/rules").parts[0]
        for name in imports(path):
            if name.startswith("lowerline.lowering.rules."):
                assert name.split(".")[3] in (own, "common", "registry"), f"{path} imports {name}"


def test_no_two_classes_have_one_name():
    """But for the ops of different dialects."""
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    trees = (ast.parse(path.read_text("utf-8")) for path in paths)
    names = Counter(
        x.name.lstrip("_") for tree in trees for x in tree.body if isinstance(x, ast.ClassDef)
    )
    assert [x for x, count in names.items() if count > 1 and not x.endswith("Op")] == ["Custom"]


def test_no_other_engine_is_imported():
    """Only the generators, which read other projects' schemas, may use those projects."""
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    for path in (path for path in paths if not path.name.startswith("generate_")):
        for name in imports(path):
            assert name.partition(".")[0] in LIBRARIES, f"{path} imports {name}"
            assert not name.startswith("onnx.reference"), f"{path} imports {name}"


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {path.parent for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")}
    names = {".".join(["lowerline", *path.relative_to(ROOT).parts]) for path in folders}
    assert {name.replace("lowerline.api", "lowerline") for name in names} == set(listed)
