"""A log line's template, severity and exception come from whatever the line offers."""

from logs import line, logs_in, write_logs
from spans import span, write

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def read(tmp_path, column, cases):
    """Return a column for lines without a severity, each given as a body or as attributes."""
    lines = [
        line(1, ms=ms, severity=None, **{"attributes" if isinstance(case, dict) else "body": case})
        for ms, case in enumerate(cases)
    ]
    write(tmp_path / "spans", [span(1)])
    write_logs(tmp_path / "logs", lines)
    return logs_in(tmp_path)[column].to_list()


def test_an_event_name_comes_before_a_place_and_that_before_a_format_string(tmp_path):
    format_string = {"{OriginalFormat}": "Order {Id} placed"}
    place = {"code.file.path": "/app/orders.py", "code.line.number": 42}
    cases = [
        ({"event.name": "order.placed"} | place | format_string, "order.placed"),
        (place | format_string, "/app/orders.py:42"),
        (format_string, "Order {Id} placed"),
        ({"pathname": "a.py", "lineno": "7"}, "a.py:7"),
        ({"caller": "shop/main.go:12"}, "shop/main.go:12"),
        ({"caller": "ada", "file": "orders.csv", "line": 3}, "done"),
    ]
    attributes, templates = zip(*cases, strict=True)
    assert read(tmp_path, "template", attributes) == list(templates)


def test_a_text_gives_its_place_in_the_code_or_its_words_without_values(tmp_path):
    templates = {
        f"16:42:22.382 INFO  s.OrderService#532 TraceID: {TRACE_ID} [get]": "s.OrderService#532",
        "2026-01-01 10:00:00,123 WARNING [shop] [orders.py:42] - Slow": "orders.py:42",
        "Order#17 failed in parser.py:3": "Order<*> failed in parser.py:<*>",
        f"2026-01-01T10:00Z [pool-3] ERROR trace_id={TRACE_ID} Payment failed": "Payment failed",
        "\x1b[32mINFO\x1b[0m Took 1,250.5 ms": "Took <*> ms",
        "Took -3 ms": "Took <*> ms",
        "Can't find 'red shoes' or \"a hat\"": "Can't find <*> or <*>",
        "Mail to ada@example.com from 10.0.0.1:25": "Mail to <*> from <*>",
        "GET /users/ada?page=2 returned 404": "GET <*> returned <*>",
        "Cart f3d4d4ef-693b-4456-8eed-59c0d717dd08 of deadbeef": "Cart <*> of <*>",
        "Login user=ada, role=admin": "Login user=<*>, role=<*>",
        "Stations [paris, lyon] found": "Stations <*>",
        "Due Sat May 04 12:46:52 UTC 2013": "Due <*>",
        "Lookup failed\n  at Orders.get": "Lookup failed",
        '{"order": "a", "total": 5}': "order: total:",
        "a b c d e f g h i j k": "a b c d e f g h i j",
        '{"log":"{\\"msg\\":\\"Sold 3\\"}\\n","stream":"stdout"}': "Sold <*>",
    }
    assert read(tmp_path, "template", templates) == list(templates.values())


def test_a_level_counts_only_where_a_text_sets_it_apart(tmp_path):
    severities = {
        "2026-01-01 10:00:00 WARNING Slow": "WARN",
        "[error] Upstream closed": "ERROR",
        "level=debug msg=hello": "DEBUG",
        "CRITICAL:root:Out of memory": "FATAL",
        "INFO Retrying after ERROR": "INFO",
        '{"severity": "warning", "message": "Slow"}': "WARN",
        "No error was found": None,
        "The job ended and then its state was ERROR": None,
    }
    assert read(tmp_path, "severity", severities) == list(severities.values())


def test_an_exception_is_stated_or_is_found_in_a_stack_trace(tmp_path):
    cases = [
        {"error.type": "Timeout", "error.message": "after 5 s"},
        {"exc_info": 'Traceback (most recent call last):\n  File "a.py"\nKeyError: sku'},
        {"stack_trace": "java.io.IOException: Disk full\n\tat shop.Orders.save"},
        {},
    ]
    assert read(tmp_path, "exception.type", cases) == [
        "Timeout",
        "KeyError",
        "java.io.IOException",
        None,
    ]
    assert read(tmp_path, "exception.message", cases) == ["after 5 s", "sku", "Disk full", None]
