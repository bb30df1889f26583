"""Reads and removes the simple properties of an XMP packet."""

from xml.dom import minidom
from xml.parsers.expat import ExpatError

from .containers import UnsupportedError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'.encode()


def parsed(xmp: bytes | None) -> minidom.Document:
    """The packet as a document, which is an empty one if there is no packet."""
    try:
        if b"<!DOCTYPE" not in (xmp or b""):  # XMP has none, and its entities could fill the memory
            return minidom.parseString((xmp or _EMPTY).strip(b"\0 \r\n"))
    except (ExpatError, ValueError, LookupError):
        pass
    raise UnsupportedError("its XMP is malformed")


def values_of(document: minidom.Document, namespace: str, name: str) -> list[str]:
    """Every value of a property, which XMP allows as an attribute or as an element."""
    values = [
        description.getAttributeNS(namespace, name)
        for description in document.getElementsByTagNameNS(RDF, "Description")
        if description.hasAttributeNS(namespace, name)
    ]
    for element in document.getElementsByTagNameNS(namespace, name):
        values.append("".join(node.data for node in element.childNodes if isinstance(node, minidom.Text)))
    return [value.strip() for value in values]


def value_of(document: minidom.Document, namespace: str, name: str) -> str | None:
    return next(iter(values_of(document, namespace, name)), None)


def remove(document: minidom.Document, namespace: str, name: str) -> None:
    for description in document.getElementsByTagNameNS(RDF, "Description"):
        if description.hasAttributeNS(namespace, name):
            description.removeAttributeNS(namespace, name)
    for element in document.getElementsByTagNameNS(namespace, name):
        if element.parentNode:
            element.parentNode.removeChild(element)


def remove_emptied(document: minidom.Document, namespace: str) -> None:
    """Removes the descriptions that declare this namespace, and have no property left."""
    for description in document.getElementsByTagNameNS(RDF, "Description"):
        attributes = dict(description.attributes.items())
        has_properties = description.getElementsByTagName("*") or any(
            not name.startswith("xmlns") and not name.endswith(":about") for name in attributes
        )
        if namespace in attributes.values() and not has_properties and description.parentNode:
            description.parentNode.removeChild(description)
