"""Hypothesis strategies for awkward trees and events. Few distinct values make repeats common."""

from hypothesis import strategies as st
from trees import event, h, t, u

AWKWARD = ['a"b', '"', '""', "a,b", "a\nb", "\r", "a\r\n", "\\", '\\"', " x ", "é☃𝄞", "\0", "", ";"]
texts = st.sampled_from(AWKWARD) | st.text(max_size=20)
longs = st.sampled_from([0, -1, 2**63 - 1, -(2**63)]) | st.integers(-(2**63), 2**63 - 1)
ints = st.integers(-(2**31), 2**31 - 1)
floats = st.sampled_from([0.0012, -0.0, float("nan"), float("inf"), float("-inf")]) | st.floats(
    width=32
)

# `a` + `1_1` and `a_1` + `1` spell the same key, and `1~2` looks like a suffix.
sessions = st.sampled_from(["a", "a_1", "b#$", "", 'q"\n,é'])
numbers = st.sampled_from(["1", "1-1", "2", "1_1", "1~2", "1~2~2", "1~3", "0", ""])


def some(**fields):
    return st.just({}) | st.fixed_dictionaries({}, optional=fields)


hops = st.builds(
    lambda name, fields: h(name, **fields),
    st.sampled_from(["", "x"]) | texts,
    some(HopTimeSec=floats, RespTimeSec=floats, InboundQuerySizeB=ints),
)


def transactions(children):
    return st.builds(
        lambda number, below, own, fields: t(number, *below, hops=own, **fields),
        numbers,
        children,
        st.lists(hops, max_size=3),
        some(
            TimeStamp=longs,
            Flags=texts,
            ASegment=st.fixed_dictionaries(
                {"ActionCode": st.sampled_from([None, "-", "-~2", "", "R"])}
            ),
            ESegment=some(Temporality=st.integers(-1, 1)),
        ),
    )


roots = st.recursive(
    transactions(st.just([])), lambda below: transactions(st.lists(below, max_size=3)), max_leaves=6
)
trees = st.builds(
    lambda session, tree_id, root, fields: u(session, tree_id, root, **fields),
    sessions,
    st.sampled_from([1, 2, -1]),
    st.none() | roots | roots,
    some(TimeStamp=longs, PnrId=texts),
)
tree_files = st.lists(trees, min_size=1, max_size=4).flatmap(
    lambda pool: st.lists(
        st.lists(st.sampled_from(pool), min_size=1, max_size=4), min_size=1, max_size=3
    )
)

messages = st.lists(st.sampled_from(["1 - a - b", "plain", ' - "x",\n', "2 - "]), max_size=2)
events = st.builds(
    event,
    sessions,
    numbers,
    st.sampled_from(["OK", "KO", "", "CONTRL", "Abort"]),
    messages,
    messages,
    st.sampled_from([1, 2, 3]),
)
event_files = st.lists(st.lists(events, max_size=8), max_size=3)
