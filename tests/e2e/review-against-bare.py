"""Review mode against a bare run: review-against-bare.py [--no-fill] FOLDER SEEDS.

For each seed, a job and the host take turns at the same paths. In one copy of a tree the job runs
bare; in another it runs in a review box, which is stopped or killed now and then. The apply meets a
full disk or a kill before it is left to finish. It must then give the bare run's tree, or name a
conflict at a path that the host touched and leave both sides as they were.

FOLDER must be on a small file system, which gets filled, unless --no-fill is given.
"""

import argparse
import errno
import fcntl
import os
import random
import re
import shlex
import signal
import stat
import struct
import subprocess
from pathlib import Path

SBXRUN = os.environ["SBXRUN"]
LINKED = ["links/a", "links/b", "links/in/c", "links/d", "links/in/e"]
POPULATE = """mkdir -p src/lib src/doc spare/lib links/in
for f in top x src/x src/y src/lib/x src/lib/z src/doc/x spare/x spare/lib/x links/a links/d; do
    echo "first $f" >$f
done
ln links/a links/b; ln links/a links/in/c; ln links/d links/in/e"""


def run(*words, cwd=None):
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, check=False)


def must(*words, cwd=None):
    result = run(*words, cwd=cwd)
    assert result.returncode == 0, (words, result.stderr)
    return result.stdout


def describe(top):
    """Each path's mode, content, and the first name of its inode."""
    found, names = {}, {}
    for path in sorted(top.rglob("*")):
        info, name = path.lstat(), str(path.relative_to(top))
        content = path.read_text() if stat.S_ISREG(info.st_mode) else None
        found[name] = (oct(info.st_mode), content, names.setdefault(info.st_ino, name))
    return found


def differences(first, second):
    return {
        p: (first.get(p), second.get(p)) for p in first | second if first.get(p) != second.get(p)
    }


