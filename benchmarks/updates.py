"""How long a client waits for an answer during an update, against a bare restart of the gateway."""

from collections.abc import Callable
from itertools import count, pairwise
from pathlib import Path
from statistics import median

from benchmarks.timing import report
from tests.lab import sandbox_archive, start_host
from tests.support import Project, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, asked_throughout, start_fake_model

_PORT = 8650


def measure(folder: Path, rounds: int) -> None:
    with start_host(prepared=True) as host:
        start_fake_model(host)
        values = lab_values(host, backend="docker", image={"archive": str(sandbox_archive())}, model=MODEL)
        values |= {"limits": "unlimited", "gateway": {"api": {"port": _PORT}}, "settings": QUIET}
        values |= {"account": {"egress": {"allow": ["a0.example.com"]}}}
        stack = Project(folder / "updates").stack("bot", values, {"API_SERVER_KEY": API_KEY})
        (soul := stack.project.root / "SOUL.md").write_text("You are a clerk.")
        stack.change(agent={"soul": soul.name})
        stack.up()

        def turns_during(work: Callable[[], object]) -> list[list[float]]:
            with asked_throughout(host, _PORT, pause=0.2) as turns:
                work()
            return turns

        def longest_wait(work: Callable[[], object]) -> float:
            answers = [ended for _, ended, answered in turns_during(work) if answered]
            return max(later - earlier for earlier, later in pairwise(answers))

        def restart() -> None:
            host.run("systemctl restart hermes-stacks-bot")

        changes: dict[str, Callable[[int], object]] = {
            "a secret": lambda n: stack.set_secret("TOKEN", f"value-{n}"),
            "the model": lambda n: stack.change(model={"name": f"fake-{n}"}),
            "an allowlist": lambda n: stack.change(account={"egress": {"allow": [f"a{n}.example.com"]}}),
            "`settings`": lambda n: stack.change(settings={"agent": {"max_turns": 50 + n}}),
            "the persona": lambda n: soul.write_text(f"You are clerk {n}."),
        }
        numbers = count(1)
        for what, change in changes.items():
            ours, bare = [], []
            for _ in range(rounds):
                change(next(numbers))
                ours.append(longest_wait(stack.up))
                bare.append(longest_wait(restart))
            report(f"No answer, after a change of {what} / a bare restart", median(ours), median(bare), 2)

        stack.change(image={"archive": None, "reference": "localhost:9/no/such:1"})
        turns = turns_during(lambda: stack.up(expect=1))
        lost = sum(not answered for _, _, answered in turns)
        verdict = "MISSED" if lost else "met"
        print(f"| Turns lost to an image that cannot be pulled | {lost} of {len(turns)} | | 0 | {verdict} |")
