"""MkDocs hooks that bring into the site the files outside docs/ to which pages link.

A page links to such a file by its path in the checkout. The site holds it under `repository/`:
Markdown as a page, a picture as it is, and anything else as a page that shows its text.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
OUTSIDE = "repository/"
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
# Names are dense in source and signatures, which would outrank the pages that explain them.
SEARCH_WEIGHTS = {OUTSIDE: 0.2, "reference/api/": 0.3, "reference/settings": 3}


def place_in_site(path: str) -> str:
    """Where the site has a file, given its path from the root of the checkout."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return OUTSIDE + (path if path.endswith((".md", ".png")) else f"{path}.md")


def followed(link: str, page: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def content_of(path: str) -> bytes:
    content = (ROOT / path).read_bytes()
    if path.endswith((".md", ".png")):
        return content
    language = Path(path).suffix[1:]
    return f"# `{path}`\n\n````{language}\n{content.decode()}````\n".encode()


def on_files(files: Files, config: Any) -> Files:
    unread = [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    while unread:
        page = unread.pop()
        for link in LINK.findall((ROOT / page).read_text(encoding="utf-8")):
            path = followed(link, page)
            place = place_in_site(path)
            # MkDocs itself reports the link to a file that is missing.
            is_new = place.startswith(OUTSIDE) and place not in files.src_uris
            if is_new and (ROOT / path).is_file():
                files.append(File.generated(config, place, content=content_of(path)))
                if path.endswith(".md"):
                    unread.append(path)
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    place = page.file.src_uri
    for start, weight in SEARCH_WEIGHTS.items():
        if place.startswith(start):
            page.meta["search"] = {"boost": weight}
    path = place.removeprefix(OUTSIDE) if place.startswith(OUTSIDE) else f"docs/{place}"
    if not (ROOT / path).is_file():  # It shows a program's text, which has no links.
        return markdown
    folder = posixpath.dirname(place) or "."
    return LINK.sub(
        lambda link: posixpath.relpath(place_in_site(followed(link[0], path)), folder), markdown
    )
