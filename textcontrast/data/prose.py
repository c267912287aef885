"""The text of a document file: plain text, Markdown, reStructuredText, HTML or PDF."""

import logging
import re
from pathlib import Path

from textcontrast.data.files import text_lines
from textcontrast.errors import InputError, first_line

PROSE_ENDINGS = (".txt", ".md", ".markdown", ".rst", ".html", ".htm", ".pdf")
MAX_FILE_BYTES = 200_000_000
_BLOCKS = "p,div,section,article,ul,ol,dl,dd,pre,table,blockquote,header,footer"
# Stand-ins for the breaks that tags make, while the source's own line breaks are folded away.
_PARAGRAPH, _LINE, _HEADING, _SPACE = "\ue000", "\ue001", "\ue002", "\ue003"


def read_prose(path: Path, encoding: str | None = None) -> tuple[str, str | None]:
    """The text, and the title where the file states one."""
    if not path.is_file():
        raise InputError(f"{path} is a broken link, or not a regular file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
    if path.suffix.lower() == ".pdf":
        text, title = _read_pdf(path), None
    elif path.suffix.lower() in (".html", ".htm"):
        text, title = _read_html("".join(text_lines(path, encoding)))
    else:
        text, title = "".join(text_lines(path, encoding)), None
    if not text.strip():
        raise InputError(f"{path} holds no text." + " A scan needs OCR first." * (path.suffix.lower() == ".pdf"))
    return text.strip().encode(errors="replace").decode(), title


def _read_pdf(path: Path) -> str:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it remarks on every small flaw that it gets past
    try:
        return "\n\n".join(page.extract_text() for page in PdfReader(path).pages)
    except Exception as error:  # a damaged PDF can raise nearly anything
        raise InputError(f"{path} cannot be read as PDF: {first_line(error)}") from error


def _read_html(source: str) -> tuple[str, str | None]:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(source)
    title = page.css_first("title")
    page.strip_tags(["script", "style", "template", "noscript", "nav"], recursive=True)
    # Menus and footers repeat on every page, and would match every query alike.
    body = page.css_first("main, [role=main]") or page.body
    if body is None:
        return "", None
    for link in body.css("a[href^='#']"):
        if link.text().strip() in ("¶", "#"):  # a heading's link to itself
            link.remove()
    for code in body.css("pre"):
        code.replace_with(_PARAGRAPH + code.text().replace("\n", _LINE).replace(" ", _SPACE) + _PARAGRAPH)
    marks = [(_BLOCKS, _PARAGRAPH, _PARAGRAPH), ("h1,h2,h3,h4,h5,h6", _PARAGRAPH, _HEADING)]
    for selector, before, after in [*marks, ("br,li,dt,tr", _LINE, ""), ("td,th", " ", "")]:
        for node in body.css(selector):
            node.insert_before(before)
            node.insert_after(after)
    breaks = _PARAGRAPH + _LINE + _HEADING
    text = re.sub(f" ?[{breaks}][ {breaks}]*", _break, " ".join(body.text().split())).replace(_SPACE, " ")
    return text, " ".join(title.text().split()) if title else None


def _break(gap: re.Match[str]) -> str:
    """No blank line follows a heading, so that splitting keeps it with its text."""
    return "\n\n" if _PARAGRAPH in gap[0] and _HEADING not in gap[0] else "\n"
