"""Values that only a label, an escape or a checksum gives away. Each is marked as ⟦KIND value⟧."""

import json
import re

import pytest

from llmguard.exchange import Exchange, Message
from llmguard.privacy import redact, redact_text
from tests.support.checks import noise
from tests.support.exchanges import make_exchange

HEX = "9f86d081884c7d659a2feaa0c55ad015"
NO_DIGITS = str.maketrans("0123456789", "abcdefghij")
MARK = re.compile(r"⟦(.*?)⟧", re.DOTALL)

VALUES = {
    "SECRET": [
        "postgres://app:⟦ab/Cd+9xQ2z⟧@db/x",
        "mysql://root:⟦Wh4t?Ever9⟧@localhost/x",
        "postgres://app:⟦P@ssw0rd77⟧@db.acme.io:5432/x",
        "amqp://app:⟦12/ab#c@d⟧@mq",
        "smtp://mia%40acme:⟦Hunter22⟧@mail",
        "app:⟦P@ssw0rd77⟧@db and root:⟦Hunter22⟧@tcp(db:3306)/x",
        "DB_PASSWORD=⟦SuperSecretPass⟧\nDB_PASS=⟦sunshine⟧\nMYSQL_PWD=⟦my.own.words⟧",
        f"SECRET_KEY_BASE=⟦{HEX * 4}⟧ AZURE_OPENAI_KEY=⟦{HEX}⟧ JWT_SECRET=⟦keyboardcat⟧",
        "passphrase: ⟦correct horse battery staple⟧\nGPG_PASSPHRASE=⟦purple monkey dishwasher⟧",
        "my password is ⟦sunshine⟧",
        "password: ⟦sunshine⟧",
        "My recovery phrase is ⟦witch collapse practice feed shame open⟧. Is it safe?",
        'password    = "⟦open sesame⟧"',
        "<password>⟦sesame⟧</password> <db:Password>⟦x9!⟧</db:Password>",
        "'password' => '⟦sesame⟧',",
        "CREATE USER app WITH PASSWORD '⟦sesame⟧'; ALTER USER b IDENTIFIED BY '⟦other⟧'",
        "login --password ⟦sesame⟧ --db-password=⟦Hunter22⟧",
        "curl -u a:⟦pw12⟧ https://acme.io; mysql -u root -p⟦Hunter22⟧ db; sshpass -p ⟦sesame⟧ ssh x",
        "- name: DB_PASSWORD\n  value: ⟦Hunter22⟧\n",
        "db:\n  password: ⟦sunshine⟧\n  port: 5432",
        "define('DB_PASSWORD', '⟦sesame⟧');",
        "密码：⟦Abc12345⟧，请保存。我的密码是⟦qwer1234⟧。パスワードは⟦Sakura99⟧です",
        "contraseña: ⟦Verano2024⟧",
        "Mein Passwort ist ⟦Sonnenschein⟧. Das Kennwort lautet „⟦geheim⟧“.",
        "My password is ⟦sunshine⟧. The password for the db is ⟦Tr0ub4dor&3⟧",
        "Mi contraseña es ⟦girasol⟧. wget --http-password=⟦sesame⟧ --user bob; curl -uadmin:⟦s3cret⟧ x",
        "user bob, password ⟦hunter22⟧",
        *(
            sentence.format("⟦Xy7!kq29⟧")
            for sentence in (
                *(
                    "Mật khẩu của tôi là {}",
                    "Şifrem {}",
                    "मेरा पासवर्ड {} है",
                    "Мой пароль {}",
                    "Мій пароль — {}",
                ),
                *("Mon mot de passe est {}", "Minha senha é {}", "La mia password è {}", "Moje hasło to {}"),
                *("Mijn wachtwoord is {}", "Moje heslo je {}", "كلمة المرور هي {}", "رمز عبور من {} است"),
                *("Kata sandi saya {}", "รหัสผ่านของฉันคือ {}", "Mitt lösenord är {}", "Min adgangskode er {}"),
                *(
                    "Passordet mitt er {}",
                    "הסיסמה שלי היא {}",
                    "Ο κωδικός μου είναι {}",
                    "Parola mea este {}",
                ),
                *("Salasanani on {}", "A jelszavam {}", "제 비밀번호는 {}입니다"),
            )
        ),
        "⟦sk-lf-1b2c3d4e-5f60-4a7b-8c9d-0e1f2a3b4c5d⟧",
        *(
            f"请用⟦{prefix}{noise(46)}⟧登录"
            for prefix in ("tvly-dev-", "ATATT3x", "sbp_", "sb_secret_", "ntn_", "lin_api_", "ABSK")
        ),
    ],
    "PHONE": [
        "⟦０９０ー４８２１ー７７３６⟧、⟦（４１５）５５５－０１７７⟧, ⟦415—555—0178⟧, ⟦【415】555‒0179⟧",
        "请联系⟦13812345675⟧",
        *(
            sentence.format("⟦0912481736⟧")
            for sentence in (
                *("Số điện thoại của tôi là {}", "Telefon numaram {}", "मेरा फ़ोन नंबर {} है", "Mi número es {}"),
                *(
                    "Мой номер телефона {}",
                    "Mijn telefoonnummer is {}",
                    "رقم هاتفي هو {}",
                    "شماره تلفن من {} است",
                ),
                *(
                    "Nomor HP saya {}",
                    "เบอร์โทรของฉันคือ {}",
                    "מספר הטלפון שלי הוא {}",
                    "Το τηλέφωνό μου είναι {}",
                ),
                *(
                    "Puhelinnumeroni on {}",
                    "A telefonszámom {}",
                    "제 전화번호는 {}입니다",
                    "Numărul meu de telefon este {}",
                ),
            )
        ),
    ],
    "CARD": ["“⟦4111 1111 1111 1111⟧”"],
    "EMAIL": ["Schreib an ⟦jürgen@acme.de⟧", "ssh ⟦deploy@build.lumora.io⟧"],
    "ID": [
        "⟦11010519491231002X⟧, ⟦529.982.247-25⟧, ⟦12345678Z⟧, ⟦X1234567L⟧, ⟦AB 12 34 56 C⟧",
        "My passport number is ⟦C01X00T47⟧. CPF: ⟦52998224725⟧. 护照号码是⟦E12345678⟧。PESEL ⟦44051401359⟧",
        "Passport No. ⟦533380006⟧; national_id=⟦AB-1234567⟧",
    ],
    "DOB": [
        "I was born on ⟦March 3rd, 1985⟧. DOB: ⟦04/12/1990⟧.",
        "Geburtsdatum ⟦1.2.1970⟧, 出生日期：⟦1988年5月6日⟧",
    ],
    "NAME": [
        "Hi, my name is ⟦Mia⟧ ⟦Neil⟧ and I will pay.",
        "my name is ⟦john⟧ ⟦smith⟧, thanks",
        "Ich heiße ⟦Jürgen⟧ ⟦Müller⟧. Je m'appelle ⟦Zoé⟧. Меня зовут ⟦Иван⟧. 我叫⟦王小明⟧，你好",
        "Name: ⟦Priya⟧ ⟦Nair⟧",
        "I'm ⟦Omar⟧ ⟦Rossi⟧.",
        "<lastName>⟦Rossi⟧</lastName> Full name: ⟦Ana⟧ de ⟦Souza⟧",
    ],
    "ADDRESS": [
        "I live at ⟦901 Pine Lane, Houston, TX 77271⟧. Thanks",
        "My address is ⟦12 baker street⟧ and ship it to ⟦Hauptstraße 5, 10115 Berlin⟧ please",
        "My address is ⟦221B Baker Street, London NW1 6XE⟧.",
        "地址是⟦北京市朝阳区建国路88号⟧。",
    ],
}

