"""List the words that options accept, as types that an editor can complete."""

import datetime
from typing import Literal

# What users of a source call one trace. CorMel calls it a tree.
TraceNoun = Literal["tree", "trace"]

StatusFilter = Literal["failed", "healthy", "error"]
NodeLayout = Literal["hierarchical", "series-parallel", "circular", "balloon"]
PictureLayout = Literal[NodeLayout, "waterfall"]
PaletteName = Literal["default", "classic"]
ExportTool = Literal["yed", "gephi", "nodexl"]

SyntheticFormat = Literal["cormel", "otlp"]
SyntheticPreset = Literal["minute"]
SyntheticCause = Literal["link", "slow", "host", "office", "two"]

TimeOrDuration = str | datetime.datetime | datetime.timedelta
FetchKind = Literal["events", "traces"]
TraceBackendName = Literal["jaeger", "zipkin", "tempo"]

DateOrder = Literal["dmy", "mdy"]
