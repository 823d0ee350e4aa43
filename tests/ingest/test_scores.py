import pytest

from loopledger.schemas.errors import InputError
from tests.support.files import read_file

CLEAN = "run_id,iteration,metric,score\n007,1,tone,0.5\n007,2,tone,\n"


def scores(text):
    read = read_file(text)
    assert not read.rejections
    return [(event["run_id"], event["metric"], event["value"]) for event in read.events]


def test_an_id_stays_text_and_an_empty_score_is_unknown():
    assert scores(CLEAN) == [("007", "tone", 0.5), ("007", "tone", None)]


@pytest.mark.parametrize(
    "text",
    [
        "run_id;iteration;metric;score\n007;1;tone;0,5\n007;2;tone;\n",
        'run_id,iteration,metric,score\n"007",1,tone,"0,5"\n007,2,tone,n/a\n',
        "Run ID\t Iteration \tSUITE\tValue\n007\t1.0\ttone\t50%\n007\t2.0\ttone\tNaN\n",
        "Scores of March,,,\n,,,\nrunId,iteration,metric,score\n007,1,tone,.5\n,,,\n007,2,tone\n",
        "sep=;\nrun_id;iteration;metric;score;;\n007;1;tone;0,50;;\n007;2;tone;;;\n",
        "run_id,iteration,metric,score\n007,1,tone,0.5,\n007,2,tone,,\n",
        ",score,metric,run_id,iteration,remarks\n0,0.5,tone,007,1,x\n1,,tone,007,2,y\n",
        "run_id,iteration,metric,score\n007,1,tone,0.5\n\ufeffrun_id,iteration,metric,score\n007,2,tone,\n",
        "run_id,iteration,tone\n007,1,0.5\n007,2,\n",
    ],
    ids=["semicolons", "quoted", "tabs", "title", "sep", "trailing", "index", "joined", "wide"],
)
def test_a_table_reads_the_same_however_it_was_typed(text):
    assert read_file(text) == read_file(CLEAN)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"r,tone,good,", "'good' is not a number"),
        (b"r,tone,inf,", "'inf' is not a number"),
        (b'r,tone,"1,234",', "1,234 is ambiguous"),
        (b"r,tone,0,5,", "more cells than the header"),
        (b'r,tone,1,"open', "a quote is misplaced or not closed"),
        (b"r,tone,1,f\xfcr", "not UTF-8"),
        (b",tone,1,", "run_id is missing"),
        (b"r,,1,", "metric is missing"),
        (b"1.23457E+17,tone,1,", "a spreadsheet rounded the run id"),
        (b"Total,tone,3,", "looks like a summary"),
        (b"Exported on Monday", "remove it if it is a note"),
        (b"a,tone,2,", "line 2 gives another tone"),
    ],
)
def test_a_bad_row_is_named_and_its_neighbours_kept(row, cause):
    read = read_file(b"run_id,metric,score,explanation\na,tone,1,\n" + row + b"\nb,tone,0,\n")
    assert [event["run_id"] for event in read.events] == ["a", "b"]
    (fault,) = read.faults
    assert fault.startswith("line 3: ") and cause in fault


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("run_id,score\nr,1", "add one named metric"),
        ("run_id,metric,comment\nr,m,x", "no column holds the scores"),
        ("run_id,metric,score,value\nr,m,1,2", "both score and value"),
        ("run_id,tone,Tone\nr,1,2", "tone appears twice"),
        ("run_id,iteration,tone\nr,0,1\nr,1,2", "iterations count from 1"),
    ],
)
def test_an_ambiguous_table_is_refused_whole(text, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read_file(text)


def test_a_wide_table_with_a_column_of_text_keeps_the_others():
    read = read_file("run_id,tone,mood,label.team,version\nr,pass,calm,core,v2\n")
    assert [(e["value"], e["labels"]) for e in read.events] == [(1, {"team": "core", "version": "v2"})]
    assert "the column mood holds no scores" in read.faults[0]
    assert read_file("run_id,mood\nr,calm\n").events == []


@pytest.mark.parametrize(
    "time", ["2026-03-04T13:00:00+01:00", "2026/3/4 12:00", "4.3.2026 12:00", "1772625600", "1772625600000"]
)
def test_times(time):
    assert read_file(f"run_id,time,tone\nr,{time},1").events[0]["time"] == "2026-03-04T12:00:00Z"


def test_a_date_with_slashes_is_not_guessed():
    assert "ambiguous" in read_file("run_id,time,tone\nr,03/04/2026,1").faults[0]


def test_a_label_sheet_keeps_its_verdicts_and_drops_its_context():
    read = read_file(
        "run_id,iteration_id,metric,score,source,explanation,input,output\n"
        '\'-r,i,tone,2,Human,\'=fine,"two\nlines","say ""hi"", then"\n'
        "r,i,tone,,human,,,\n"
    )
    first, second = read.events
    assert (first["run_id"], first["source"], first["explanation"]) == ("-r", "human", "=fine")
    assert (second["value"], read.rejections) == (None, [])
    assert "lines" not in str(first)


def test_a_label_that_lost_its_source_does_not_enter_the_rates():
    read = read_file("run_id,metric,score,source\na,tone,1,human\nb,tone,0,\n")
    assert len(read.events) == 1 and "source is empty" in read.faults[0]


@pytest.mark.parametrize(
    "text",
    [
        "run_id,metric,score,label,source\na,triage,,prompt,human\nb,triage,,,human\n",
        "run_id,metric,label\na,Triage,prompt\n",
        "run_id,metric,score\na,triage,prompt\n",
        "run_id,triage\na,prompt\nb,\n",
    ],
)
def test_triage_labels(text):
    read = read_file(text)
    assert [(e["metric"], e["label"], e["source"]) for e in read.events] == [("triage", "prompt", "human")]
    assert not read.rejections
