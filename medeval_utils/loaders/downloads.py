"""Resumable, checked downloads that wait for a busy host."""

import os
import time
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

import requests
from urllib3.exceptions import ConnectTimeoutError, InvalidHeader, MaxRetryError, ProxyError
from urllib3.exceptions import HTTPError as TransferError
from urllib3.util import Retry

from medeval_utils.errors import OfflineError, UserError
from medeval_utils.loaders.ownership import file_digest
from medeval_utils.loaders.progress import progress, tell

ATTEMPTS = 6  # in a row that bring no new byte
FIRST_PAUSE = 1  # seconds, doubled after each such attempt
LONGEST_PAUSE = 900
TIMEOUTS = (10, 120)  # seconds to connect, and to wait for a byte
SHORT_TIMEOUTS = (5, 15)  # where there is something else to fall back on
CHUNK_BYTES = 2**16


def require_online(what: object) -> None:
    if os.environ.get("MEDEVAL_OFFLINE", "0") not in ("", "0"):
        raise OfflineError(f"{what} is not on disk, and MEDEVAL_OFFLINE forbids downloads.")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _continue_download(url: str, partial: Path, timeouts: tuple[float, float]) -> None:
    have = _size(partial)
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
    with requests.get(url, headers=headers, stream=True, timeout=timeouts) as response:
        if have and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing lies beyond what we have
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            have = 0
        total = have + int(response.headers.get("Content-Length", 0))
        bar = progress(
            None, partial.stem[:40], total=total or None, initial=have, unit="B", unit_scale=True
        )
        with partial.open("ab" if have else "wb") as file, bar:
            # Unlike `iter_content`, this keeps every byte that came before a break.
            while chunk := response.raw.read1(CHUNK_BYTES, decode_content=True):
                file.write(chunk)
                bar.update(len(chunk))


def _pause_asked_for(response: requests.Response) -> float:
    """Seconds to wait after an HTTP error. One that waiting cannot mend is raised."""
    answer = f"{response.url} answered {response.status_code} {response.reason}"
    is_busy = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or response.status_code >= 500
    if not is_busy:
        raise UserError(f"Download failed: {answer}. Try later, or set MEDEVAL_MIRROR.")
    pause = 0.0
    with suppress(InvalidHeader):
        pause = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    if pause > LONGEST_PAUSE:
        raise UserError(
            f"{answer}, and asks for a wait of {pause / 60:.0f} minutes. Run again then."
        )
    return pause


def _refuse_unreachable(url: str, error: Exception) -> None:
    reason = next((cause.reason for cause in error.args if isinstance(cause, MaxRetryError)), None)
    if reason is None:
        return
    proxy_error = reason.original_error if isinstance(reason, ProxyError) else None
    if proxy_error and not isinstance(proxy_error, ConnectTimeoutError):  # the proxy is reachable
        raise UserError(
            f"The proxy rejected the request for {url} ({proxy_error}). "
            "Check HTTPS_PROXY and its credentials."
        ) from error
    if isinstance(error, requests.exceptions.SSLError):
        raise UserError(
            f"No secure connection to {url}. Check your proxy and certificates."
        ) from error
    raise OfflineError(f"Cannot reach {url}.") from error


def _download_with_patience(url: str, partial: Path) -> None:
    """Try again after a broken connection, a 429 or a 5xx, for as long as the file grows."""
    furthest = _size(partial)
    failures = 0
    has_answered = False
    while True:
        try:
            return _continue_download(url, partial, TIMEOUTS)
        except (requests.RequestException, TransferError) as error:
            if not has_answered:
                _refuse_unreachable(url, error)
            has_answered = True
            problem = type(error).__name__
            pause = 0.0
            if isinstance(error, requests.HTTPError) and error.response is not None:
                problem = f"HTTP {error.response.status_code}"
                pause = _pause_asked_for(error.response)
        if _size(partial) > furthest:
            furthest = _size(partial)
            failures = 0
            continue
        failures += 1
        if failures == ATTEMPTS:
            raise UserError(
                f"The download of {url} broke {ATTEMPTS} times in a row ({problem}). "
                "Run again to go on."
            )
        pause = max(pause, FIRST_PAUSE * 2 ** (failures - 1))
        tell(f"{partial.stem}: {problem}. Trying again in {pause:.0f} s.")
        time.sleep(pause)


def _download_at_once(url: str, partial: Path) -> None:
    try:
        _continue_download(url, partial, SHORT_TIMEOUTS)
    except (requests.RequestException, TransferError) as error:
        _refuse_unreachable(url, error)
        problem = (
            error if isinstance(error, requests.HTTPError) else f"{type(error).__name__} at {url}"
        )
        raise UserError(f"Download failed: {problem}.") from error


def download(
    url: str, target: Path, digest: str | None = None, algorithm: str = "sha256", retry: bool = True
) -> Path:
    """Fetch `url`, continuing an earlier attempt. `target` appears only whole and checked.

    Without `retry`, the first failure is final.
    """
    if target.exists():
        return target
    require_online(target.name)
    mirror = os.environ.get("MEDEVAL_MIRROR")
    if mirror:
        host_and_path = url.partition("://")[2]
        url = f"{mirror.rstrip('/')}/{host_and_path}"
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + ".part")
    fetch = _download_with_patience if retry else _download_at_once
    fetch(url, partial)
    if digest is not None and file_digest(partial, algorithm) != digest:
        partial.unlink()
        raise UserError(
            f"{url} does not match its checksum and was discarded. "
            "Run again, or set MEDEVAL_MIRROR."
        )
    return partial.rename(target)