HARMLESS = [
    '{"name": "Wireless Mouse", "price": 19}, {"name": "get_weather", "arguments": {"email": true}}',
    '{"name": "Standing Desk"} {"name": "Oscar Mayer Wieners"} {"brand": {"name": "Ralph Lauren"}}',
    "Passphrase: a sentence that you can remember. The passphrase is never stored anywhere.",
    '{"password": {"type": "string"}, "phone_number": {"type": "integer", "minimum": 1000000000}}',
    '{"required": ["password", "first_name", "email"], "first_name": "string", "password": null}',
    'pw = input("Password: "); print("done")',
    "connect(user=user, password=db_password); self.password = password; password: str = None",
    "My password is incorrect. Hash the password with sha256. The password is 8-20 characters.",
    "Mi contraseña es incorrecta. All tests pass: 1200. Use the --password option.",
    "http://localhost:3000/@vite and docker run -u 1000:1000 node:18-alpine@sha256:abc",
    "Upgrade to opencv-python 4.10.0.84.\n## [3.12.1.40] - 2027-01-04\ny = X@model.coef",
    f"cache_key = {HEX}",
    "My name is not on the ticket. I am Happy to help. Send it to 3 people.",
    "The passport expires on 2027-01-04. Flight HAT113, order 12345678A.",
]


