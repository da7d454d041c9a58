"""National identity numbers whose shape and check digit identify them without a label."""

from importlib import import_module

from llmguard.privacy.numbers import compact, stands_alone
from llmguard.privacy.span import EDGE, Detector, Span

_BIRTH = r"\d\d[01]\d[0-3]\d"
# Each shape, with the module of python-stdnum that validates it. Plain runs of digits are left to their
# labels, since one order number in ten would pass a check digit.
_SHAPES = {
    rf"[1-8]\d{{5}}(?:19|20){_BIRTH}\d{{3}}[\dXx]": "iso7064.mod_11_2",  # China
    r"\d{3}\.\d{3}\.\d{3}-\d\d": "br.cpf",
    r"\d{8}-?[A-Z]": "es.dni",
    r"[XYZ]-?\d{7}-?[A-Z]": "es.nie",
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": "it.codicefiscale",
    r"[A-Z]{4}\d{6}[HM][A-Z]{5}\w\d": "mx.curp",
    r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d": "fr.nir",
    r"[2-9]\d{3} \d{4} \d{4}": "in_.aadhaar",
    r"[A-Z]{3}P[A-Z]\d{4}[A-Z]": "in_.pan",
    rf"{_BIRTH}-[1-8]\d{{6}}": "kr.rrn",
    rf"(?:19|20)?{_BIRTH}-\d{{4}}": "se.personnummer",
    r"\d{6}[-A]\d{3}[\dA-Y]": "fi.hetu",
    r"756\.\d{4}\.\d{4}\.\d\d": "ch.ssn",
    r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d": "be.nn",
    r"\d\d?\.\d{3}\.\d{3}-[\dKk]": "cl.rut",
    r"\d-\d{4}-\d{5}-\d\d-\d": "th.pin",
    r"[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]": "",  # British National Insurance has no check digit
}


def _detector(shape: str, validator: str) -> Detector:
    def confirm(text: str, start: int, end: int) -> Span | None:
        number = text[start:end].upper()
        if not stands_alone(text, start, end):
            return None
        if validator and not import_module(f"stdnum.{validator}").is_valid(number):
            return None
        return Span(start, end, "id", compact(number), certain=False)

    return Detector(rf"{EDGE}{shape}\b", confirm)


DETECTORS = tuple(_detector(shape, validator) for shape, validator in _SHAPES.items())
