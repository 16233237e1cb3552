#!/usr/bin/env python3
"""Check the include order of the directories, include cycles between modules, and duplicate struct tags.

Run it in the root of the source tree. It prints one line for each violation, and exits with 1 if there is any.
"""
import collections
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A directory includes only itself and those before it.
LAYERS = """base hashes gpu config net chain payout node engine ledger sqlite mining stratum sv1 sv2 pool audit http
            cli""".split()

# Layers and system headers that no other layer includes than the one given.
EXCLUSIVE_INCLUDERS = {"gpu": "engine", "sqlite": "cli", "sqlite3.h": "sqlite"}

FORBIDDEN_INCLUDES = {
    "audit": {"node", "ledger", "pool"},
    "chain": {"net", "unistd.h", "fcntl.h", "sys/socket.h", "event2/event.h"},
    "mining": {"net", "jansson.h", "sys/socket.h"},
    "payout": {"net", "unistd.h", "fcntl.h", "sys/socket.h", "event2/event.h"},
}

Sources = dict[Path, str]


def read_sources(*directories: str) -> Sources:
    """Return the text of each C and OpenCL file under `directories`, without its block comments."""
    return {path: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
            for directory in directories for path in sorted(Path(directory).rglob("*"))
            if path.suffix in (".c", ".h", ".cl")}


def get_layer(path: Path) -> str:
    if path == Path("server/main.c"):
        return "cli"
    return path.parts[1] if path.parts[0] == "server" else path.parts[0]


def list_includes(path: Path, sources: Sources) -> Iterator[tuple[str, Path | None]]:
    """Yield each name that `path` includes, with its file in `sources`, or None for a system header."""
    for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', sources[path], re.MULTILINE):
        candidates = (path.parent / name, Path(name), Path("server", name))
        yield name, next((candidate for candidate in candidates if candidate in sources), None)


def find_layer_violations(sources: Sources) -> Iterator[str]:
    for path in sources:
        layer = get_layer(path)
        if layer not in LAYERS:
            yield f"{path}: directory {layer} is not in LAYERS"
            continue
        for name, header in list_includes(path, sources):
            dependency = get_layer(header) if header else name
            if dependency in LAYERS[LAYERS.index(layer) + 1:]:
                yield f"{path}: includes {name}, but {dependency} comes after {layer} in the include order"
            elif layer not in (dependency, EXCLUSIVE_INCLUDERS.get(dependency, layer)):
                yield f"{path}: includes {name}, which only {EXCLUSIVE_INCLUDERS[dependency]} may include"
            elif dependency in FORBIDDEN_INCLUDES.get(layer, ()):
                yield f"{path}: includes {name}, which {layer} may not include"


def find_cycles(sources: Sources) -> Iterator[str]:
    """A module's .c and .h files are one node. Every other file, such as NAME.lanes.c or NAME.cl, is its own."""
    def get_module(path: Path) -> str:
        return re.sub(r"\.[ch]$", "", str(path))

    dependencies: dict[str, list[str]] = collections.defaultdict(list)
    for path in sources:
        module = get_module(path)
        for _, header in list_includes(path, sources):
            if header and get_module(header) not in (module, *dependencies[module]):
                dependencies[module].append(get_module(header))
    while True:
        try:
            graphlib.TopologicalSorter(dependencies).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield f"include cycle: {' -> '.join(cycle)}"
            dependencies[cycle[0]].remove(cycle[1])


def find_duplicate_tags(sources: Sources) -> Iterator[str]:
    """One file may define a tag more than once, in the branches of a preprocessor conditional."""
    paths_by_tag: dict[str, list[str]] = collections.defaultdict(list)
    for path, text in sources.items():
        for tag in set(re.findall(r"\bstruct\s+(\w+)\s*\{", text)):
            paths_by_tag[tag].append(str(path))
    for tag, paths in sorted(paths_by_tag.items()):
        if len(paths) > 1:
            yield f"struct {tag} is defined in {' and '.join(paths)}"


def main() -> int:
    sources = read_sources("hashes", "gpu", "server")
    if not sources:
        sys.exit(f"no source files under {Path.cwd()}; expected the root of the source tree")
    violations = [*find_layer_violations(sources), *find_cycles(sources),
                  *find_duplicate_tags(sources | read_sources("tests"))]
    for violation in violations:
        print(violation)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
