import sys
from pathlib import Path

import docx
import polars as pl
import pytest
from langchain_core.documents import Document
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from ragstage.errors import InputError, MissingExtraError
from ragstage.formats.corpus import read_corpus
from ragstage.records.trace import Chunk


def write_pdf(path, text):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    page = writer.add_blank_page(400, 400)
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    page[NameObject("/Resources")] = named(Font=named(F1=font))
    (content := StreamObject()).set_data(f"BT /F1 12 Tf 20 200 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(path)


def test_a_folder_of_documents():
    for folder in ("docs/legal", "docs/.git"):
        Path(folder).mkdir(parents=True)
    Path("docs/.git/notes.txt").write_text("hidden")
    Path("docs/~$draft.docx").write_text("Word's lock file")
    Path("docs/slides.pptx").write_text("unread")
    Path("docs/legal/terms.md").write_bytes("# Terms\r\nThe café fee is 10 € a day.".encode("utf-16"))
    Path("docs/page.HTML").write_text(
        "<style>p {}</style><h1>Hours</h1><p>Open <b>dai</b>ly\n &amp; late.</p><script>x()</script>"
        "<table><tr><td>Mon</td><td>9</td></tr></table>"
    )
    write_pdf("docs/fees.pdf", "Parking is free.")
    write_pdf("docs/scan.pdf", "")
    word = docx.Document()
    word.add_paragraph("Pets are welcome.")
    for cell, text in zip(word.add_table(1, 2).rows[0].cells, ("Dogs", "5"), strict=True):
        cell.text = text
    merged = word.add_table(1, 2).rows[0].cells
    merged[0].merge(merged[1]).text = "Cats"
    merged[0].add_table(1, 1).cell(0, 0).text = "free"
    word.save("docs/pets.docx")
    Path("docs/more").symlink_to("legal")
    notices = []
    corpus = read_corpus("docs", notices.append)
    assert all(entry.id == entry.doc_id for entry in corpus)
    assert {entry.id: entry.text for entry in corpus} == {
        "fees.pdf": "Parking is free.",
        "legal/terms.md": "# Terms\nThe café fee is 10 € a day.",
        "page.HTML": "Hours\n\nOpen daily & late.\n\nMon 9",
        "pets.docx": "Pets are welcome.\n\nDogs 5\n\nCats\nfree\n",
        "scan.pdf": "",
    }
    for name, notice in zip(("more: left out", "slides.pptx", "scan.pdf"), notices, strict=True):
        assert name in notice


def test_tables_and_python_objects(jsonl):
    rows = [{"id": 7, "text": "one", "lang": "en"}, {"id": "b", "doc_id": "d", "text": "two"}]
    expected = [Chunk("one", "7", metadata={"lang": "en"}), Chunk("two", "b", "d")]
    Path("c.csv").write_text("Export\nID;Doc ID;Text;lang\n7;;one;en\nb ;d ;two;\n")
    for source in (rows, jsonl("c.jsonl", rows), "c.csv", pl.read_csv("c.csv", separator=";", skip_rows=1)):
        assert read_corpus(source) == expected
    assert read_corpus([Document("one"), "two"]) == [Chunk("one"), Chunk("two")]


def test_what_cannot_be_a_corpus(jsonl):
    with pytest.raises(InputError, match=r"c\.jsonl, line 2: no field 'text'"):
        read_corpus(jsonl("c.jsonl", [{"id": 1, "text": "t"}, {"id": 2, "words": "t"}]))
    Path("empty").mkdir()
    with pytest.raises(InputError, match="empty: holds no text"):
        read_corpus("empty")
    Path("broken.pdf").write_text("not a PDF")
    with pytest.raises(InputError, match=r"broken\.pdf: cannot be read"):
        read_corpus("broken.pdf")


def test_a_missing_extra_is_named(monkeypatch):
    Path("page.html").write_text("<p>t</p>")
    monkeypatch.setitem(sys.modules, "bs4", None)
    with pytest.raises(
        MissingExtraError, match=r"\[documents\].*: pip install beautifulsoup4 pypdf python-docx$"
    ):
        read_corpus("page.html")
