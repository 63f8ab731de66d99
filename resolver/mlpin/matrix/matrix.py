"""The knowledge as it applies to one target and one use: every rule, as masks over releases."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from mlpin.machine.builds import Unfit, choose_build
from mlpin.machine.model import Build, Target
from mlpin.matrix.axis import Axis, alternatives, bits
from mlpin.matrix.conditions import installs_on, marker_holds, on_build, on_target
from mlpin.matrix.knowledge import Knowledge
from mlpin.matrix.rule import ABSENT, BUILD_SUBJECTS, MACHINE_SUBJECTS, Rule

Versions = Mapping[str, str]
"""Package to version. An empty version means installed, at a version that is not known."""

Domains = dict[str, int]
"""The states still open to each package, as masks. An answer has one bit for each."""

UNINSTALLABLE = "install"
"""The entry point of a rule that stops a release from being installed or used at all."""
PREBUILT = "installation from a prebuilt binary"
"""A warning that is worth any detour, because the alternative is hours of compiling with a matching nvcc."""


class Conflict(NamedTuple):
    """A rule whose machine terms hold. It strikes when every package is in its mask."""

    rule: Rule
    masks: Mapping[str, int]
    fatal: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class Context:
    """What a particular check or lock adds to the knowledge."""

    seen: Versions = field(default_factory=dict)
    """The versions in play, which the catalog may lack."""
    uses: Collection[str] = ()
    """Entry points and features that the user's tasks or code reach."""
    extras: Mapping[str, Collection[str]] = field(default_factory=dict)
    overridden: Collection[str] = ()
    """Packages on which the user has overruled what others declare."""
    ignored: Collection[str] = ()
    """The ids of rules that the user has accepted."""
    rules: Collection[Rule] = ()
    """Read from the files of what is in play."""
    own_metadata: Collection[str] = ()
    """Packages whose seen release declares what `rules` says, whatever the catalog says."""
    own_links: Collection[str] = ()
    """Likewise, packages whose seen release was linked for `rules`."""
    builds: Mapping[str, Build | None] = field(default_factory=dict)
    """The build of the seen torch, where it is already settled."""


def comes_with_torch(name: str) -> bool:
    """Whether a package belongs to one build of torch on one platform, rather than to the project that lists it."""
    return (
        re.match(r"(nvidia-(?!ml-py)|cuda-(toolkit|bindings|pathfinder)$|(pytorch-)?triton(-rocm|-xpu)?$)", name)
        is not None
    )


def requires(package: str, releases: str, name: str, specifier: str) -> Rule:
    """A declared requirement, as the rule that forbids leaving it unmet."""
    return Rule(
        id=f"{package}-requires-{name}",
        when={package: releases, name: f"not {specifier}"},
        breaks=(UNINSTALLABLE,),
        why="",
        evidence="declared",
    )


