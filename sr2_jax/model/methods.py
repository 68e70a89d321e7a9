"""The thirteen methods. Each is a function from M to the phases of one segment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sr2_jax.errors import UserError


@dataclass(frozen=True)
class Phase:
    """`times` iterations of `writes = stack(sum of reads)`. Reading "x" takes in the puzzle."""

    times: int = 1
    writes: str = "z"
    reads: tuple[str, ...] = ("z", "x")
    stack: str = "core"
    gradient: bool = True
    during: Literal["always", "reflection", "refinement"] = "always"

    def __post_init__(self) -> None:
        object.__setattr__(self, "reads", tuple(self.reads))  # Hashable, for jit.
        if not self.reads or self.during not in ("always", "reflection", "refinement"):
            raise UserError(f"{self} must read something, during always, reflection or refinement.")


@dataclass(frozen=True)
class Method:
    """One segment. The heads read the state that its last phase writes.

    `reflections` of the N segments, evenly spaced from the first, see x. The others are
    self-refinement: the same phases with x = 0.
    """

    phases: tuple[Phase, ...]
    reflections: int | Literal["every"] = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "phases", tuple(self.phases))
        readable = {"x", *self.states}
        for phase in self.phases:
            if phase.times < 0 or phase.writes == "x" or not set(phase.reads) <= readable:
                raise UserError(
                    f"{phase} must run 0 or more times, write a state other than x, and read only "
                    f"x or states that a phase writes: {', '.join(sorted(readable))}."
                )
        if not any(p.times and p.gradient and p.writes == self.output for p in self.phases):
            raise UserError(
                "No phase writes the method's last state with gradient: it cannot learn."
            )

    @property
    def states(self) -> list[str]:
        return sorted({phase.writes for phase in self.phases})

    @property
    def stacks(self) -> list[str]:
        return sorted({phase.stack for phase in self.phases})

    @property
    def output(self) -> str:
        return self.phases[-1].writes

    def reflects(self, segment: int, n: int) -> bool:
        """Whether x enters the segment, counted from 0, of a model trained with N = n."""
        count = self.reflections
        return count == "every" or segment in {k * n // count for k in range(count)}


def sr2(m: int) -> Method:
    return Method((Phase(m),), reflections=1)


def always_reflecting(m: int) -> Method:
    return Method((Phase(m),), reflections="every")


def feedforward(m: int) -> Method:
    """x is the starting state."""
    return Method((Phase(1, reads=("x",)), Phase(m - 1, reads=("z",))), reflections="every")


def no_reflection(m: int) -> Method:
    return Method((Phase(1), Phase(m - 1, reads=("z",))), reflections=1)


def flattened_reflective(m: int) -> Method:
    return Method(no_reflection(m).phases, reflections="every")


def separate_function(m: int) -> Method:
    reflect = Phase(m, stack="reflect", during="reflection")
    refine = Phase(m, reads=("z",), stack="refine", during="refinement")
    return Method((reflect, refine))


def _cycle(low_steps: int, low_stack: str, high_stack: str, gradient: bool) -> tuple[Phase, Phase]:
    return (
        Phase(low_steps, "low", ("low", "high", "x"), low_stack, gradient),
        Phase(1, "high", ("high", "low"), high_stack, gradient),
    )


def hrm(m: int, cycles: int = 2) -> Method:
    """Cycles of M low steps and a high step. Only the last low and high step carry gradient."""
    early = _cycle(m, "low", "high", gradient=False) * (cycles - 1)
    early_low, _ = _cycle(m - 1, "low", "high", gradient=False)
    return Method((*early, early_low, *_cycle(1, "low", "high", gradient=True)), "every")


def trm(m: int, cycles: int = 3) -> Method:
    """Cycles of M low steps and a high step on one stack. Only the last cycle carries gradient."""
    early = _cycle(m, "core", "core", gradient=False) * (cycles - 1)
    return Method((*early, *_cycle(m, "core", "core", gradient=True)), "every")


# recipes.py gives each its number of blocks, and M and N where the method fixes them.
METHODS: dict[str, Callable[..., Method]] = {
    "sr2": sr2,
    "transformer": feedforward,
    "block_universal": feedforward,
    "recurrent_depth": always_reflecting,
    "hrm": hrm,
    "reflective": always_reflecting,
    "flattened_reflective": flattened_reflective,
    "no_self_refinement": always_reflecting,
    "no_reflection": no_reflection,
    "mixture2": lambda m: Method((Phase(m),), reflections=2),
    "mixture4": lambda m: Method((Phase(m),), reflections=4),
    "separate_function": separate_function,
    "trm": trm,
}
