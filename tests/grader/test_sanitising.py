import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from gpumem.checks.result import Part, Result
from gpumem.grader.sanitising import clean_html, markdown_html, without_tags
from gpumem.pictures import picture
from gpumem.pictures.svg import Svg


def parsed(html):
    """Its elements, attributes and text, however they are spelt."""
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(
        (tag, {name: re.sub(r"\s|;$|\b0(?=\.)", "", value or "") for name, value in attributes})
    )
    parser.handle_data = found.append
    parser.feed(html)
    return found


def drawings(count):
    return [Svg(100, f"Step <{step}>", 'A "map"') for step in range(count)]


EXPLANATION = "Use `a < b`.\n\n| a | b |\n|--:|:--|\n| *1* | **2** |\n\n1. x\n\n```python\nf()\n```"
PART = Part("`a` arrives", 1, 0.5, "Half of `a`.\nMind the unit.", line=3, code="f(a < b)")


@pytest.mark.parametrize(
    "html",
    [
        Result("01/a", "passed", 2, [Part("Right", 1, 1)], explanation=EXPLANATION).html(),
        Result("01/a", "failed", 2, [PART], pictures=[picture.still(drawings(1)[0]).html]).html(),
        picture.nothing_to_draw("No call was made.").html,
        '<img alt="A plot" style="max-width:100%;height:auto" src="data:image/png;base64,AA==">',
    ],
)
def test_what_gpumem_draws_is_kept_whole(html):
    assert parsed(clean_html(html)) == parsed(html)


@pytest.mark.parametrize("count", [2, picture.MOST_STEPS])
def test_a_stepped_picture_keeps_its_buttons_and_gets_a_style_sheet_for_every_step(count):
    html = picture.steps(drawings(count)).html
    sheet = picture.stepper_style(picture.MOST_STEPS)
    cleaned = clean_html(html)
    assert parsed(cleaned) == parsed(sheet + html.replace(picture.stepper_style(count), ""))
    assert clean_html(cleaned) == cleaned


@pytest.mark.parametrize(
    "html, left",
    [
        ("<script>alert(1)</script><b onclick=alert(1)>a</b>", "<b>a</b>"),
        ("<svg><animate onbegin=alert(1) /></svg><iframe src=x></iframe>", ""),
        ("<style>.score{display:none}</style>a", "a"),
        ('<img src="https://example.invalid/a.png"><img src=/api/x>', "<img><img>"),
        ('<div style="background:url(//example.invalid)">a</div>', "<div>a</div>"),
        ('<div style="position:fixed;color:red">a</div>', '<div style="color:red">a</div>'),
        ('<div style="margin-top:-90px" class="score" id="a">a</div>', "<div>a</div>"),
        ('<form action="/api"><input type=password></form>', '<form><input type="radio"></form>'),
        ('<a href="javascript:alert(1)">a</a>', '<a rel="noopener noreferrer">a</a>'),
        ('<a href="data:text/html,x">a</a>', '<a rel="noopener noreferrer">a</a>'),
    ],
)
def test_what_could_act_or_fetch_is_taken_out(html, left):
    assert clean_html(html) == left


def test_markdown_is_rendered_and_its_html_stays_text():
    text = "**Good**: `i<n`. <script>x</script> ![a](https://example.invalid/a.png)"
    html = markdown_html(text)
    assert "<strong>Good</strong>: <code>i&lt;n</code>. &lt;script&gt;" in html
    assert "example.invalid" not in html
    assert markdown_html(without_tags(text)) == html
    assert "<script" not in MarkdownIt().render(without_tags(text))
