"""No row is lost, invented or shifted without a word."""

from pathlib import Path

import pandas as pd
import pytest

from metricprop import DataWarning, InputError, read_table
from metricprop.labelling import label

pytestmark = pytest.mark.filterwarnings("error")

HEAD = "site,depth,count,kind\n"
BODY = [f"s{row},{row}.5,{row % 3},{'ash' * (row < 4)}\n" for row in range(8)]
CLEAN = HEAD + "".join(BODY)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


def test_backticks_in_a_cell_are_text(read):
    text = CLEAN.replace("s1,", '"see\n```\ncode\n```",').replace("s5,", "```s5,")
    sites = read(text).site
    assert (len(sites), sites[1], sites[5]) == (8, "see ``` code ```", "```s5")


def test_two_stray_quotes_are_named(read):
    with pytest.raises(InputError, match="Row 3 opens a quote that joins the rows up to 7"):
        read(CLEAN.replace("s1,", '"s1,').replace("s5,", '"s5,'))
    either = CLEAN.replace("s1,", '"s1,').replace("s5,", 's5",')
    with pytest.raises(InputError, match=r"up to 7.*`quotes=False`.*`quotes=True`"):
        read(either)
    assert read(either, quotes=False).site[[1, 5]].tolist() == ['"s1', 's5"']
    assert len(read(either, quotes=True)) == 4
    assert read(CLEAN.replace("s1,", '5" pipe,')).site[1] == '5" pipe'
    assert len(read(CLEAN.replace("s1,", '"one, two\nthree, four",'))) == 8


@pytest.mark.parametrize(
    "footer",
    [
        "\nSource: the survey,,,\n",
        "Measured in spring,,,\n",
        "Source: the survey, spring,,\n",
        "\nExported,2024-01-31,,\n",
        ",,,\n,32,,\n",
        "Total,32,7,\nMean,4,1,\n\n* not checked,,,\nSee the appendix,,,\n",
        "\nConfidential\n",
    ],
)
def test_what_stands_under_the_table_is_named_and_not_used(read, footer):
    with pytest.warns(DataWarning) as caught:
        frame = read(CLEAN + footer)
    last = (CLEAN + footer).count("\n")
    assert any(f"Row {last} looks like" in str(warning.message) for warning in caught)
    pd.testing.assert_frame_equal(frame, read(CLEAN))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "\ns8,8.5,2,\n",
        CLEAN + "s8,,,\n",
        CLEAN + "Note: wet,8.5,2,\n",
        (CLEAN + "new site,8.5,,\n").replace("\n", "\n\n"),
        "x,kind\n" + "".join(f"{row},ash\n" for row in range(8)) + "\n9,\n",
    ],
)
def test_a_sparse_last_row_is_data(read, text):
    assert len(read(text)) == 9


def test_a_doubled_separator_is_named_by_its_row(read):
    rows = [f"{row}\t{row % 2}\t{'ab'[row % 2]}\n" for row in range(9)]
    rows[6] = "6\t0\t\ta\n"
    with pytest.raises(InputError, match="Row 7 has 4 fields"):
        read("".join(rows), header_row=0)
    assert read("".join(rows), header_row=0, skip_rows=[7]).shape == (8, 3)
    with pytest.raises(InputError, match="Row 8 has 5 fields"):
        read(CLEAN.replace("6.5,", "6.5,,"))


def test_rows_without_a_header_may_stop_before_an_empty_label(read):
    with pytest.warns(DataWarning, match="fewer fields"):
        frame = read("".join(BODY[3:]).replace(",\n", "\n"), header_row=0)
    assert frame["4"].count() == 1


def test_the_field_that_the_header_lacks_is_placed_by_all_rows(read):
    rows = "".join(f"{row + 1},{row % 7},{'ash' * (row > 70)}\n" for row in range(80))
    assert read("x,kind\n" + rows).x.tolist() == [row % 7 for row in range(80)]
    with pytest.warns(DataWarning, match="The first was read as the row's name"):
        assert list(read("x,kind\nFiat,1,a\nOpel,2,b\n").x) == [1, 2]
    with pytest.warns(DataWarning, match="If the first names the row"):
        read("x,kind\nFiat,1,\nOpel,2,\n")
    assert list(read("x,kind\n1.5,a,\n2.5,b,\n").x) == [1.5, 2.5]
    with pytest.raises(InputError, match="Name every column"):
        read("x,kind\n1.5,3,a\n2.5,4,b\n")


@pytest.mark.parametrize("sep", [",", "\t"])
def test_quotes_that_do_not_enclose_a_field_are_its_text(read, sep):
    text = CLEAN.replace("s2,", '"Old" mill,').replace("s3,", '"A" or "B",').replace(",", sep)
    assert read(text).site[[2, 3]].tolist() == ['"Old" mill', '"A" or "B"']


