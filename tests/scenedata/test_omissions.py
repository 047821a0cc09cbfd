from scenedata.omissions import once_per_kind, warn_of


def test_cases_are_counted_and_the_first_few_distinct_ones_named(caplog):
    warn_of("Nothing", [])
    warn_of("Nothing", 0, first="a")
    warn_of("Under 5%", list("aabcde"))
    assert caplog.messages == ["Under 5%: 6 (a; b; c and 2 more)."]


def test_each_kind_is_reported_once_with_its_total(caplog):
    with once_per_kind():
        warn_of("Lost", 999, first="a")
        warn_of("Empty")
        warn_of("Lost", 2, first="b")
    assert caplog.messages == ["Lost: 1,001 (first: a).", "Empty: 1."]
