import pytest

from mlpin.report.redact import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from `https://me:pw@example.org/simple/`", "from `https://****@example.org/simple/`"),
        ("git+https://token@example.org/x.git@v1", "git+https://****@example.org/x.git@v1"),
        ("https://me@corp.org:p@ss@example.org/", "https://****@example.org/"),
        ("https://me:a/b+c@example.org/", "https://****@example.org/"),
        ("https://me@corp.org:a/b@example.org/", "https://****@example.org/"),
        ("https://token:${EMPTY}x@example.org/", "https://****@example.org/"),
        ("https://x.org/a?v=1&X-Amz-Signature=ab&api_key=cd", "https://x.org/a?v=1&X-Amz-Signature=****&api_key=****"),
        ("https://conda.anaconda.example/t/ab-12/channel", "https://conda.anaconda.example/t/****/channel"),
        ("token hf_" + "a" * 34, "token ****"),
    ],
)
def test_credentials_are_masked(text, expected):
    assert redact(text) == redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@example.org/x.git@main",
        "git+https://example.org:8080/x.git@main",
        "https://${USER}:${TOKEN}@example.org/?token=${TOKEN}",
        "https://example.org/a.whl#sha256=00 and me@example.org",
        "peft @ file:///C:/work/x@y",
        "cannot import name 'hf_hub_download' from /home/ada/x.py",
    ],
)
def test_the_rest_is_kept(text):
    assert redact(text) == text


def test_home_folders_go_on_request(monkeypatch):
    monkeypatch.setenv("HOME", "/cluster/ada")
    text = r"/cluster/ada/a /cluster/adam /home/bo/b file:///Users/cy/c C:\Users\di\d https://x.org/home/page"
    assert redact(text, homes=True) == r"~/a /cluster/adam ~/b file://~/c ~\d https://x.org/home/page"
