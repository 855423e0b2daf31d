"""What `check` found."""

import dataclasses
from collections.abc import Iterator

from rcjax.results.result import Result

# A level, and a message that names the fault and its remedy.
Finding = tuple[str, str]
Findings = Iterator[Finding]


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Checkup(Result):
    """Whether a task is sound. `check` makes these.

    Example:
        >>> rcjax.check("cartpole-up").findings
        []

    Attributes:
        passed: whether no finding is an `error`.
        findings: for each finding, the `check` that made it, its `level` (`error` or `warning`),
            and a `message` that says how to fix it.
        checks: the checks that were run. Some cannot run after an error.
        steps_per_second: the speed of `environments` copies on one device, without a policy.
        random_return: the mean return of random actions, over at most `steps` steps.
    """

    task: str
    passed: bool
    findings: list[dict[str, str]]
    checks: list[str]
    steps_per_second: float | None = None
    environments: int | None = None
    steps: int | None = None
    random_return: float | None = None

    def __repr__(self) -> str:
        lines = [f"{self.task} {'passes' if self.passed else 'fails'}."]
        lines += ["  {level}, {check}: {message}".format(**each) for each in self.findings]
        clean = [name for name in self.checks if all(name != f["check"] for f in self.findings)]
        lines += [f"These checks passed: {', '.join(clean)}."] if clean else []
        if self.random_return is not None:
            lines.append(
                f"Random actions return {self.random_return:,.4g} in {self.steps:,} steps."
            )
        if self.steps_per_second is not None:
            speed = f"{self.steps_per_second:,.0f} steps per second"
            lines.append(f"It runs at {speed}, with {self.environments} copies on one device.")
        return "\n".join(lines)
