"""Makes what a student's notebook shows or says safe to open in the instructor's browser.

It keeps all that gpumem itself draws: checks, messages, images and stepped pictures.
"""

import re

import nh3
from markdown_it import MarkdownIt

from gpumem.pictures.picture import MOST_STEPS, stepper_style

TAGS = {
    *("a", "b", "blockquote", "br", "code", "del", "div", "em", "hr", "i", "img", "kbd", "p"),
    *("pre", "s", "small", "span", "strong", "sub", "sup", "u", "h1", "h2", "h3", "h4", "h5", "h6"),
    *("dd", "dl", "dt", "li", "ol", "ul", "details", "summary", "figure", "figcaption"),
    *("caption", "table", "tbody", "td", "tfoot", "th", "thead", "tr", "form", "input", "label"),
}
ATTRIBUTES = {
    "*": {"class", "style", "title"},
    "a": {"href"},
    "img": {"alt", "height", "src", "width"},
    "input": {"checked", "data-lm-suppress-shortcuts"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
# None can lift an element out of its place, to cover a score.
STYLES = {
    *("background", "background-color", "border", "border-collapse", "border-left"),
    *("border-radius", "color", "display", "flex-direction", "font-family", "font-size"),
    *("font-style", "font-weight", "height", "line-height", "margin", "margin-bottom"),
    *("margin-left", "margin-top", "max-width", "min-width", "opacity", "overflow-x", "padding"),
    *("text-align", "white-space", "width"),
}
VALUES = {
    # Formgrader finds its score and comment fields by their classes.
    "class": re.compile(r"(((gpumem|language)-[\w-]+|bar|strip|dataframe|tex2jax_ignore)( |$))+"),
    "href": re.compile(r"https?://.*"),
    "src": re.compile(r"data:image/(png|jpeg|gif|svg\+xml);base64,.*", re.DOTALL),
    # With no brackets, no style can fetch anything. Nor is any length negative.
    "style": re.compile(r"([\w\s#%.,:;]|(?<=[a-z])-(?=[a-z]))*"),
}
STEPPER = '<form class="gpumem-steps">'
TAG_START = re.compile(r"<(?=[A-Za-z/!?])")
JOINER = "\N{WORD JOINER}"


def _allowed(tag: str, attribute: str, value: str) -> str | None:
    return value if attribute not in VALUES or VALUES[attribute].fullmatch(value) else None


_CLEANER = nh3.Cleaner(
    tags=TAGS,
    attributes=ATTRIBUTES,
    attribute_filter=_allowed,
    filter_style_properties=STYLES,
    set_tag_attribute_values={"input": {"type": "radio"}},
    tag_attribute_values={"input": {"name": {"step"}}},
    url_schemes={"data", "http", "https"},
)
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")


def clean_html(html: str) -> str:
    # A style sheet reaches the whole page, so each is dropped, and the stepper gets ours back.
    cleaned = _CLEANER.clean(html)
    return stepper_style(MOST_STEPS) + cleaned if STEPPER in cleaned else cleaned


def markdown_html(text: str) -> str:
    """Markdown, rendered. Any HTML in it stays text."""
    return clean_html(_MARKDOWN.render(text.replace(f"<{JOINER}", "<")))


def without_tags(markdown: str) -> str:
    """For formgrader, which passes HTML in Markdown through: it reads the same, but has no tag."""
    return TAG_START.sub(f"<{JOINER}", markdown)
