"""Node types, relations and the metapaths through them."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from aghe.errors import AgheError, nearest

REVERSE = "rev_"


@dataclass(frozen=True)
class Step:
    """A relation, followed forwards or backwards."""

    relation: str
    backwards: bool
    start: str
    end: str
    undirected: bool = False

    @property
    def name(self) -> str:
        return REVERSE + self.relation if self.backwards else self.relation

    def reversed(self) -> "Step":
        return self if self.undirected else Step(self.relation, not self.backwards, self.end, self.start)


Metapath = tuple[Step, ...]


def path_name(path: Metapath) -> str:
    return ">".join(step.name for step in path)


def rotations(cycle: Metapath) -> list[Metapath]:
    """The same cycle, entered at each of its steps."""
    return list(dict.fromkeys(cycle[index:] + cycle[:index] for index in range(len(cycle))))


@dataclass(frozen=True)
class Schema:
    """`relations` has the source and target type of each relation; `undirected` names some of them."""

    relations: Mapping[str, tuple[str, str]]
    undirected: Collection[str] = ()

    def __post_init__(self) -> None:
        for name in self.undirected:
            if len(set(self.relations[name])) > 1:
                raise AgheError(f"{name} joins two node types. Only a relation within one type can be undirected.")

    @property
    def types(self) -> list[str]:
        return list(dict.fromkeys(name for ends in self.relations.values() for name in ends))

    @property
    def steps(self) -> list[Step]:
        """Each relation forwards, then backwards."""
        forwards = [Step(name, False, *ends, name in self.undirected) for name, ends in self.relations.items()]
        return list(dict.fromkeys(step for forward in forwards for step in (forward, forward.reversed())))

    def steps_from(self, node_type: str) -> list[Step]:
        return [step for step in self.steps if step.start == node_type]

    def paths_from(self, node_type: str, hops: int, ending_at: Collection[str]) -> Iterator[Metapath]:
        """Every metapath of 1 to `hops` steps to one of those types, shortest first. They are made as asked for."""
        # leads[n] has the types from which n more steps can end well.
        leads = [set(ending_at)]
        for _ in range(hops):
            leads.append({step.start for step in self.steps if step.end in leads[-1]})

        def extended(start: str, length: int) -> Iterator[Metapath]:
            if length == 0:
                yield ()
                return
            for step in self.steps_from(start):
                if step.end in leads[length - 1]:
                    yield from ((step, *rest) for rest in extended(step.end, length - 1))

        return (path for length in range(1, hops + 1) for path in extended(node_type, length))

    def count_paths(self, node_type: str, hops: int) -> Counter[str]:
        """How many metapaths of 1 to `hops` steps end at each type."""
        level = Counter([node_type])  # The paths of one length, by the type at which they end.
        total = Counter[str]()
        for _ in range(hops):
            level = sum((Counter({step.end: level[step.start]}) for step in self.steps), Counter())
            total += level
        return total

    def cycle(self, names: Sequence[str]) -> Metapath:
        """A stated metapath, checked: each step starts where the last one ended, round to the first."""
        steps = {step.name: step for step in self.steps}
        problem = f"The metapath [{', '.join(names)}]"
        if not names:
            raise AgheError(f"{problem} is empty.")
        for name in names:
            if name not in steps:
                raise AgheError(f'{problem} names no relation "{name}". {nearest(name, steps)}')
        path = tuple(steps[name] for name in names)
        for step, following in pairwise(path):
            if step.end != following.start:
                options = ", ".join(option.name for option in self.steps_from(step.end))
                raise AgheError(
                    f"{problem} is broken: {step.name} ends at {step.end}, and {following.name} starts at "
                    f"{following.start}. From {step.end} it can go on by: {options}."
                )
        if path[-1].end != path[0].start:
            back = ", ".join(step.reversed().name for step in reversed(path))
            raise AgheError(
                f"{problem} starts at {path[0].start} and ends at {path[-1].end}. Walks repeat a metapath, "
                f"so it must return: add {back}."
            )
        return path

    def derived_cycles(self) -> list[Metapath]:
        """Each relation there and back, and one tour of all the relations that meet at a type.

        The tour puts nodes in one space even where each relation alone falls into islands.
        """
        cycles: list[Metapath] = [(step, step.reversed()) for step in self.steps if not step.backwards]
        for node_type in self.types:
            outward = {step.relation: step for step in reversed(self.steps_from(node_type))}
            if len(outward) > 1:
                cycles.append(tuple(hop for step in outward.values() for hop in (step, step.reversed())))
        return cycles
