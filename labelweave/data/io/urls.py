"""The secrets in a URL: its user and password, and its query, where signed links keep their token."""

import re


def _secrets(end: str) -> re.Pattern[str]:
    """`end` is the class of characters at which a URL stops. A password may hold a slash or an @."""
    user = rf"[^{end}/]*@|[^{end}/:@\[]*:(?!\d*/)[^{end}]*@"
    return re.compile(rf"://(?P<user>{user})?(?P<place>[^{end}?]*?(?=[{end}?]|://|$))(?P<query>\?[^{end}]*)?")


_IN_A_URL, _IN_TEXT = _secrets(r"\n"), _secrets(r"\s")


def without_secrets(url: str) -> str:
    return _IN_A_URL.sub(r"://\g<place>", url)


def redact(text: str) -> str:
    """`text` with *** in place of the secrets of each URL in it."""

    def masked(url: re.Match[str]) -> str:
        return f"://{'***@' if url['user'] else ''}{url['place']}{'?***' if url['query'] else ''}"

    return _IN_TEXT.sub(masked, text)
