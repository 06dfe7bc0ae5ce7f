"""The log of a command's output."""

import tempfile
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from devices.protocol.output import STDERR, STDOUT, OutputReader, OutputWriter
from tests.support.files import KIB, MIB, noise


def read_all(folder, cursor=0, limit=MIB):
    reader = OutputReader(str(folder), cursor)
    return [piece for pieces in iter(lambda: reader.read(limit), []) for piece in pieces]


@given(
    st.lists(st.tuples(st.sampled_from([STDOUT, STDERR]), st.integers(1, 600 * KIB), st.booleans()), max_size=8),
    st.floats(0, 1),
    st.integers(50 * KIB, 2 * MIB),
)
def test_any_cursor_reads_the_rest_exactly_across_reopenings(writes, place, limit):
    data = streams = b""
    with tempfile.TemporaryDirectory() as folder:
        writer = OutputWriter(folder)
        for stream, size, reopen in writes:
            if reopen:
                writer.close()
                writer = OutputWriter(folder)
            writer.append(stream, block := noise(size, size))
            data, streams = data + block, streams + bytes([stream]) * size
        writer.close()
        cursor = int(place * len(data))
        pieces = read_all(folder, cursor, limit)
    assert b"".join(piece.data for piece in pieces) == data[cursor:]
    assert b"".join(bytes([piece.stream]) * len(piece.data) for piece in pieces) == streams[cursor:]


def test_half_a_record_left_by_a_crash_is_skipped(tmp_path):
    with closing(OutputWriter(str(tmp_path))) as writer:
        writer.append(STDOUT, b"whole")
        writer.append(STDOUT, b"torn")
    (tmp_path / "0").write_bytes((tmp_path / "0").read_bytes()[:-2])
    with closing(OutputWriter(str(tmp_path))) as writer:
        writer.append(STDOUT, b"next")
    assert [(piece.cursor, piece.data) for piece in read_all(tmp_path)] == [(0, b"whole"), (5, b"next")]
