"""A task: what someone wants to do, the packages it takes, and how to prove that it works."""

from __future__ import annotations

from dataclasses import dataclass

from mlpin.errors import Location
from mlpin.tables import Table


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    """Stored as `tasks/<name>.toml`, or under `[tool.mlpin.task.<name>]`."""

    name: str
    summary: str
    requires: tuple[str, ...]
    """Requirements. A bound may end in `# reason`, which the lock shows beside the pin."""
    uses: tuple[str, ...] = ()
    """Entry points and features that the task reaches: a rule that breaks one of them is an error."""
    probes: tuple[str, ...] = ()
    """Names of shipped probes, all of which must pass."""
    command: tuple[str, ...] = ()
    """A user's own probe, as the words of a command that exits 0 when the task works."""
    checkout: str = ""
    """A package, as `name==version`, that the user adds from their own source. Its rules count; it is not locked."""
    note: str = ""
    """What to do after installing, and what the probes cannot show."""

    @property
    def command_probe(self) -> str:
        """The name under which a pass of `command` is recorded. A changed command has not run."""
        return f"$ {' '.join(self.command)}"

    def bounds(self) -> list[tuple[str, str]]:
        """Each requirement, and the reason for its bound or an empty string."""
        parts = (line.partition(" #") for line in self.requires)
        return [(requirement.strip(), reason.strip()) for requirement, _, reason in parts]


def read_task(name: str, data: object, where: Location) -> Task:
    table = Table(data, where, f"task {name!r}", set(Task.__slots__) - {"name"})
    return Task(
        name=name,
        summary=table.text("summary", ""),
        requires=table.texts("requires"),
        uses=table.texts("uses"),
        probes=table.texts("probes"),
        command=table.texts("command"),
        checkout=table.text("checkout", ""),
        note=table.text("note", ""),
    )
