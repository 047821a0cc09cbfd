"""`accept --rows` takes exactly what the reviewer approved, or refuses."""

import openpyxl
import pandas as pd
import pytest
from openpyxl.styles import Font, PatternFill

import scenekg
from tests.small_stores import count, store_run, write

ROWS = [("a", "0", "Van", 0.9), ("a", "1", "Dog", 0.8), ("a", "2", "Truck", 0.7)]
HEADER = ["sequence", "frame", "label"]


@pytest.fixture
def run(graph):
    return store_run(graph, "street", ROWS)


def accepted(graph):
    return [name for _, _, name, _ in ROWS if count(graph, f"?f dso:includesType dso:{name}")]


def marked(tmp_path, header, marks):
    lines = [f"{','.join(row[:3])},{mark}" for row, mark in zip(ROWS, marks.split("|"), strict=True)]
    return write(tmp_path / "review.csv", "\n".join([f"{','.join(HEADER)},{header}", *lines]))


def test_marks_are_read_under_any_likely_header(graph, run, tmp_path):
    cases = {
        ("accepted", "no|yes|no"): ["Dog"],
        ("keep", "FALSE|TRUE|TRUE"): ["Dog", "Truck"],
        ("ok", "0.0|1.0|0.0"): ["Dog"],
        ("Accept (y/n)", "n|Y|N"): ["Dog"],
        ("Is correct?", "\u2717|\u2714\ufe0f|\u274c"): ["Dog"],
        ("accept", "|x|"): ["Dog"],
        ("accept", "no||"): ["Dog", "Truck"],
        ("accept", "no|yes|"): ["Dog"],
        ("reject", "yes|no|yes"): ["Dog"],
        ("reject", "x||"): ["Dog", "Truck"],
        ("reject", "reject|keep|drop"): ["Dog"],
        ("Verdict", "wrong|right|Wrong."): ["Dog"],
        ("accept,reject", ",x|x,|,"): ["Dog"],
        ("accept,notes", "no,ok|yes,|no,far away"): ["Dog"],
        ("notes", "behind the bus||"): ["Van", "Dog", "Truck"],
        ("distance", "3.5|12|40.1"): ["Van", "Dog", "Truck"],
    }
    for case, right in cases.items():
        name = graph.accept(run, rows=marked(tmp_path, *case))
        assert accepted(graph) == right, case
        graph.remove(name)


def test_unclear_marks_are_refused_by_name(graph, run, tmp_path):
    cases = {
        ("richtig", "nein|ja|nein"): "'richtig'",
        ("checked", "yes|yes|yes"): "'checked'",
        ("rating", "1|5|3"): "'rating'",
        ("", "no|yes|"): "'column_4'",
        ("notes", "wrong: a car||"): "'notes'",
        ("accept (0=yes)", "0|1|1"): "'accept_(0=yes)'",
        ("accept,ann", "yes,no|yes,yes|no,no"): "'ann'",
        ("accept", "maybe|yes|no"): "line 2: accept 'maybe'",
        ("accept", "x|\u2713|"): "a tick or a cross",
        ("correct", "x||"): "a tick or a cross",
        ("accept", "||"): "holds no mark",
        ("accept", "no|no|no"): "nothing to accept",
        ("accept,reject", "yes,yes|,|,"): "contradicts",
    }
    for case, message in cases.items():
        with pytest.raises(scenekg.UserError) as refusal:
            graph.accept(run, rows=marked(tmp_path, *case))
        assert message in str(refusal.value), case
    assert not accepted(graph)


def test_blanks_and_new_facts_are_counted(cli, run, tmp_path):
    said = cli("accept", run, "--rows", marked(tmp_path, "accept", "no|yes|")).err
    assert "1 marked as right, 1 as wrong, 1 unmarked and left out" in said
    assert "1 new, 0 already" in said
    said = cli("accept", run, "--rows", marked(tmp_path, "accept", "no||")).err
    assert "0 marked as right, 1 as wrong, 2 unmarked and taken as right" in said
    assert "Accepted 2 predictions as accepted-2: 1 new, 1 already" in said


def test_repeated_rows_must_agree(graph, run):
    twice = pd.DataFrame([ROWS[0][:3]] * 2, columns=HEADER)
    for marks in (["yes", "no"], [None, "no"]):
        with pytest.raises(scenekg.UserError, match=r"Row 0 .* approves what row 1 rejects"):
            graph.accept(run, rows=twice.assign(accept=marks))
    graph.accept(run, rows=twice.assign(accept=[True, True]))
    assert accepted(graph) == ["Van"]


def test_the_index_of_a_dataframe_is_no_mark(graph, run, tmp_path):
    pd.DataFrame([row[:3] for row in ROWS[:2]], columns=HEADER).to_csv(tmp_path / "kept.csv")
    graph.accept(run, rows=tmp_path / "kept.csv")
    assert accepted(graph) == ["Van", "Dog"]


def test_rounded_ids_are_named_as_the_cause(graph, run, tmp_path):
    with pytest.raises(scenekg.UserError, match="rounded"):
        graph.accept(run, rows=write(tmp_path / "r.csv", "sequence,frame,label\na,3.15973E+17,Van\n"))


def test_a_workbook_is_read_as_it_is_shown(graph, run, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["Monday's review"], HEADER, *(row[:3] for row in ROWS)):
        sheet.append(row)

    def accept():
        book.save(tmp_path / "review.xlsx")
        return graph.accept(run, rows=tmp_path / "review.xlsx")

    sheet["C3"].fill = PatternFill("solid", fgColor="FF0000")
    with pytest.raises(scenekg.UserError, match="differ in colour"):
        accept()
    sheet.row_dimensions[3].hidden = True
    sheet["C5"].font = Font(strike=True)
    accept()
    assert accepted(graph) == ["Dog"]
    sheet["D2"], sheet["D3"] = "accept", "yes"
    with pytest.raises(scenekg.UserError, match="row 3: accept 'yes' approves a hidden row"):
        accept()
    book.copy_worksheet(sheet)
    with pytest.raises(scenekg.UserError, match="Save the reviewed sheet alone"):
        accept()
