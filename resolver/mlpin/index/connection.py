"""The one way to speak to a simple index: with retries, and with its credentials kept to its own host."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
from pypi_simple import DistributionPackage, PyPISimple, UnsupportedContentTypeError, UnsupportedRepoVersionError
from requests.adapters import HTTPAdapter, Retry

from mlpin.errors import MlpinError

CONNECTIONS = 16


class Connection:
    """May be shared between threads. Each process needs its own."""

    def __init__(self, url: str, retry: Retry, timeout: float | tuple[float, float]) -> None:
        self._url, self._timeout, self._session = url, timeout, requests.Session()
        retry = retry.new(status_forcelist=(429, 500, 502, 503, 504))
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=CONNECTIONS))

    def __str__(self) -> str:
        return without_credentials(self._url)

    def close(self) -> None:
        self._session.close()

    def listing(self, package: str) -> list[DistributionPackage]:
        return PyPISimple(self._url, session=self._session).get_project_page(package, timeout=self._timeout).packages

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> requests.Response:
        """A file's bytes as they are stored, streamed."""
        headers = {"Accept-Encoding": "identity", **(headers or {})}
        return self._session.get(self.signed(url), headers=headers, timeout=self._timeout, stream=True)

    def signed(self, url: str) -> str:
        """With the index's credentials, if it is on the same host."""
        index, target = urlsplit(self._url), urlsplit(url)
        same_host = (target.scheme, target.netloc) == (index.scheme, index.netloc.rpartition("@")[2])
        return target._replace(netloc=index.netloc).geturl() if same_host else url


@contextmanager
def failing_as(kind: type[MlpinError], message: str) -> Iterator[None]:
    """Whatever goes wrong on the way becomes `kind`, with the reason after `message`."""
    try:
        yield
    except (OSError, ValueError, UnsupportedContentTypeError, UnsupportedRepoVersionError) as error:
        raise kind(f"{message}: {_reason(error)}") from None


def without_credentials(url: str) -> str:
    return re.sub(r"(^|(?<=://))(?!\w+://).*@", "", url, count=1)


def _reason(error: Exception) -> str:
    """In our own words, because the libraries' messages quote addresses, credentials included."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"it answered {error.response.status_code}"
    reasons: dict[type[Exception], str] = {
        requests.exceptions.RetryError: "it keeps answering that it is busy or failing",
        requests.exceptions.SSLError: "its certificate is not trusted",
        requests.exceptions.ChunkedEncodingError: "the answer was cut off",
        requests.Timeout: "it does not answer",
        requests.ConnectionError: "it cannot be reached",
    }
    return next((why for kind, why in reasons.items() if isinstance(error, kind)), "it is not a simple package index")
