"""Causes from a missing name or keyword: the releases that have it, and who needs it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from mlpin.explain.history import History, Symbol
from mlpin.explain.lack import Lack, asker, is_asked_elsewhere
from mlpin.explain.model import Cause, dependants, distribution, imported_by, is_own
from mlpin.inputs.log import Failure
from mlpin.matrix.axis import Axis
from mlpin.matrix.wording import listed, releases, spans


def cause_of(symbol: Symbol, failure: Failure, needers: Sequence[str], history: History) -> Iterator[Cause]:
    """`needers` are the packages that are known to need it. Nothing if the known version has the symbol."""
    lack, package, axis = symbol.lack, symbol.package, history.matrix.axis(symbol.package)
    version = history.scene.versions.get(package, "")
    bit = axis.bit(version) if version else 0
    caller = asker(lack, failure, symbol.through or package)
    if symbol.has == axis.listed or _has_it(symbol, history) or caller == package or not (symbol.has or caller == ""):
        return
    if not symbol.has and lack.name[0].isupper() and (home := history.home(lack.name, failure)) not in (None, package):
        yield Cause(
            id="imported-from-elsewhere",
            kind="usage",
            packages=(package,),
            message=f"{lack.name} is a name of {home}, and no known release has {symbol.words}",
            remedy=f"Import it from {home}.",
            evidence="derived",
        )
    needers = [name for name in needers if name != package]
    if caller and needers and not is_asked_elsewhere(lack, failure, caller in history.matrix.knowledge.packages):
        caller = None
    if lack.form == "model":
        users, need = [], "This checkpoint has"
    elif caller is None:
        users = _likely_users(package, needers, failure, history) if not symbol.through else []
        need = f"{listed(users, last='or')} probably needs" if users else "Something uses"
    else:
        users, need = ([caller], f"{caller} needs") if caller else ([], "Your code uses")
    known = f"It is known to be in {package} {releases(axis, symbol.has)}." if symbol.has else ""
    never = f"No release from {axis.versions[0]} to {axis.versions[-1]} has it: it is misspelt, older, or from a fork."
    lacking = f"{package} {version}" if version else f"this {package}"
    yield Cause(
        id=f"{package}-lacks-{lack.name}",
        kind="version" if users or lack.form == "model" else "code",
        packages=tuple(dict.fromkeys(filter(None, (*users, symbol.through, package)))),
        message=f"{need} {symbol.words}, which {lacking} does not have",
        why=f"{symbol.through} inherits it from there. " * bool(symbol.through) + (known or never),
        fix=tuple(package + bounds for bounds in _nearest(axis, symbol.has, bit)),
        remedy=f"Or take a release of {listed(users, last='or')} from the time of this {package}." if users else "",
        evidence="derived",
        confirmed=bool(bit),
    )


def stale(symbol: Symbol, failure: Failure, history: History) -> Iterator[Cause]:
    """The package fails to import its own name, or one that its installed release has."""
    lack, package, scene, has_it = symbol.lack, symbol.package, history.scene, _has_it(symbol, history)
    if not (lack.is_imported and symbol.has and (has_it or asker(lack, failure, package) == package)):
        return
    own = f"{package} {scene.versions[package]} has" if has_it else f"{package} itself needs"
    if scene.log.from_notebook:
        how, remedy = "the kernel still holds modules of another release", "Restart the kernel."
    else:
        how = "the process saw files of another release, or of two at once"
        remedy = f"Check that it runs in this environment; then pip install --force-reinstall --no-deps {package}."
    yield Cause(
        id="stale-modules",
        kind="usage",
        packages=(package,),
        message=f"{own} {symbol.words}, so {how}",
        remedy=remedy,
        evidence="derived",
    )


def without_history(lack: Lack, failure: Failure, history: History) -> Iterator[Cause]:
    """Where the history does not reach, the error still shows which two packages do not fit."""
    covered = history.matrix.knowledge.packages
    if lack.is_imported and "partially initialized" not in failure.message:
        package, words = distribution(lack.top), f"{lack.owner}.{lack.name}"
    elif lack.form == "keyword" and "_" in lack.owner.strip("_") and "." not in lack.owner:
        package, words = history.home(lack.owner, failure) or "", f"{lack.owner}({lack.name}=...)"
    else:
        return
    caller = asker(lack, failure, package)
    if (
        not package
        or caller == package
        or not (package in covered or (caller in covered and lack.top not in sys.stdlib_module_names))
    ):
        return
    users = [caller] if caller else _likely_users(package, (), failure, history) if caller is None else []
    if not users and lack.is_imported and "." not in lack.owner:
        return  # the history holds every top module, so the name never existed
    yield Cause(
        id=f"{package}-lacks-{lack.name}",
        kind="version" if users else "code",
        packages=(*users, package),
        message=f"{listed(users, last='or') or 'The code'} uses {words}, which this {package} does not have",
        why=f"It was probably written for another release of {package}; which ones have the name is not known.",
        remedy="Take releases from the same time; `mlpin lock --as-of DATE` picks them.",
        evidence="signature",
    )


def _has_it(symbol: Symbol, history: History) -> bool:
    """A development version may be from before the name arrived."""
    version = history.scene.versions.get(symbol.package, "")
    return bool(version and ".dev" not in version and symbol.has & history.matrix.axis(symbol.package).bit(version))


def _likely_users(package: str, needers: Sequence[str], failure: Failure, history: History) -> list[str]:
    """At most two: of those known to need the name, and of those in play that build on its package."""
    versions, importers = history.scene.versions, imported_by(failure)
    if in_play := [name for name in needers if name in versions or name in importers]:
        return in_play[:2]
    builders = [] if is_own(failure) else dependants(package, versions, history.matrix.knowledge)
    lazy = dependants(package, importers, history.matrix.knowledge)
    return list(dict.fromkeys([*needers[:1], *builders, *needers[1:], *lazy]))[:2]


def _nearest(axis: Axis, has: int, bit: int) -> Iterator[str]:
    """Bounds for the stretches of releases that have it: the next below and the next above, or else the last."""
    at, stretches = bit.bit_length() - 1, spans(axis, has)
    around = [span for span in stretches if span[1] < at][-1:] + [span for span in stretches if span[0] > at][:1]
    for first, last in around if bit & axis.listed and around else stretches[-1:]:
        bounds = [f">={axis.versions[first]}"] * (first > 0)
        yield ",".join(bounds + [f"<{version}" for version in axis.versions[last + 1 : last + 2]])