class Matrix:
    def __init__(self, knowledge: Knowledge, target: Target, context: Context | None = None) -> None:
        self.knowledge, self.target, self.context = knowledge, target, context or Context()
        self._axes: dict[str, Axis] = {}
        self._builds: dict[int, Build | Unfit | None] = {}
        self._compiled: dict[tuple[int, int], Conflict | None] = {}
        self._declared: dict[int, Rule] = {}
        self._extra_rules: dict[str, list[Rule]] = {}
        for rule in self.context.rules:
            self._extra_rules.setdefault(rule.packages[0], []).append(rule)

    def axis(self, package: str) -> Axis:
        if package not in self._axes:
            self._axes[package] = self.knowledge.axis(package, self.context.seen.get(package, ""))
        return self._axes[package]

    def is_indirect(self, package: str) -> bool:
        return bool(self.knowledge.packages.get(package, {"indirect": True}).get("indirect"))

    def build(self, bit: int) -> Build | Unfit | None:
        """The build that goes with a release of torch: the settled one, or else the best for the target."""
        if bit not in self._builds:
            axis, seen = self.axis("torch"), self.context.seen.get("torch", "")
            if seen and bit == axis.bit(seen) and "torch" in self.context.builds:
                self._builds[bit] = self.context.builds["torch"]
            else:
                version = seen if seen and bit == axis.bit(seen) else axis.version(bit)
                self._builds[bit] = choose_build(version, self.target, self.knowledge)
        return self._builds[bit]

    def broken(self, versions: Versions, *, closed: bool) -> list[Conflict]:
        """The conflicts that strike. Only in a closed set is an unlisted package absent."""
        state = {name: self.axis(name).bit(version) for name, version in versions.items()}

        def possible(rule: Rule) -> bool:
            # A rule on the torch build speaks of a package's usual wheel, and vllm 0.21.0+cu129 is another.
            first = next(iter(rule.when))
            if first != "torch" and "+" in versions.get(first, "") and not BUILD_SUBJECTS.isdisjoint(rule.when):
                return False
            return all(
                subject in state
                or subject in MACHINE_SUBJECTS
                or subject in BUILD_SUBJECTS
                or (closed and (term.startswith("not ") or ABSENT in alternatives(term)))
                for subject, term in rule.when.items()
            )

        found = []
        for package, bit in state.items():
            for rule, shipped in self._rules(package, bit, outside=closed):
                conflict = possible(rule) and self._conflict(rule, shipped, state.get("torch", 0))
                if conflict and all(m & state.get(name, self.axis(name).absent) for name, m in conflict.masks.items()):
                    found.append(conflict)
        return found

    def conflicts(self, package: str, mask: int) -> Iterator[Conflict]:
        """The conflicts under which one of these releases of `package` breaks."""
        for rule, shipped in self._rules(package, mask, outside=False):
            if conflict := self._conflict(rule, shipped, self.axis("torch").listed):
                yield conflict

    def obstacles(self, package: str, mask: int) -> Iterator[Conflict]:
        """The conflicts between these releases and the target itself: no wheel, or no torch build that runs."""
        axis = self.axis(package)
        asked = [(1 << at, release) for at, release in enumerate(axis.releases) if mask >> at & 1]
        if lacking := sum(bit for bit, release in asked if not installs_on(release, self.target, axis.source_only)):
            release = axis.release(lacking)
            wheels = [row for row in release.wheels if row[0] == self.target.platform]
            offer = "; ".join(f"Python {pythons}" + (glibc and f" (glibc {glibc})") for _, glibc, pythons in wheels)
            why = f"{package} {release.version} " + (
                f"has wheels there for {offer}."
                if offer
                else f"requires Python {release.python}."
                if any(row[0] == "any" for row in release.wheels) or not release.wheels
                else "has no wheel for that platform."
            )
            when = {package: "*", "python": "*", "platform": self.target.platform}
            rule = Rule(id=f"{package}-no-wheel", when=when, breaks=(UNINSTALLABLE,), why=why, evidence="declared")
            yield Conflict(rule, {package: lacking}, True)
        for bit, _ in asked if package == "torch" else ():
            if not bit & lacking and isinstance(build := self.build(bit), Unfit):
                why = f"{build.reason[0].upper()}{build.reason[1:]}."
                when = {"torch": "*", "gpu": "*"}
                rule = Rule(id="torch-no-build", when=when, breaks=(UNINSTALLABLE,), why=why, evidence="reported")
                yield Conflict(rule, {"torch": bit}, True)

    def _rules(self, package: str, mask: int, *, outside: bool) -> Iterator[tuple[Rule, bool]]:
        """Each rule that concerns these releases, and whether it is shipped knowledge.

        `outside` includes what they require of packages that are neither covered nor in play.
        """
        axis, extras = self.axis(package), self.context.extras.get(package, ())
        if package not in self.context.own_metadata or mask != self._seen(package):
            for need in self.knowledge.catalog(package).requires:
                matters = outside or need.name in self.knowledge.packages or need.name in self.context.seen
                applies = matters and (not need.extra or need.extra in extras) and axis.mask(need.releases) & mask
                if applies and marker_holds(need.marker, self.target):
                    if id(need) not in self._declared:
                        self._declared[id(need)] = requires(package, need.releases, need.name, need.specifier)
                    yield self._declared[id(need)], True
        for shipped, rules in ((True, self.knowledge.rules(package)), (False, self._extra_rules.get(package, []))):
            for rule in rules:
                if axis.mask(rule.when.get(package, "*")) & mask:
                    yield rule, shipped

    def _conflict(self, rule: Rule, shipped: bool, torches: int) -> Conflict | None:
        """`torches` are the releases of torch whose builds are worth working out."""
        on_builds = not BUILD_SUBJECTS.isdisjoint(rule.when) or (rule.evidence == "declared" and "torch" in rule.when)
        key = id(rule), torches * on_builds
        if key not in self._compiled:
            self._compiled[key] = self._compile(rule, shipped, torches)
        return self._compiled[key]

    def _compile(self, rule: Rule, shipped: bool, torches: int) -> Conflict | None:
        masks: dict[str, int] = {}
        machine = {}
        for subject, term in rule.when.items():
            if subject in MACHINE_SUBJECTS:
                machine[subject] = term
            elif subject in BUILD_SUBJECTS:
                masks["torch"] = masks.get("torch", -1) & self._built(subject, term, torches)
            else:
                masks[subject] = masks.get(subject, -1) & self.axis(subject).mask(term)
        certain = on_target(machine, self.target) if machine else True
        if rule.evidence == "declared" and len(masks) == 2:
            package, needed = masks
            if needed in self.context.overridden:
                masks[needed] &= self.axis(needed).absent
            if shipped:
                masks[package] &= ~self._undeclared(package)
                if package == "torch" and comes_with_torch(needed):
                    # The catalog speaks for the default index's wheel; other CUDA builds share only its triton.
                    alike = ("cuda", "*") if needed == "triton" else ("backend", "pypi")
                    masks["torch"] &= self._built(*alike, torches)
        elif shipped and rule.evidence == "derived":
            for package in masks.keys() & self.context.own_links:
                masks[package] &= ~self._seen(package)
        if (
            certain is False
            or not all(masks.values())
            or (rule.id in self.context.ignored and rule.evidence != "declared")
        ):
            return None
        return Conflict(rule, masks, certain is True and self._is_reached(rule))

    def _built(self, subject: str, term: str, torches: int) -> int:
        builds = ((bit, self.build(bit)) for bit in bits(torches & self.axis("torch").listed))
        return sum(bit for bit, build in builds if not isinstance(build, Unfit) and on_build(subject, term, build))

    def _seen(self, package: str) -> int:
        return self.axis(package).bit(self.context.seen.get(package, ""))

    def _undeclared(self, package: str) -> int:
        """The states of a package for which the catalog's requirements do not speak."""
        axis, seen = self.axis(package), self._seen(package)
        foreign = package in self.context.own_metadata or (seen & axis.listed and not axis.release(seen).date)
        return axis.unknown | (seen if foreign else 0)

    def _is_reached(self, rule: Rule) -> bool:
        return not self._reached.isdisjoint(rule.breaks) or is_import(rule)

    @cached_property
    def _reached(self) -> set[str]:
        main = [entry for package in self.knowledge.packages.values() for entry in package.get("main", ())]
        return {UNINSTALLABLE, *main, *_with_parents(self.context.uses)}


def is_import(rule: Rule) -> bool:
    """Whether a rule breaks the very import of its package."""
    if rule.evidence == "derived":  # the linker names modules as they are spelt, and never a feature
        return any(entry.isidentifier() for entry in rule.breaks)
    return rule.packages[0].replace("-", "_") in rule.breaks


def _with_parents(names: Iterable[str]) -> Iterator[str]:
    """Whoever uses `transformers.models.gptj.GPTJModel` uses `transformers.models.gptj`."""
    for name in names:
        yield from accumulate(name.split("."), "{}.{}".format)
