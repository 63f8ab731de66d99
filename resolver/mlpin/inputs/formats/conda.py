"""conda's environment.yml and listings, as the packages on the Python index that they stand for."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mlpin.errors import InputError, Location
from mlpin.inputs.formats.draft import Draft
from mlpin.inputs.formats.requirements import COMMENT, read_line
from mlpin.inputs.model import Wanted
from mlpin.inputs.requirement import hull, valid_specifier
from mlpin.inputs.text import MAX_DEPTH, too_deep
from mlpin.matrix.rule import canonical

if TYPE_CHECKING:
    from yaml import Node

MAX_ALIASES = 20

_RENAMED = {
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "torchtriton": "triton",
    "brotli-python": "brotli",
    "matplotlib-base": "matplotlib",
    "msgpack-python": "msgpack",
    "opencv": "opencv-python",
    "py-opencv": "opencv-python",
    "py-xgboost": "xgboost",
    "pyg": "torch-geometric",
    "pyqt": "pyqt5",
    "pytables": "tables",
    "python-duckdb": "duckdb",
    "python-fastjsonschema": "fastjsonschema",
    "python-flatbuffers": "flatbuffers",
    "python-graphviz": "graphviz",
    "python-tzdata": "tzdata",
    "python-xxhash": "xxhash",
    "pytorch-cluster": "torch-cluster",
    "pytorch-scatter": "torch-scatter",
    "pytorch-sparse": "torch-sparse",
    "seaborn-base": "seaborn",
}
# For entries without a build string, which would tell. `xxhash`, `tzdata` and `graphviz` are the C library,
# the data and the program; the Python packages of those names are renamed above.
_NATIVE = re.compile(
    r"-.*|lib(?!rosa|cst|sass|tmux).*|cuda(?!-python|-bindings|-pathfinder).*|cudnn|nccl|mkl.*|.*blas(-devel)?"
    r"|(gcc|gxx|gfortran|clang|clangxx|binutils|ld|sysroot|kernel-headers)(-.*)?|.*compilers?|.*-openmp|.*-mutex"
    r"|(aws|xorg|font|fonts|qt|vc|vs20[0-9]+)(-.*)?|.*-cpp|mamba"
    r"|bzip2|c-ares|ca-certificates|curl|expat|ffmpeg|fontconfig|freetype|gettext|gflags|giflib|git|git-lfs|glib|glog"
    r"|gmp|gnutls|graphviz|hdf5|icu|jpeg|keyutils|krb5|lame|lcms2|lerc|lz4-c|make|mpc|mpfr|mpi|mpich|ncurses|nettle"
    r"|nodejs|openh264|openjpeg|openmpi|openssl|orc|pandoc|pcre2?|perl|pkg-config|pthread-stubs|re2|readline|rust"
    r"|s2n|sleef|snappy|sqlite|tbb|tk|tzdata|ucrt|utf8proc|x26[45]|xxhash|xz|yaml|zeromq|zlib(-ng)?|zstd|cpuonly"
)
_PYTHON_BUILD = re.compile(r"(?<![a-z])py(?:[0-9h_*]|$)")
# Their build string may name a Python, yet they stand for nothing on the Python index.
_CONDA_ONLY = re.compile(r"numpy-base|pyarrow-core|cpython|python-(abi|gil)|mkl-.*|pytorch-cuda|conda(-.*)?|libtorch")
_SPEC = re.compile(r"(?:\S*::)?([\w.-]+)\s*([^\[]*)(?:\[(.*)\])?")
_CLAUSE = re.compile(r"([<>!~=]=?|)([^,]+)")


def read_environment_yml(draft: Draft, path: Path, text: str) -> None:
    if "dependencies" not in text:  # such as the settings of a reinforcement-learning environment
        draft.skip(path.name, "has no `dependencies:`, so it is not a conda environment", Location(str(path)))
        return
    import yaml

    def at(node: Node) -> Location:
        return Location(str(path), node.start_mark.line + 1)

    def items(node: Node | None, key: str) -> list[Node]:
        if not isinstance(node, yaml.MappingNode):
            raise InputError(f"expected `{key}:` with a list below it", at(node) if node else Location(str(path)))
        lists = [value for name, value in node.value if name.value == key and value.value != ""]
        if stranger := next((value for value in lists if not isinstance(value, yaml.SequenceNode)), None):
            raise InputError(f"`{key}` must be a list", at(stranger))
        return [item for value in lists for item in value.value]

    for_pip = []
    for entry in items(_compose(text, path), "dependencies"):
        if not isinstance(entry, yaml.ScalarNode):
            for_pip += items(entry, "pip")
        elif entry.value:
            add_spec(draft, entry.value, at(entry))
    from_conda, draft.requirements = draft.requirements, []
    for entry in for_pip:
        if not isinstance(entry, yaml.ScalarNode):
            raise InputError("an entry under `pip` must be a requirement; quote one that holds a colon", at(entry))
        read_line(draft, COMMENT.sub("", entry.value).strip(), at(entry))
    # pip runs second, and replaces what conda installed unless any version will do.
    replaced = {wanted.name for wanted in draft.requirements if wanted.pin or wanted.url}
    if any(wanted.name == "torch" for wanted in from_conda) and "torch" not in replaced:
        draft.index_options = [option for option in draft.index_options if "pytorch.org" not in option]
    else:
        draft.torch_backends.clear()
    draft.requirements[:0] = [wanted for wanted in from_conda if wanted.name not in replaced]


def read_conda_list(draft: Draft, path: Path, text: str) -> None:
    """`conda list`, also with `--export` or `--explicit`."""
    draft.listing = bool(re.search(r"^#\s(packages in environment|This file may be used)|Name\s+Version", text, re.M))
    for number, line in enumerate(text.split("\n"), 1):
        where, line = Location(str(path), number), COMMENT.sub("", line).strip()
        if archive := re.search(r"/([^/]+)\.(?:conda|tar\.bz2)(?:#\w+)?$", line):
            words = archive[1].rsplit("-", 2)
        else:
            words = line.replace("=", " ").split()
        if len(words) >= 2 and re.fullmatch(r"[\w.-]+", words[0]) and words[1][0].isdigit():
            _add(draft, words[0], f"=={words[1]}", "".join(words[2:3]), where)
        elif words and words[0] not in ("Name", "@EXPLICIT") and any(map(str.isalnum, line)):
            draft.skip(line, "not a row of the listing", where)
    if not any(wanted.name == "torch" for wanted in draft.requirements) or re.search(r"^\s*torch[ =]", text, re.M):
        draft.torch_backends.clear()


def add_spec(draft: Draft, spec: str, where: Location) -> None:
    """One match specification: `pytorch=2.1.0=py3.10_cuda12.1*`, `numpy>=1.24,<2`, `conda-forge::numpy 1.26.*`."""
    if not (parsed := _SPEC.fullmatch(spec.strip())):
        draft.skip(spec, "not a conda package that mlpin can read", where)
        return
    bracketed = re.search(r"""version=["']?([^"']*)""", parsed[3] or "")
    given = " ".join((bracketed[1] if bracketed else parsed[2]).split())
    versions, *build = re.split(r"\s+|(?<=[\w*])=", re.sub(r"\s*([<>!~=,|])\s*", r"\1", given))
    sides = [
        ",".join(_clause(operator, version, bool(build)) for operator, version in _CLAUSE.findall(side))
        for side in versions.split("|")
    ]
    _add(draft, parsed[1], hull(sides), "".join(build[:1]), where)


def _clause(operator: str, version: str, has_build: bool) -> str:
    release = version.rstrip("*").rstrip(".")
    if not release:
        return ""
    # `=1.2` means 1.2.*, though not before a build string. With three parts, that is in practice one release.
    fuzzy = version.endswith("*") or (operator == "=" and not has_build and release.count(".") < 2)
    if operator in ("", "=", "==", "!="):
        return f"{'!=' if operator == '!=' else '=='}{release}{'.*' if fuzzy else ''}"
    return operator + release


def _add(draft: Draft, given: str, versions: str, build: str, where: Location) -> None:
    name, specifier = canonical(given), valid_specifier(versions)
    number = re.search(r"([0-9]+)\.([0-9]+)", versions)
    from_pip = build in ("pypi_0", "dev_0", "<pip>")
    if backend := _backend(name, number, build):
        draft.torch_backends.append(("", backend))
    if name == "python":
        exact = number and versions.startswith("==")
        draft.python = f"=={number[0]}.*" if number and exact else specifier or ""
    elif not from_pip and name not in _RENAMED and _is_native(name, build):
        draft.skip(given, "dropped: a conda package with no counterpart on the Python index", where)
    elif specifier is None:
        draft.skip(given + versions, "dropped: its version is not a Python version", where)
    else:
        if not from_pip and name in _RENAMED:
            draft.skip(given, f"read as {_RENAMED[name]}", where)
            name = _RENAMED[name]
        draft.requirements.append(Wanted(name=name, specifier=specifier, editable=build == "dev_0", where=where))


def _is_native(name: str, build: str) -> bool:
    if _CONDA_ONLY.fullmatch(name):
        return True
    if not build or "*" in build:
        return _NATIVE.fullmatch(name) is not None
    return not _PYTHON_BUILD.search(build)


def _backend(name: str, version: re.Match[str] | None, build: str) -> str | None:
    if name in ("cpuonly", "pytorch-cpu") or (name == "pytorch" and "cpu" in build):
        return "cpu"
    if name in ("pytorch-cuda", "cudatoolkit") and version:
        return f"cu{version[1]}{version[2]}"
    if name == "pytorch" and (cuda := re.search(r"cuda([0-9]{1,2})\.?([0-9])(?![0-9])", build)):
        return f"cu{cuda[1]}{cuda[2]}"
    return None


def _compose(text: str, path: Path) -> Node | None:
    """Nodes, not values: they have line numbers, and leave `3.10` as it was written."""
    import yaml

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    depth = aliases = 0
    try:
        for event in yaml.parse(text, loader):  # first, since composing recurses, in C
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_DEPTH or aliases > MAX_ALIASES:
                where = Location(str(path), event.start_mark.line + 1 if event.start_mark else None)
                raise (
                    too_deep(where) if depth > MAX_DEPTH else InputError(f"has more than {MAX_ALIASES} aliases", where)
                )
        root: Node | None = yaml.compose(text, loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise InputError(f"not valid YAML: {error.problem}", Location(str(path), line)) from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}", Location(str(path))) from None
    return root
