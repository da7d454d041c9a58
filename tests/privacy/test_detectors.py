import pytest

from llmguard.privacy import redact_text
from llmguard.privacy.detectors import skim
from tests.support.checks import KEY, KEYS, noise

# Each value is between « and ».
VALUES = {
    "EMAIL": [
        "Write to «mia.o'neil+bills@mail.acme.co.uk».",
        "<«jürgen@müller.de»>, '«a@b.io»' and _«x@y.org»_",
        "请发邮件到«li.wei@acme.cn»联系我",
        "«иван@почта.рф»",
        '{"note": "to:\\n«mia@acme.io»"}',
        "https://acme.io/?to=«mia%40acme.io»&x=1",
        "«mia [at] acme [dot] io» or «mia(at)acme.io»",
        "«user@example.com»",
    ],
    "PHONE": [
        "«+44 20 7946 0958», «+33 6 12 34 56 78», «+4915123456789», «0049 30 901820»",
        "«(415) 555-0132», «415.555.0133», «1-800-555-0199», «+1 415 555 0134», «415-555-0135 x12»",
        "«+14155550132» «+1 415 555 0133» 9am, «+44 20 7946 0958» 9am, «020 7946 0959» 24 hours",
        "«020 7946 0958», «06 12 34 56 78», «07700900123», «+7 (495) 123-45-67», «(11) 91234-5678»",
        "«415\u2011555\u20110132» or «+44\u202f20\u202f7946\u202f0958»",
        "我的手机是«13912345678»。電話は«０９０－１２３４－５６７８»です",
        "My phone's «8 590 995 7038», fax «(07)-9403-0219».",
        "Call me at «555 0132», or text «4155550133».",
        'Tel.: «98765 43210», "phone_number": "«4155550132»"',
    ],
    "CARD": [
        "«4111 1111 1111 1111» 12/29 and «5500-0000-0000-0004»",
        "«4111 1111 1111 1111» 1229",
        "Ref 12-3456 «4111 1111 1111 1111»",
        "In 2024 «4111 1111 1111 1111»",
        "«3782 822463 10005», «371449635398431», «6011000990139424»,12/29",
        "«4111 1111 1111 1111» «5500 0000 0000 0004»",
        "«4111111111111111» «5500000000000004»",
        "pan_«4111111111111111»\\n«5500000000000004»",
        "My card is «4111 1111 1111 1112»",
        "卡号«6200000000000005»",
    ],
    "IBAN": [
        "«DE89 3704 0044 0532 0130 00» BIC X",
        "«gb82west12345698765432», «FR14 2004 1010 0505 0001 3M02 606», «NO9386011117947».",
        "«DE89 3704 0044 0532 0130 01»",
        "«DZ580002100001113000000570»",
    ],
    "SSN": ["«536-90-4399»", "SSN «536904399»", "«536 90 4399»", "SSN-«536-90-4399»"],
    "IP": ["«81.2.69.142»:443, «10.0.0.12».", "[«2a00:1450:4001:81b::200e»]:80", "«81.2.69.10»-«81.2.69.20»"],
    "SECRET": [
        *(f"key «{key}»." for key in KEYS),
        f"OPENAI_API_KEY=«{KEY}»\n",
        f"Authorization: Bearer «{noise(300)}»",
        f'{{"api_key": "«{noise(24)}»", "password": "«correct horse»"}}',
        f"https://acme.io/x?key=«{noise(24)}»&page=2",
        f"aws_secret_access_key = «{noise(20)}/{noise(19)}»",
        'password: «aB3&x(9;q:z», pwd="«$ecr3t(!»", Password=«Hunter22»;Port=5432',
        "My password is «Tr0ub4dor».",
        "redis://:«s3cr3t-pw»@cache.acme.io:6379",
        "«" + KEYS[-1].replace("\n", "\\n") + "»",
        "«" + KEYS[-1][:150] + "»",
    ],
    "FILE": [f"![chart](«data:image/png;base64,{noise(400)}==»)"],
}

HARMLESS = [
    "On 2024-01-15 10:30:00, or 01-02-2024 10:30, or 15.01.2024, from 1990-2020.",
    "For the on-call rota, see: call 12.8.8.3.3.",
    "Call me on 2024-01-15 or call at 10:30.",
    "It costs $1,234,567.89, or 12 000 000 yen, up +1234567.89.",
    "Pi is 3.141592653589793 and x is 0.4111111111111111.",
    "Order 1234567890123456 shipped at 1700000000000; ticket 415-555-0132.",
    "ISBN 978-0-306-40615-7, ZIP 02134-1234, pages 123-145 (2019) 100-1200.",
    "550e8400-e29b-41d4-a716-446655440000 and d41d8cd98f00b204e9800998ecf8427e",
    "2019 2020 2021 2022 2023 and 01 02 03 04 05 and 0101 1010 1100 0011",
    "Version 10.2.14.3, v2.10.1.44, section 3.2.1.4, Chrome 120.0.6099.109, OID 1.3.6.1.4.1.311.",
    "Bind 127.0.0.1 or 0.0.0.0 or ::1, with mask 255.255.255.0, MAC 00:1a:2b:3c:4d:5e.",
    "git@github.com:acme/tool.git, react@18.2.0, logo@2x.png, @app.route, x@self.weight",
    "std::vector<int> a; xs[100::2]; abc::def::add",
    "The function call returns 12345678. Phone sales reached 1234567.",
    'password = os.environ["DB_PASSWORD"]; token = response.access_token; max_tokens: 100000',
    "password = get_password(user); PASSWORD=${DB_PASS_2}; password: <password1>",
    "The password is incorrect. Password: required.",
]


@pytest.mark.parametrize(("kind", "marked"), [(kind, text) for kind in VALUES for text in VALUES[kind]])
def test_a_value_is_replaced_whole_and_nothing_else(kind, marked):
    first, *rest = marked.split("«")
    expected = first + "".join(f"[{kind}_{n}]{part.partition('»')[2]}" for n, part in enumerate(rest, 1))
    assert redact_text(marked.replace("«", "").replace("»", "")) == expected


@pytest.mark.parametrize("text", HARMLESS)
def test_look_alikes_are_kept(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    ("text", "reported"),
    [
        ("Use ssh for that. Upgrade to opencv-python 4.10.0.84.", False),
        ("## [3.12.1.40] - 2027-01-04", False),
        ("Update the client from 4.10.0.84 to 4.11.0.86.", False),
        ("It ships with torch 2.10.1.44.", False),
        ("ssh deploy@build.lumora.io or ssh -i key.pem -p 22 ci@lumora.io", False),
        ("scp out.txt deploy@build.lumora.io:/srv", False),
        ("y = X@model.coef + inputs@layer.weights", False),
        ("Your server is at 3.12.1.40.", True),
        ("Update the firewall to block 3.12.1.40.", True),
        ("Ask about ssh by writing to mia@lumora.io.", True),
        ("Write to mia@lumora.photography.", True),
        ("postgres://app:ab/Cd+9xQ2z@db/x", True),
    ],
)
def test_versions_logins_and_code_fail_no_check(text, reported):
    assert any(finding.certain for finding in skim(text)[0]) is reported