def unmarked(text):
    return MARK.sub(r"\1", text)


def expected(kind, marked):
    numbers = iter(range(1, 99))
    return MARK.sub(lambda _: f"[{kind}_{next(numbers)}]", marked)


CASES = [(kind, text) for kind in VALUES for text in VALUES[kind]]


@pytest.mark.parametrize(("kind", "marked"), CASES)
def test_a_value_is_replaced_whole_and_nothing_else(kind, marked):
    assert redact_text(unmarked(marked)) == expected(kind, marked)


@pytest.mark.parametrize(("kind", "marked"), CASES)
def test_json_at_any_depth_hides_nothing_and_stays_json(kind, marked):
    text = unmarked(marked)
    for depth in (1, 2, 3):
        text = json.dumps({"note": text, "n": 1}).replace("/", "\\/" if depth == 1 else "/")
        redacted = redact_text(text)
        for _ in range(depth):
            redacted = json.loads(redacted)["note"]
        assert redacted == expected(kind, marked)


def test_a_lone_name_key_is_a_persons_if_it_holds_a_given_name_and_a_family_name():
    assert redact_text('{"id": 7, "name": "John Smith"}') == '{"id": 7, "name": "[NAME_1] [NAME_2]"}'


@pytest.mark.parametrize("text", HARMLESS)
def test_look_alikes_are_kept(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    ("question", "reply", "redacted"),
    [
        ("What is your phone number?", "0912481736", "[PHONE_1]"),
        ("Telefon numaranız nedir?", "Tabii, 5321234567", "Tabii, [PHONE_1]"),
        ("Please enter your password.", "It's Hunter22!", "It's [SECRET_1]"),
        ("请输入密码", "sunshine", "[SECRET_1]"),
        ("May I have your full name?", "Sure, it's Mia Li.", "Sure, it's [NAME_1] [NAME_2]."),
        ("And your date of birth?", "5 April 1990", "[DOB_1]"),
        ("Date of birth and of travel?", "1990-04-05, on 2099-05-23", "[DOB_1], on 2099-05-23"),
        ("What is your address?", "901 Pine Lane", "[ADDRESS_1]"),
        ("What is your order number?", "0912481736", "0912481736"),
        ("What is your password?", "I forgot it", "I forgot it"),
        ("What is your name?", "Why do you ask?", "Why do you ask?"),
    ],
)
def test_the_question_before_is_a_label(question, reply, redacted):
    exchange = Exchange(messages=[Message("assistant", question), Message("user", reply)])
    assert redact(exchange).question == redacted


def test_a_record_labels_its_values_for_the_whole_exchange():
    record = {
        "customer": {"name": "Will Rossi", "address": {"address1": "901 Pine Lane", "city": "Houston"}},
        "dob": "1970-06-16",
        "phones": [5321234567, 5321234568],
        "item": {"name": "Pine Table", "price": 120},
    }
    answer = "Will (will_rossi_12, June 16, 1970) will get a Pine Table at 901 Pine Lane: 532 123 45 68."
    assert redact(make_exchange(answer, json.dumps(record))).answer == (
        "[NAME_1] ([NAME_1]_[NAME_2]_12, [DOB_1]) will get a Pine Table at [ADDRESS_1]: [PHONE_2]."
    )


@pytest.mark.parametrize("people", [1, 200])
def test_a_name_is_known_again_among_any_number_and_an_airport_is_not_one(people):
    others = [{"last_name": f"Zz{noise(40 + n).translate(NO_DIGITS)[-8:].lower()}"} for n in range(people)]
    exchange = make_exchange("Mia flies to MIA, in Miami.", json.dumps([{"first_name": "Mia"}, *others]))
    assert redact(exchange).answer == "[NAME_1] flies to MIA, in Miami."


def test_a_value_is_not_taken_out_of_a_longer_one():
    assert (
        redact_text("password: 123456. Order 91234567, A123456")
        == "password: [SECRET_1]. Order 91234567, A123456"
    )
