"""An agent's bash tool for Python: python3 agent_bash.py SCRIPT"""

import json
import subprocess
import sys
import tempfile


def bash(script: str) -> dict[str, object]:
    with tempfile.TemporaryFile() as file:
        options = ["--time", "30s", "--max-output", "1M", "--quiet"]
        run = subprocess.run(
            ["sbxrun", *options, "--report-fd", str(file.fileno()), "-c", f"exec 2>&1; {script}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            pass_fds=[file.fileno()],
            check=False,
        )
        file.seek(0)
        # A command can exit with 124 itself, so only the report tells a limit.
        report = json.load(file)
    return {
        "output": run.stdout.decode(errors="replace"),
        "exitCode": report["exit_code"],
        "problem": report["message"],
    }


print(json.dumps(bash(sys.argv[1])))
