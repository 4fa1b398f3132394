import tracemalloc

import pytest

from rtarray.errors import InputError
from rtarray.lab.data.manifest import read_manifest


def texts(folder, content):
    (folder / "a.wav").touch()
    (folder / "list.csv").write_text(content, newline="")
    return [row["text"] for row in read_manifest(folder / "list.csv", ("path", "text"), None)]


@pytest.mark.parametrize("above", ["sep=;\r\n", "Our clips, by date\n\n", 'A 5" title;;\n;;\n'])
def test_lines_above_the_header(folder, above):
    assert texts(folder, f"{above}path;text\r\na.wav;one, two\r\n") == ["one, two"]
    with pytest.raises(InputError, match=f"line {above.count('\n') + 2}: there is no file"):
        texts(folder, f"{above}path;text\nb.wav;one\n")


def test_a_split_however_it_is_typed(folder):
    texts(folder, "path,text,split\na.wav,1,Train.\na.wav,2,\uff54rain\na.wav,3,dev\n")
    assert len(read_manifest(folder / "list.csv", ("path",), "train")) == 2


def test_a_nul(folder):
    with pytest.raises(InputError, match="NUL"):
        texts(folder, "path,text\na\0.wav,one\n")


def test_blank_lines_take_no_memory(folder):
    tracemalloc.start()
    assert texts(folder, "path,text" + "\n" * 500_000 + "a.wav,one") == ["one"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6
