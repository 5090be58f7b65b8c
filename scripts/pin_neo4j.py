"""Write the list of jars, with their SHA-256, that make up one Neo4j release.

python scripts/pin_neo4j.py 2026.08.1
"""

import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jgo

BROWSER = "org.neo4j.client:neo4j-browser:5.24.0"
RELEASES = Path(__file__).parent.parent / "cormel_import" / "neo4j" / "runtime" / "releases"


def pin(artifact):
    digest = hashlib.sha256(artifact.resolve().read_bytes()).hexdigest()
    parts = (artifact.groupId, artifact.artifactId, artifact.version, artifact.classifier)
    return f"{digest} {':'.join(filter(None, parts))}\n"


def main(version):
    artifacts = [*jgo.resolve(f"org.neo4j:neo4j:{version}"), jgo.resolve(BROWSER)[0]]
    with ThreadPoolExecutor(8) as pool:
        lines = set(pool.map(pin, (a for a in artifacts if a.packaging == "jar")))
    target = RELEASES / f"{version}.txt"
    target.write_text("".join(sorted(lines, key=lambda line: line.split()[1])))
    print(f"{target}: {len(lines)} jars")


if __name__ == "__main__":
    main(sys.argv[1])
