"""Tiny packages, held in memory, for the linker's tests."""

from textwrap import dedent

from mlpin.linker.declared import Declarations
from mlpin.linker.history import History
from mlpin.linker.link import Linker
from mlpin.linker.needs import Needs
from mlpin.linker.release import Release, Sources
from mlpin.linker.rules import claims, rules_of
from mlpin.linker.space import Space


def release(package, version, files):
    """`files` is the text of `__init__.py`, or texts by path within the package. None stands for a binary."""
    files = {"__init__.py": files} if isinstance(files, str) else files
    digests = {f"{package}/{path}": "" if text is None else dedent(text) + "\n" for path, text in files.items()}
    return Release(package, version, digests, Sources(str.encode))


def space_of(**packages):
    """Each package is a list of releases' files, which become 1.0, 2.0 and so on."""

    def history(package):
        return History([release(package, f"{at}.0", files) for at, files in enumerate(packages[package], 1)])

    return Space(packages, history)


def link(files, space, main=(), declares=None):
    """The rules for `app` 1.0."""
    declared = Declarations(space, declares or {}, {"lib", "packaging", *(declares or ())})
    linker = Linker(Needs(space), release("app", "1.0", files), declared, main, lambda _: None)
    found = claims(linker, [*linker.main_breaks(), *linker.other_breaks()])
    return list(rules_of("app", ["1.0"], {"1.0": found}))


def terms(rules):
    return [{name: term for name, term in rule.when.items() if name != "app"} for rule in rules]
