"""Times search_files against ripgrep on a tree of 50,000 files, and how long other calls wait meanwhile.

Run as `python benchmarks/search.py`. Exits 1 if a search takes over four times as long as ripgrep.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
from anyio import to_thread

from locum.server.folder.content.reading import read
from locum.server.folder.paths import Folder
from locum.server.folder.search.ripgrep import ripgrep, search
from locum.server.tools.reading import SearchFiles

FILES = 50_000
RUNS = 9
MAX_RATIO = 4
CASES = {
    "rare word": (SearchFiles(pattern="needle"), ["needle"]),
    "regex, no match": (SearchFiles(pattern=r"\w+_\d{7}\("), [r"\w+_\d{7}\("]),
    "word in every file": (SearchFiles(pattern="value"), ["value"]),
    "rare word in *.py": (SearchFiles(pattern="needle", glob="*.py"), ["-g*.py", "needle"]),
    "rare word in one folder": (SearchFiles(pattern="needle", glob="part0/**"), ["-gpart0/**", "needle"]),
    "list all": (SearchFiles(), ["--files"]),
    "list by name": (SearchFiles(glob="file123*"), ["--files", "-gfile123*"]),
}


def plant(top: Path) -> None:
    chance = random.Random(0)
    lines = [f"value_{number} = compute({chance.random()})\n" for number in range(1_000)]
    for number in range(FILES):
        path = top / f"part{number // 1_000}/unit{number // 50}/file{number}.{('py', 'ts', 'md')[number % 3]}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(chance.choices(lines, k=40)) + ("needle\n" if number % 999 == 0 else ""))
    (top / ".gitignore").write_text("*.log\nbuild/\n")
    subprocess.run(["git", "init", "-q", top], check=True)


def time_ripgrep(top: Path, arguments: list[str]) -> float:
    start = time.perf_counter()
    # Into a pipe, since ripgrep stops at the first match when it writes to /dev/null.
    subprocess.run([ripgrep(), "--no-config", "-n", *arguments, "."], cwd=top, stdout=subprocess.PIPE, check=False)
    return time.perf_counter() - start


async def time_search(folder: Folder, arguments: SearchFiles, reads: list[float]) -> float:
    async def keep_reading() -> None:
        while True:
            due = time.perf_counter() + 0.01
            await anyio.sleep(0.01)
            await to_thread.run_sync(lambda: read(folder.resolve(".gitignore"), ".gitignore", first=1, count=None))
            reads.append(time.perf_counter() - due)

    async with anyio.create_task_group() as others:
        others.start_soon(keep_reading)
        start = time.perf_counter()
        await search(folder, os.environ, glob=arguments.glob, pattern=arguments.pattern, context=arguments.context)
        seconds = time.perf_counter() - start
        others.cancel_scope.cancel()
    return seconds


async def main(top: Path) -> int:
    folder = Folder.root(top, [], [], env=os.environ)
    print("| Case | ripgrep | search_files | Ratio | Slowest read_file meanwhile |\n|---|---|---|---|---|")
    ratios = []
    for name, (ours, theirs) in CASES.items():
        reads = [0.0]
        pairs = [(time_ripgrep(top, theirs), await time_search(folder, ours, reads)) for _ in range(RUNS)]
        plain, tool = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        ratios.append(tool / plain)
        print(f"| {name} | {plain:.0f} ms | {tool:.0f} ms | {tool / plain:.1f}x | {max(reads) * 1000:.0f} ms |")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        plant(Path(scratch))
        sys.exit(anyio.run(main, Path(scratch)))
