"""Oxigraph is the oracle: a term must come back from it spelled as we wrote it."""

from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

import pyoxigraph
from hypothesis import example, given
from hypothesis import strategies as st

from kg.store import terms


def through_oxigraph(objects):
    store = pyoxigraph.Store()
    store.load(terms.to_ntriples(terms.triples_of("<urn:s>", "<urn:p>", objects)), terms.NTRIPLES)
    dumped = store.dump(format=terms.NTRIPLES, from_graph=pyoxigraph.DefaultGraph())
    return set(terms.from_ntriples(dumped)["o"].to_pylist())


@given(st.lists(st.text(), min_size=1))
@example(['"\\\n\r\t\b\f\x00\x1f\x7f\x85\u2028\ufffe\uffff', " .\n", "a ."])
def test_text_is_canonical_and_unchanged(values):
    column = terms.texts(values)
    assert through_oxigraph(column) == set(column.to_pylist())
    assert [terms.literal_value(term) for term in column.to_pylist()] == values


@given(st.lists(st.floats(-1e30, 1e30), min_size=1), st.sampled_from([2, 3, 7]))
@example([-0.0, -0.00001, 1e-7, 1e15, 1e21, 1.0], 7)
def test_doubles_are_canonical(values, decimals):
    column = terms.doubles(values, decimals)
    assert through_oxigraph(column) == set(column.to_pylist())


def test_numbers_that_are_not_finite_make_no_triple():
    assert terms.doubles([float("nan"), float("inf")], 3).null_count == 2


@given(
    st.datetimes(datetime(1970, 1, 2), datetime(2200, 1, 1), timezones=st.just(UTC)),
    st.none() | st.integers(-720, 840),
)
@example(datetime(2020, 1, 10, tzinfo=UTC), 0)
@example(datetime(2020, 1, 10, 0, 10, 20, 500_000, tzinfo=UTC), -210)
def test_times_are_canonical_and_keep_their_instant(time, offset_min):
    column = terms.date_times([time], [offset_min])
    assert through_oxigraph(column) == set(column.to_pylist())
    parsed = datetime.fromisoformat(terms.literal_value(column[0].as_py()))
    if offset_min is None:
        assert parsed == time.replace(tzinfo=None)
    else:
        assert (parsed, parsed.utcoffset()) == (time, timedelta(minutes=offset_min))


@given(st.lists(st.text(min_size=1), min_size=1))
@example([".", "..", "a/b", "%2F", "<x> y", "é", "a\n"])
def test_any_id_is_one_reversible_segment(ids):
    segments = terms.segments(ids).to_pylist()
    assert [unquote(segment) for segment in segments] == ids
    for segment in segments:
        assert "/" not in segment and segment not in (".", "..")
        assert pyoxigraph.NamedNode(f"http://example.org/{segment}").value.isascii()


def test_typed_literals_are_respelled():
    xsd = "http://www.w3.org/2001/XMLSchema#"
    objects = [f'"1.50"^^<{xsd}decimal>', f'"007"^^<{xsd}int>', '"a>"', "<urn:o>"]
    respelled = terms.canonical(terms.triples_of("<urn:s>", "<urn:p>", objects))["o"].to_pylist()
    assert respelled == [f'"1.5"^^<{xsd}decimal>', f'"7"^^<{xsd}integer>', '"a>"', "<urn:o>"]
