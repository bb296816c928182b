from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_chaos.warehouse import frames
from airflow_chaos.warehouse.frames import BULK, BULK_UNFINISHED, Framer

BULK_KINDS = b"Dd"
# Bodies that look like headers would expose a framer that lost its place.
bodies = st.binary(max_size=40) | st.just(frames.message(ord("Z"), b"I"))
messages = st.lists(st.builds(frames.message, st.sampled_from(b"DdCZQ"), bodies), max_size=12)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(messages, st.data())
def test_any_split_of_the_bytes_gives_the_same_messages(sent, data):
    stream = b"".join(sent)
    ends = set(accumulate(map(len, sent)))
    cuts = data.draw(st.sets(st.integers(0, len(stream))) | st.just(set(range(len(stream)))))
    framer, got = Framer(BULK_KINDS), []
    for start, end in pairwise(sorted({0, *cuts, len(stream)})):
        got += framer.feed(stream[start:end])
        given_out = sum(len(frame) for _, frame in got)
        assert given_out >= max((each for each in ends if each <= end), default=0), "a whole message was kept back"

    assert b"".join(frame for _, frame in got) == stream
    whole = [(kind, frame) for kind, frame in got if kind not in (BULK, BULK_UNFINISHED)]
    assert whole == [(each[0], each) for each in sent if each[0] not in BULK_KINDS]
    for (kind, _), end in zip(got, accumulate(len(frame) for _, frame in got), strict=True):
        assert (kind == BULK_UNFINISHED) == (end not in ends)


def test_bulk_data_is_passed_on_before_its_message_ends():
    start = frames.message(ord("d"), bytes(1000))[:100]
    assert Framer(b"d").feed(start) == [(BULK_UNFINISHED, start)]


def test_an_impossible_length_is_refused():
    with pytest.raises(frames.ProtocolError, match="length of 0"):
        Framer(b"").feed(b"Q\0\0\0\0")


@seeded
@given(st.binary(min_size=1, max_size=30), st.integers(6, 40))
def test_splitting_copy_data_keeps_the_data(payload, arrived):
    stream = frames.message(ord("d"), payload)
    first, second = frames.split_copy_data(stream[:arrived])
    [(_, one), (_, other)] = Framer(b"").feed(first + second + stream[arrived:])
    assert one == first
    assert one[5:]
    assert one[5:] + other[5:] == payload


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        (b"-c airflow_chaos_guard=on", b""),
        (b"-c a=b -c airflow_chaos_guard=on -c c=d", b"-c a=b -c c=d"),
        (b"-c airflow_chaos_guard=only", b"-c airflow_chaos_guard=only"),
    ],
)
def test_the_startup_packet_changes_only_its_user_and_the_guard(options, kept):
    body = b"\0\3\0\0user\0%b\0application_name\0\0options\0%b\0\0"
    assert frames.startup_as("owner", body % (b"etl", options)) == frames.startup_packet(body % (b"owner", kept))
