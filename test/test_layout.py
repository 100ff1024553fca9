"""The folders import in one direction only, and all of them are packaged."""

import ast
import sys
import tomllib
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
LIBRARIES = {"PIL", "circle_schema", "flatbuffers", "google", "llvmlite", "ml_dtypes", "numpy"}
LIBRARIES |= {"blake3", "cramjam", "onnx", "re2", "xdsl", "lowerline", *sys.stdlib_module_names}


def imports(path):
    """The dotted name of everything that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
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
