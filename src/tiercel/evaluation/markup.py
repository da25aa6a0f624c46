"""HTML and SVG as trees, so that text can never become markup or show a password."""

from xml.etree.ElementTree import Element

from tiercel.frames.redaction import redact


def tag(name: str, /, *content: Element | str, **attributes: str | float) -> Element:
    """`name` may end in classes, as in `p.note`. Text comes before any elements."""
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), value if isinstance(value, str) else f"{value:.5g}")
    element.text = redact("".join(each for each in content if isinstance(each, str)))
    element.extend(each for each in content if isinstance(each, Element))
    return element
