"""The page, in a real browser."""

import pytest

import toy_matrix
from browser import CHROMIUM, DRIVER, chromium
from mlpin.cli import main

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver on PATH")

MARKUP = "</script><img src=x onerror=document.title=1> $data <!--"
OWN_RULE = f"""
[[tool.mlpin.rule]]
id = "ours"
when = {{ peft = "==0.1.0", transformers = "==4.0.0" }}
why = "{MARKUP}"
error = "<b>Error</b>"
source = "javascript:void(0) https://user:hunter2@example.org/wiki"
"""


def write(folder, *words, **releases):
    (folder / "pyproject.toml").write_text(OWN_RULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLPIN_KNOWLEDGE", str(toy_matrix.build(folder / "knowledge", **releases)))
        assert main(["matrix", *words, "--html", "page.html"]) == 0
    return folder / "page.html"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return write(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def browser(session):
    yield session
    assert session.complaints() == []


def click_map(browser, across, down):
    box = browser.run("return document.getElementById('cells').getBoundingClientRect()")
    browser.click_at(box["x"] + across * box["width"], box["y"] + down * box["height"])


def fragment(browser):
    return browser.run("return location.hash.slice(1)")


def test_a_click_gives_the_reason_the_error_the_evidence_and_the_fix(browser, page):
    browser.open(page)
    assert " ".join(browser.text("#legend").split()) == "ran-good 1 links-clean 11 bad 6 unknown 2 caveat 4"
    click_map(browser, 0.1, 0.4)
    assert fragment(browser) == "peft==0.3.0,transformers==4.0.0"
    assert browser.text("#verdict h2") == "bad"
    for part in ("arrived in transformers 4.2.0", "cannot import name 'Cache'", "derived", "transformers>=4.2"):
        assert part in browser.text("#reasons")
    browser.click("#verdict button:last-child")
    assert fragment(browser) == "peft==0.3.0,transformers==4.2.0"
    assert browser.text("#verdict h2") == "ran-good" and "Passed smoke" in browser.text("#reasons")
    assert browser.run("return performance.getEntriesByType('resource')") == []


def test_the_keyboard_moves_within_the_map(browser, page):
    browser.open(page)
    browser.run("document.getElementById('map').focus()")
    browser.press("up", "up", "right", "down", "down")
    assert fragment(browser) == "peft==0.2.0,transformers==5.0.0"
    assert browser.text("#verdict h2") == "links-clean, with a caveat"
    assert browser.run("return document.querySelector('#reasons a').href") == "https://example.org/thread/1"


def test_the_address_holds_the_pair_and_the_cell(browser, page):
    browser.open(page, "peft==0.4.0,transformers==5.0.0")
    browser.click("#swap")
    assert fragment(browser) == "transformers==5.0.0,peft==0.4.0"
    assert "requires transformers<5" in browser.text("#reasons")
    browser.click("#rows option[value=gpu]")
    assert browser.call("/title", "GET").startswith("gpu \u00d7 torch")
    assert "None of this has been run on a GPU" in browser.text("#basis")
    browser.open(page, "torch==2.14.1,gpu==sm_70")
    assert "pip install torch==2.14.1+cu126" in browser.text("#reasons")


@pytest.mark.parametrize("address", ["nonsense", "constructor,%", "peft==9,transformers", "peft,peft"])
def test_a_stale_address_still_shows_a_map(browser, page, address):
    browser.open(page, address)
    assert browser.call("/title", "GET").startswith("peft \u00d7 transformers")


def test_a_users_rule_stays_text(browser, page):
    browser.open(page, "peft==0.1.0,transformers==4.0.0")
    assert MARKUP in browser.text("#reasons") and "<b>Error</b>" in browser.text("#reasons")
    assert browser.run("return document.querySelectorAll('img, pre b, a:not([href^=https])').length") == 0
    assert "hunter2" not in page.read_text()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_states_differ_without_colour(browser, page, scheme):
    browser.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
    browser.open(page)
    script = "return arguments[0].map((name) => getComputedStyle(document.querySelector(`#cells .${name}`)).fill)"
    bad, unknown, *plain = browser.run(script, ["bad", "unknown", "ran-good", "links-clean"])
    assert "#hatch" in bad and "#dots" in unknown
    ran, clean = (sum(map(int, fill[4:-1].split(","))) / 3 for fill in plain)
    assert (clean - ran if scheme == "light" else ran - clean) > 100


def test_a_large_grid_fits_and_its_corners_can_be_clicked(browser, tmp_path):
    releases = {"peft": [f"0.{n}.0" for n in range(100)], "transformers": [f"4.{n}.0" for n in range(160)]}
    browser.open(write(tmp_path, "peft==0.50.0", "transformers==4.80.0", **releases))
    assert browser.text("#row option:checked") == "0.50.0"
    assert browser.run("const frame = document.getElementById('frame'); return frame.scrollWidth <= frame.clientWidth")
    click_map(browser, 0.997, 0.005)
    assert fragment(browser) == "peft==0.99.0,transformers==4.159.0"
    click_map(browser, 0.003, 0.995)
    assert fragment(browser) == "peft==0.0.0,transformers==4.0.0"