class Trial:
    def __init__(self, seed, folder):
        self.random = random.Random(seed)
        self.folder, self.bare, self.task = folder, folder / "bare", folder / "task"
        self.host_paths, self.log, self.serial = set(), [], 0
        for tree in (self.bare, self.task):
            tree.mkdir()
            must("bash", "-ec", POPULATE, cwd=tree)

    def pick(self, test, trees):
        """A path outside links/ that passes the test in all the trees."""
        names = sorted(str(path.relative_to(self.bare)) for path in self.bare.rglob("*"))
        fit = [n for n in names if not n.startswith("links") and all(test(t / n) for t in trees)]
        return self.random.choice(fit) if fit else None

    def make_step(self, side):
        """A command and the paths that it touches. Whatever it writes is unlike all else."""
        self.serial += 1
        word = f"{side}{self.serial}"
        trees = [self.bare, self.task] if side == "host" else [self.bare]
        file, folder, other = (
            self.pick(t, trees) for t in (Path.is_file, Path.is_dir, Path.is_dir)
        )
        new = f"{self.random.choice([folder or '.', '.'])}/{word}".removeprefix("./")
        mode = self.random.choice(["700", "711"] if side == "host" else ["750", "751"])
        steps = [(f"echo {word} >{new}", [new]), (f"mkdir {new}; echo {word} >{new}/x", [new])]
        if file:
            steps += [
                (f"echo {word} >>{file}", [file]),
                (f"sed -i '1i {word}' {file}", [file]),
                (f"chmod {mode} {file}", [file]),
                (f"mv {file} {new}", [file, new]),
                (f"rm {file}", [file]),
                (f"rm {file}; mkdir {file}; echo {word} >{file}/x", [file]),
            ]
        if folder:
            steps += [
                (f"chmod {mode} {folder}", [folder]),
                (f"mv {folder} {word}", [folder, word]),
                (f"rm -r {folder}", [folder]),
                (f"rm -r {folder}; echo {word} >{folder}", [folder]),
            ]
        if (
            folder
            and not f"{other}/".startswith(f"{folder}/")
            and not folder.startswith(f"{other}/")
        ):
            steps.append((f"mv {folder} {word}; mv {other} {folder}", [folder, other, word]))
        return self.random.choice(steps)

    def make_link_step(self, side):
        """One for each call: the other names show a write only from the next."""
        self.serial += 1
        word = f"{side}{self.serial}"
        name = self.random.choice(LINKED)
        if not (self.bare / name).exists():
            return "true"
        append = f"echo {word} >>{name}"
        others = [f"sed -i '1i {word}' {name}", f"rm {name}", f"ln {name} links/{word}"]
        return self.random.choice([append] * 3 + (others if side == "box" else []))

    def box(self, script):
        return must(SBXRUN, "--box", "b", "--task", "review", "-c", script, cwd=self.task)

    def job_turn(self):
        lines = []
        for index in range(5):
            lines.append(self.make_step("box")[0] if index else self.make_link_step("box"))
            must("bash", "-ec", lines[-1], cwd=self.bare)
        self.log.append("box: " + "; ".join(lines))
        before = describe(self.task)
        self.box("\n".join([*lines, "find . -type f -exec cat {} + >/dev/null", "true"]))
        assert describe(self.task) == before, "the box wrote to the task dir"

    def host_turn(self):
        line, paths = self.make_step("host")
        if self.random.random() < 0.15:
            line, paths = self.make_link_step("host"), ["links"]
        self.log.append("host: " + line)
        self.host_paths.update(paths)
        must("bash", "-ec", line, cwd=self.bare)
        # A folder that only the job has emptied or made is not the same here.
        run("bash", "-ec", line, cwd=self.task)

    def end_box(self):
        how = self.random.choice(["go on", "go on", "stop", "kill"])
        self.log.append(how)
        if how == "stop":
            must(SBXRUN, "box", "stop", "b")
        if how == "kill":
            with open(Path.home() / ".local/state/sbxrun/boxes/b/alive") as alive:
                lock = fcntl.fcntl(
                    alive, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
                )
            os.kill(struct.unpack("hhqqi4x", lock)[4], signal.SIGKILL)

    def apply_on_full_disk(self):
        before = describe(self.task)
        try:
            with open(self.folder / "fill", "wb") as fill:
                fill.write(bytes(16 << 20))
            raise AssertionError(f"{self.folder} is not on a small file system")
        except OSError as error:
            assert error.errno == errno.ENOSPC
        result = run(SBXRUN, "box", "apply", "b")
        (self.folder / "fill").unlink()
        assert result.returncode == 0 or describe(self.task) == before, result.stderr

    def apply_and_kill(self):
        call = self.random.choice(["renameat", "renameat2", "unlinkat", "mkdirat"])
        rule = f"inject={call}:signal=KILL:when={self.random.randint(1, 8)}"
        self.log.append(rule)
        run(
            "strace",
            "-fqqo",
            "/dev/null",
            "-e",
            f"trace={call}",
            "-e",
            rule,
            SBXRUN,
            "box",
            "apply",
            "b",
        )

    def check_conflict(self, message):
        listed = re.search(r"nothing was applied: conflict: (.*?)( and \d+ more)? changed", message)
        assert listed, message
        for name in listed[1].split(", "):
            assert any(
                f"{name}/".startswith(f"{path}/") or path.startswith(f"{name}/")
                for path in self.host_paths
            ), f"{name} is no conflict: the host touched only {self.host_paths}"

    def play(self, host_turns, fills):
        """Returns whether it ended in a conflict."""
        for turn in range(3):
            self.job_turn()
            self.end_box()
            if turn >= 3 - host_turns:
                self.host_turn()
        listing = "find . -type f -print0 | sort -z | xargs -0 grep -H '' || true"
        held, before = self.box(listing), describe(self.task)
        if fills:
            self.apply_on_full_disk()
        self.apply_and_kill()
        result = run(SBXRUN, "box", "apply", "b")
        if result.returncode == 0:
            wrong = differences(describe(self.bare), describe(self.task))
            assert not wrong, wrong
            return False
        self.check_conflict(result.stderr)
        assert describe(self.task) == before, "the host's side has changed"
        assert self.box(listing) == held, "the box's side has changed"
        return True


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--no-fill", action="store_true")
    parser.add_argument("folder", type=Path)
    parser.add_argument("seeds", type=int)
    options = parser.parse_args()
    conflicts = 0
    first = options.seeds if options.no_fill else 0
    for seed in range(first, first + options.seeds):
        trial = Trial(seed, options.folder)
        try:
            conflicts += trial.play(host_turns=seed % 4, fills=not options.no_fill)
        except AssertionError:
            print(f"seed {seed}:", *map(shlex.quote, trial.log), sep="\n")
            raise
        finally:
            run(SBXRUN, "box", "rm", "--force", "b")
            must("rm", "-rf", trial.bare, trial.task)
    print(f"{options.seeds - conflicts} equal trees, {conflicts} conflicts")
    assert 0 < conflicts < options.seeds, "the seeds must give both outcomes"


main()
