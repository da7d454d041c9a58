"""Values that belong to nobody, written in the shape of the value that a placeholder replaced.

A replayed case may reach real tools, so every stand-in is reserved for examples or can never be issued.
"""

import re
import string

from llmguard.privacy.dates import MONTHS
from llmguard.privacy.numbers import iban_remainder, passes_luhn
from llmguard.privacy.span import Kind

_LONGEST = 200
_MASK = str.maketrans(string.digits + string.ascii_letters, "#" * 10 + "a" * 26 + "A" * 26)
_UNMASKED = re.compile(r"[^#aA ()+./-]")
_NAMES = ("Jane", "Doe", "Johnny", "Roe", "Erika", "Mustermann", "Fulano", "Bloggs", "Hanako", "Nordmann")
# British and French numbers that are kept for fiction, by their first sign and their length.
_FICTIONAL_PHONES = {("+", 12): "447700900", ("0", 11): "07700900", ("0", 10): "063998"}
_AREA_CODES = ("202", "303", "404", "505", "606", "707", "808", "909")
_USUAL_SHAPES = {"phone": "#" * 10, "card": "#" * 16, "ssn": "###-##-####", "dob": "####-##-##"}


def shape_of(kind: Kind, value: str) -> str:
    """A mask such as `(###) ###-####` for a number. For other kinds: the length, or the letter case."""
    if kind == "email" or (kind == "secret" and not value.isdigit()):
        return str(min(len(value), _LONGEST))
    if kind == "name":
        return "a" if value.islower() else "A" if value.isupper() else ""
    if kind == "ip":
        return ":" if ":" in value else ""
    if kind == "dob":
        return re.sub(r"\d", "#", re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", re.sub(r"[^\W\d]{3,}", "M", value)))
    mask = _UNMASKED.sub("a", value[:_LONGEST].translate(_MASK))
    if kind == "file" or (kind == "address" and "a" in mask):
        return ""
    if kind == "phone":
        return re.sub(r"(?:[ .]?[aA]).*", "", mask.replace("#", "0", value.lstrip("(").startswith("0")))
    return mask


def stand_in(kind: Kind, number: int, shape: str) -> str:
    """Each number gives another value, as far as the shape has room."""
    shape = shape[:_LONGEST] or _USUAL_SHAPES.get(kind, "")
    places = shape.count("#")
    length = min(int(shape), _LONGEST) if shape.isdecimal() else 0
    match kind:
        case "email":
            room = (length or 19) - len(f"{number}@example.com")
            return f"{'person'[: max(room, 1)].ljust(room, 'x')}{number}@example.com"
        case "phone":
            return _written(shape.replace("0", "#"), _phone_digits(number, shape))
        case "card":
            body = f"4{number:0{max(places - 2, 1)}}"  # 4000 00… is what payment gateways test with
            return _written(shape, next(body + last for last in string.digits if passes_luhn(body + last)))
        case "iban":
            return _iban(number, shape)
        case "ip":
            return (
                f"2001:db8::{number:x}"
                if shape
                else f"{('192.0.2', '198.51.100')[number // 250 % 2]}.{number % 250}"
            )
        case "name":
            laps, index = divmod(number - 1, len(_NAMES))
            name = _NAMES[index] + "".join(string.ascii_lowercase[int(d)] for d in str(laps or ""))
            return {"a": name.lower(), "A": name.upper()}.get(shape, name)
        case "dob":
            return _date(number, shape)
        case "file":
            return f"data:text/plain;base64,ZXhhbXBsZSBmaWxl{number:04}"
        case "address" if not places:
            return f"{number} Example Street"
        case "secret" if not places:
            return f"{'Example'[: max((length or 20) - len(str(number)) - 1, 2)]}{number}!".ljust(length, "x")
        case _:
            # No social security number begins with 900, and no identity number is all but zeros.
            return _written(shape or "X" + "#" * 8, f"9{number:0{max((places or 8) - 1, 1)}}")


def _written(shape: str, digits: str) -> str:
    remaining = iter(digits)
    shape = shape.replace("A", "X").replace("a", "x")
    return re.sub("#", lambda _: next(remaining, "0"), shape)


def _phone_digits(number: int, shape: str) -> str:
    lead, places = shape.lstrip("(")[:1], shape.count("#") + shape.count("0")
    if prefix := _FICTIONAL_PHONES.get((lead, places)):
        return f"{prefix}{number:0{places - len(prefix)}}"
    american = f"1{_AREA_CODES[number // 100 % len(_AREA_CODES)]}55501{number % 100:02}"
    if lead != "0" and (places == 11 or (lead != "+" and places in (7, 10))):
        return american[-places:]
    # No country or area has the code 999 or 000.
    prefix = ("000" if lead == "0" else "999").ljust(places, "0")
    return prefix[: max(places - 7, 0)] + american[-min(places, 7) :]


def _iban(number: int, shape: str) -> str:
    """ZZ is no country, so the checksum is right but no bank can be reached."""
    shape = re.sub("[Aa]", "#", shape) or "#" * 22
    account = f"{number:0{max(shape.count('#') - 4, 1)}}"
    return _written(shape, f"ZZ{98 - iban_remainder(f'ZZ00{account}'):02}{account}")


def _date(number: int, shape: str) -> str:
    """Day and month are equal, so that their order does not matter."""
    laps, month = divmod(number - 1, len(MONTHS))
    year, day = 1980 - laps % 80, month + 1
    parts = {1: f"{day}", 2: f"{day:02}", 4: f"{year}", 8: f"{year}{day:02}{day:02}"}
    return re.sub("#+", lambda run: parts.get(len(run[0]), ""), shape).replace("M", MONTHS[month])
