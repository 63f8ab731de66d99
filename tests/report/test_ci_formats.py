from dataclasses import replace

from markdown_it import MarkdownIt

from mlpin.errors import Location
from mlpin.inputs.model import Skipped
from mlpin.matrix.finding import Finding
from mlpin.report import github, markdown

FINDING = Finding(
    id="peft-cache",
    severity="error",
    packages=("peft", "transformers"),
    message="peft cannot be imported",
    error="ImportError: no",
    evidence="derived",
    fix=("peft<0.14", "transformers>=4.43"),
    where=Location("requirements.txt", 2),
)


def test_an_annotation_points_at_its_line_from_the_top_of_the_repository(tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    assert github.render([FINDING], fix=["peft==0.13.2"]).splitlines() == [
        "::error title=mlpin%3A peft-cache,file=app/requirements.txt,line=2::peft cannot be imported"
        "%0AYou would see: ImportError: no%0AFix: peft<0.14 or transformers>=4.43",
        "::notice title=mlpin::Smallest fix: peft==0.13.2",
    ]


def test_users_text_stays_inside_its_annotation():
    finding = replace(FINDING, severity="note", message="50%\r\n::error::x", where=Location("a,b::c"), error="", fix=())
    assert github.render([finding]) == "::notice title=mlpin%3A peft-cache,file=a%2Cb%3A%3Ac::50%25%0D%0A::error::x"


def test_both_formats_list_what_was_skipped_without_credentials():
    skipped = [Skipped("-r https://me:pw@example.org/r.txt", "not followed", Location("r.txt", 1))]
    for view in (github, markdown):
        text = view.render([], skipped=skipped)
        assert "https://****@example.org/r.txt" in text
        assert "not followed" in text


def test_users_text_stays_text_in_markdown():
    odd = "<b>x</b> *y* [z](u) `t` &amp; __init__\n# @someone"
    finding = replace(FINDING, message=odd, why="12. first", error=odd, where=Location("/home/ada/r.txt", 2))
    html = MarkdownIt().render(markdown.render([finding], heading=odd, fix=[odd]))
    shown = "&lt;b&gt;x&lt;/b&gt; *y* [z](u) `t` &amp;amp; __init__ # "
    assert html.count(shown + "<code>@someone</code>") == html.count(f"<code>{shown}@someone</code>") == 2
    assert "<li>12. first</li>" in html
    assert "<code>~/r.txt:2</code>" in html
