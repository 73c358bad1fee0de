"""The secrets in a URL: its user and password, and its query, where signed links keep their token.

Of the query in a database's URL, the name of the table is no secret. SQL is one, as it may quote data.
"""

import re
from urllib.parse import quote, unquote

# Azure writes `container@account`, where other stores would have a user.
_NOT_AZURE = "".join(f"(?<!{scheme}://)" for scheme in ("abfs", "abfss", "wasb", "wasbs", "az"))

# Passwords, paths and SQL are taken as people type them, with spaces and with signs such as @, / and ?.
DATABASE_URL = re.compile(
    r"\b(?P<scheme>(?i:sqlite|postgres(?:ql)?|mysql|mariadb|mssql|oracle)(?:\+\w+)?)://"
    r"(?P<login>(?!/)(?:(?!\?\w+=)[^\n])*@|[^\s/:@\[?]*:(?!\d+[/?])[^\n@]*@)?"
    r"(?P<database>(?:(?!://)[^\n?])*(?=\?\w+=|\?|\Z)|[^\s?]*)"
)
# What `without_secrets` leaves of the options, if no other option follows later in the text.
_PUBLIC_OPTIONS = r"(?P<public>\?(?:table=[^\s&?]*+|query(?![\w=]))(?!(?s:.*)[&?](?!table=)\w+=))"
_DATABASE_IN_TEXT = rf"{DATABASE_URL.pattern}(?:{_PUBLIC_OPTIONS}|(?P<options>\?(?s:.*)))?"
_SELECTION = re.compile(r"[?&](?:table=(?P<table>[^&?]*)|query=)")


def _secrets(end: str) -> str:
    """`end` is the class of characters at which a URL stops. A password may hold a slash or an @."""
    user = rf"(?:{_NOT_AZURE}|(?=[^{end}/@]*:))[^{end}/]*@|[^{end}/:@\[]*:(?!\d*/)[^{end}]*@"
    return rf"://(?P<user>{user})?(?P<place>[^{end}?]*?(?=[{end}?]|://|$))(?P<query>\?[^{end}]*)?"


_IN_A_URL = re.compile(_secrets(r"\n"))
_IN_TEXT = re.compile(_DATABASE_IN_TEXT + "|" + _secrets(r"\s"))


def without_secrets(url: str) -> str:
    if found := DATABASE_URL.match(url):
        return f"{found['scheme']}://{found['database']}{_selection(url[found.end() :])}"
    return _IN_A_URL.sub(r"://\g<place>", url)


def redact(text: str) -> str:
    """`text` with *** in place of the secrets of each URL in it."""
    return _IN_TEXT.sub(lambda url: _masked_database(url) if url["scheme"] else _masked(url), text)


def _masked(url: re.Match[str]) -> str:
    return f"://{'***@' if url['user'] else ''}{url['place']}{'?***' if url['query'] else ''}"


def _masked_database(url: re.Match[str]) -> str:
    options = url["public"] or ""
    if url["options"]:
        selection = _selection(url["options"])
        # In running text, what looks like the table's name may reach into another URL.
        is_table = selection.startswith("?table=") and "://" not in selection
        options = f"{selection}&***" if is_table else "?***"
    return f"{url['scheme']}://{'***@' if url['login'] else ''}{url['database']}{options}"


def _selection(options: str) -> str:
    """`?table=NAME` or `?query`, for the options of a database's URL that have either."""
    found = _SELECTION.search(options)
    if found is None or found["table"] is None:
        return "?query" if found else ""
    return "?table=" + re.sub(r"[\s&?%]", lambda sign: quote(sign[0]), unquote(found["table"]))
