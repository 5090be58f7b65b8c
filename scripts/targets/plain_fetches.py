"""What an engineer would write in place of `fetch`. Each loop saves JSON Lines to a file.

python plain_fetches.py events|jaeger|zipkin URL START_MS END_MS FILE [INDEX]
"""

import json
import sys

import requests

PAGE_HITS = 5000
SEARCH_LIMIT = 1000
session = requests.Session()
# On loopback, compression only slows a loop down.
session.headers["Accept-Encoding"] = "identity"


def search_after(url, start, end, index):
    opened = session.post(f"{url}/{index}/_search/point_in_time", params={"keep_alive": "1m"})
    body = {
        "size": PAGE_HITS,
        "query": {"range": {"@timestamp": {"gte": start, "lt": end}}},
        "sort": ["@timestamp", "_shard_doc"],
        "pit": {"id": opened.json()["pit_id"]},
    }
    while hits := session.post(f"{url}/_search", json=body).json()["hits"]["hits"]:
        yield from hits
        body["search_after"] = hits[-1]["sort"]
    session.delete(f"{url}/_search/point_in_time", json={"pit_id": [body["pit"]["id"]]})


def halving(search, start, end):
    """Yield the traces of a window, which is halved while a search comes back full."""
    traces = search(start, end)
    if len(traces) < SEARCH_LIMIT or end - start == 1:
        yield from traces
    else:
        middle = (start + end) // 2
        yield from halving(search, start, middle)
        yield from halving(search, middle, end)


def zipkin(url, start, end):
    def search(start, end):
        params = {"endTs": end, "lookback": end - start, "limit": SEARCH_LIMIT}
        return session.get(f"{url}/api/v2/traces", params=params).json()

    return distinct(halving(search, start, end), lambda trace: trace[0]["traceId"])


def jaeger(url, start, end):
    def of_service(service):
        def search(start, end):
            times = {"start": start * 1000, "end": end * 1000}
            params = {"service": service, "limit": SEARCH_LIMIT, **times}
            return session.get(f"{url}/api/traces", params=params).json()["data"]

        return halving(search, start, end)

    services = session.get(f"{url}/api/services").json()["data"]
    traces = (trace for service in services for trace in of_service(service))
    return distinct(traces, lambda trace: trace["traceID"])


def distinct(traces, id_of):
    seen = set()
    for trace in traces:
        if id_of(trace) not in seen:
            seen.add(id_of(trace))
            yield trace


if __name__ == "__main__":
    kind, url, start, end, file, *index = sys.argv[1:]
    loop = {"events": search_after, "jaeger": jaeger, "zipkin": zipkin}[kind]
    with open(file, "w") as stream:  # noqa: PTH123
        for record in loop(url, int(start), int(end), *index):
            stream.write(json.dumps(record) + "\n")
