"""compare.py WALLS RESULTS JOB...: prints the table of bare against jailed, and each difference.

Exits with 1 if a job does not work bare, or if no wall explains a difference.
"""

import difflib
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

ROW = "{:<26} {:<30} {:<30} {}"


def read_walls(path):
    """Returns (outcome in the jail, pattern of names, wall) for each indented line."""
    walls = []
    wall = None
    for line in path.read_text().splitlines():
        if line.startswith("\t"):
            walls.append((*line.split(), wall))
        elif line and not line.startswith("#"):
            wall = line
    return walls


def read_tests(path):
    """Returns the outcome of each test, with the reason that it gave."""
    tests = {}
    for case in ElementTree.parse(path).iter("testcase"):
        result = ("passed", "")
        for child in case:
            if child.tag in ("failure", "error", "skipped"):
                reason = (child.get("message") or child.text or "").strip().partition("\n")[0]
                result = ("skipped" if child.tag == "skipped" else "failed", reason)
        name = case.get("name", "").removeprefix("test.")
        # A test loses its name when one of its subtests fails, so it counts as absent.
        # A name can come up more than once, and a later pass must not cover a failure.
        if name and (name not in tests or result[0] == "failed"):
            tests[name] = result
    return tests


class Run:
    def __init__(self, folder):
        self.status = int((folder / "status").read_text())
        self.seconds = int((folder / "milliseconds").read_text()) / 1000
        self.output = (folder / "output").read_text(errors="replace").splitlines()
        self.messages = (folder / "messages").read_text(errors="replace").splitlines()
        junit = folder / "junit.xml"
        self.tests = read_tests(junit) if junit.exists() else {}
        self.passed = sum(outcome == "passed" for outcome, _ in self.tests.values())

    def __str__(self):
        if self.tests:
            return f"{self.passed} of {len(self.tests)} pass, {self.seconds:.1f} s"
        return f"{f'status {self.status}' if self.status else 'ok'}, {self.seconds:.1f} s"


def differences(job, bare, jailed):
    """Yields (outcome in the jail, name, lines that show it) for each difference."""
    if bare.tests and jailed.tests:
        for name in sorted(bare.tests | jailed.tests):
            outside, inside = (run.tests.get(name, ("absent", "")) for run in (bare, jailed))
            if outside[0] != inside[0]:
                lines = ["bare: " + " ".join(outside), "jailed: " + " ".join(inside)]
                yield inside[0], name, lines
    elif bare.tests or (bare.status, bare.output) != (jailed.status, jailed.output):
        lines = list(difflib.unified_diff(bare.output, jailed.output, n=0, lineterm=""))[2:]
        yield "failed" if jailed.status else "passed", job, lines[:20] + jailed.messages


def main(walls_path, results, *jobs):
    walls = read_walls(Path(walls_path))
    explained = {}
    faults = []
    print(ROW.format("Job", "Bare", "Jailed", "Result"))
    for job in jobs:
        bare, jailed = (Run(Path(results, job, side)) for side in ("bare", "jailed"))
        # Two runs that fail alike show nothing. Some of CPython's tests fail on any one host.
        if not (bare.passed if job.startswith("test_") else bare.status == 0 and bare.output):
            faults.append((f"{job} does not work bare", bare.output[-20:] + bare.messages))
            print(ROW.format(job, str(bare), str(jailed), "BROKEN"))
            continue

        at_walls = unexplained = 0
        for outcome, name, lines in differences(job, bare, jailed):
            for listed, pattern, wall in walls:
                if listed == outcome and fnmatchcase(name, pattern):
                    explained[wall] = explained.get(wall, 0) + 1
                    at_walls += 1
                    break
            else:
                faults.append((f"{name} differs", lines))
                unexplained += 1
        counts = ((unexplained, "UNEXPLAINED"), (at_walls, "at a wall"))
        verdict = ", ".join(f"{count} {kind}" for count, kind in counts if count)
        print(ROW.format(job, str(bare), str(jailed), verdict or "same"))

    if explained:
        print("\nDifferences at each wall:")
    for wall, count in explained.items():
        print(f"{count:5}  {wall}")
    for title, lines in faults:
        print(f"\n{title}:", *(line[:200] for line in lines), sep="\n    ")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