@pytest.mark.parametrize("word", ["Average", "median", "total", "Sum"])
def test_a_last_row_is_data_unless_its_numbers_sum_up_the_others(read, word):
    with pytest.warns(DataWarning, match="`skip_rows=10`"):
        assert read(f"{CLEAN}{word},2.5,2,\n").site.tolist()[8:] == [word]


@pytest.mark.parametrize("first", ["0.5,-2", "7,3", "1e-03,2.5e+01", "nan,4.5", "0,1", "1,2"])
def test_a_first_row_of_numbers_is_not_taken_for_the_header(read, first):
    text = f"{first}\n1.5,2\n2.5,3\n"
    with pytest.raises(InputError, match=r"`header_row=0`.*`header_row=1`"):
        read(text)
    assert (len(read(text, header_row=0)), len(read(text, header_row=1))) == (3, 2)


@pytest.mark.parametrize("header", ["0,1,2", "1990,2000,2010", "depth,2020,2024"])
def test_numbers_that_count_up_or_stand_beside_a_name_are_a_header(read, header):
    assert list(read(f"{header}\n1.5,2,3\n2.5,3,4\n")) == header.split(",")


def test_a_short_count_among_like_numbers_may_be_a_row(read):
    with pytest.raises(InputError, match="`header_row=0`"):
        read("1,2,3\n4,1,5\n2,2,1\n")
    assert len(read("0,1,2\n4,1,ash\n2,2,oak\n")) == 2
    assert len(read("0,1,2,3,4,5\n4,1,5,1,1,2\n2,2,1,3,4,4\n")) == 2


@pytest.mark.parametrize("units", [",m,1,", "name,(m),per day,", "-,m,-,-", ",-,-,"])
def test_a_row_of_units_is_no_data(read, units):
    with pytest.warns(DataWarning, match="Row 2 looks like a row of units"):
        assert read(f"{HEAD}{units}\n{''.join(BODY)}").equals(read(CLEAN))


@pytest.mark.parametrize("first", ["s9,deep,2,", "s9,deep,,", ",<0.5,,", ",deep,,ash"])
def test_a_first_row_with_a_word_among_its_numbers_is_data(read, first):
    assert len(read(f"{HEAD}{first}\n{''.join(BODY)}")) == 9


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_joined_files_repeat_their_header(read, mark):
    with pytest.warns(DataWarning, match="header is repeated.*row 10"):
        assert read(CLEAN + mark + CLEAN).equals(read(CLEAN + "".join(BODY)))
    with pytest.raises(InputError, match=r"Row 10 has the header again.*another order"):
        read(CLEAN + CLEAN.replace("depth,count", "count,depth"))


def test_a_row_that_only_shares_words_or_numbers_with_the_header_is_data(read):
    assert len(read(CLEAN + "site,8.5,2,kind\n")) == 9
    assert len(read("0,1,2\n4.5,1.5,3.5\n0,1,2\n", header_row=1)) == 2


def test_an_empty_row_among_the_data_makes_no_notes_of_the_last_unlabelled_texts():
    rows = ["a cat,pet", "", "an oak,tree", "a dog,pet", "an elm,tree", "a hen,pet", "a fir,"]
    Path("t.csv").write_text("\n".join(["text,kind", *rows]))
    assert read_table("t.csv")["text"].tolist() == [row.split(",")[0] for row in rows if row]


@pytest.mark.parametrize("tail", ["", ",seen"])
def test_a_lone_text_below_texts_is_never_dropped_unasked(read, tail):
    rows = ["text,kind", "an oak,tree", "a dog,pet", "an elm,tree", "a hen,pet"]
    table, last = "".join(f"{row}{tail}\n" for row in rows), "a tall fir," + tail[:1]
    assert read(table + last)["text"].iloc[-1] == "a tall fir"
    with pytest.raises(InputError, match=r"Row 7 could be a note or a row.*`skip_rows=7`"):
        read(f"{table}\n{last}")
    assert read(f"{table}\n{last}", skip_rows=[7]).equals(read(table))
    with pytest.warns(DataWarning, match="looks like a note"):
        assert read(f"{table}\nSource: {last}").equals(read(table))


def test_a_lone_text_below_a_wide_table_of_texts_is_a_note_and_stays_in_the_output(read):
    rows = [f"tree no {i},{i % 5}.5,{i % 3}.5,{i % 2}.5,{['ash', 'oak'][i % 2]}" for i in range(12)]
    table = "\n".join(["text,a,b,c,kind", *rows, "", "Seen in May,,,,"])
    with pytest.warns(DataWarning, match="looks like a note"):
        assert len(read(table)) == 12
    Path("in.csv").write_text(table)
    with pytest.warns(DataWarning):
        label("in.csv", target="kind", output="out.csv")
    assert "Seen in May" in Path("out.csv").read_text()


def test_a_lone_text_below_numbers_is_a_note(read):
    table = "height,kind\n1.5,ash\n2.5,ash\n8.5,oak\n9.5,oak\n"
    with pytest.warns(DataWarning, match="looks like a note"):
        assert len(read(f"{table}\nSeen in May,")) == 4
