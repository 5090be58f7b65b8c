"""Record in the package's metadata where Neo4j's jars are published, as jgo knows it."""

from hatchling.metadata.plugin.interface import MetadataHookInterface
from jgo.constants import MAVEN_CENTRAL_URL


class Urls(MetadataHookInterface):
    def update(self, metadata):
        metadata["urls"] = {"Maven": MAVEN_CENTRAL_URL}
