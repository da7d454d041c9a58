"""The words that announce a value, in each language that the `refusal` check covers.

The labels are RE2 patterns, matched without regard to case. A stem is enough, since an ending may follow it.
"""

import re

# RE2's `\b` does not see the start of a word in `user_dob`.
_START = r"(?:\b|_)"
_GAP = r"[ _-]?"

PHONE = (
    r"phone|t[eé]l[eé][fp]|\bt[eé]l\b|mobi[el]|m[oó]vil|\bcell|celular|telem[oó]vel|whatsapp|msisdn|\bfax"
    r"|handy|rufnummer|portable|\bgsm\b|\btlf\b|puhelin|kom[oó]rk|\bcep (?:no|numara)|numaram|ponsel"
    r"|(?:nomor|no\.?) (?:hp|wa)|điện thoại|dien thoai|\bsđt|\bsdt\b|di động"
    r"|(?:mi|meu|mon|mio|meine|mijn|mój|moje|mitt|mit|мой|мій) (?:n[uú]m[eé]ro|numm?er|číslo|номер)"
    r"|\bgọi\b|hubungi|zadzwoń|zavolej|\bbel me|arayın|कॉल|اتصل"
    r"|телефон|моб[иі]ль|\bтел\.|τηλ[εέ]φ[ωώ]ν|κινητ|טלפון|נייד|هاتف|جوال"
    r"|موبايل|موبایل|تلفن|تليفون|شماره تماس"
    r"|फ़?ोन|\x{095E}ोन|मोबाइल|โทร|เบอร์|มือถือ|电话|電話|手机|手機|携帯|전화|연락처|휴대폰|핸드폰"
)

PASSWORD = (
    rf"pass{_GAP}(?:word|phrase|code)|passw(?:or)?[dt]|pwd|{_START}(?:pass|pw|pin)\b|identified by"
    r"|kennwort|wachtwoord|mot de passe|\bmdp\b|contrase[nñ]a|\bclave\b|\bsenha|palavra-passe|parola d'ordine"
    r"|has[lł]o|\bheslo|l[oö]senord|adgangskode|kodeord|passord|salasana|jelsz[oóa]|\bparol[aă]|[sş]ifre"
    r"|kata sandi|\bsandi\b|mật khẩu|mat khau|парол|κωδικ[οό]ς?(?: πρόσβασης)?|συνθηματικ|סיסמ"
    r"|كلمة (?:ال)?(?:مرور|سر)|رمز(?: عبور)?|گذرواژه|پسورد|पासवर्ड|รหัสผ่าน|密码|密碼|口令|パスワード|暗証番号"
    r"|비밀 ?번호|비번|암호|패스워드"
)

NATIONAL_ID = (
    rf"passport|(?:national|tax|taxpayer|citizen|resident|government|personal){_GAP}(?:id|insurance|number)"
    rf"|identi(?:ty|fication){_GAP}(?:card|number|no\b)|{_START}id{_GAP}(?:card|number)|social insurance"
    rf"|driv(?:er'?s?|ing){_GAP}licen[cs]e|(?:nhs|{_START}ni|{_START}sin){_GAP}(?:number|no\b)"
    rf"|{_START}(?:cpf|dni|nif|nino|nric|curp|bsn|pesel|cnp|tckn|nik|ktp|cccd|cmnd|cpr|hkid|(?-i:NI|NIE|SIN|RG|RUT))\b"
    r"|aadha?ar|reisepass|passnummer|ausweis|steuer-?id|passeport|sécurité sociale|carte d'identité|pasaporte"
    r"|c[eé]dula|passaport|codice fiscale|paspoor?t?|paszport|pa[sş]aport|kimlik|rodné číslo|personnummer"
    r"|fødselsnummer|henkilötunnus|útlevél|személyi|hộ chiếu|căn cước|паспорт|снилс|διαβατ[ηή]ρ|ταυτότητ"
    r"|תעודת (?:ה)?זהות|דרכון|جواز|الهوية|کد ملی|گذرنامه|पासपोर्ट|आधार|บัตรประชาชน|หนังสือเดินทาง"
    r"|身份证|身分證|身份證|护照|護照|パスポート|旅券|マイナンバー|주민(?:등록)?번호|여권"
)

BIRTH = (
    rf"birth|{_START}dob|\bd\.o\.b\.?|\bi was born|\bborn(?:_on|_at)?[\"':]|geburts|ich bin am|naissance"
    r"|je suis née?|nacimiento|\bnací|nascimento|\bnasci\b|nascita"
    r"|geboorte|urodzenia|narození|födelse|fødsels"
    r"|syntymä|születési|na[sșş]terii|doğum|tanggal lahir|ngày sinh|рождения|народження|я родил|γέννησης|לידה"
    r"|ميلاد|تولد|जन्म|วันเกิด|出生|生日|生年月日|誕生日|생년월일|생일"
)

PERSON = (
    r"customer|client|passenger|travell?er|guest|patient|employee|person|people|member|contact|recipient"
    r"|sender|holder|owner|applicant|candidate|student|driver|buyer|payee|beneficiary|attendee|spouse|user"
)
NAME_KEY = (
    rf"(?:first|last|middle|given|family|full|maiden|legal|sur|fore){_GAP}names?|{_START}[fl]name"
    rf"|(?:{PERSON.replace('|user', '').replace('|client', '')}|billing|shipping){_GAP}names?|name on card"
    r"|vorname|nachname|prénom|nom de famille|apellidos?|nombre completo|sobrenome|nome completo|cognome"
    r"|voornaam|achternaam|nazwisko|příjmení|förnamn|efternamn|soyad[ıi]?|họ (?:và )?tên|фамилия|фио|прізвище"
    r"|姓名|氏名|お名前|성명"
)
INTRODUCTION = (
    rf"\b(?:my|his|her|(?:{PERSON}|wife|husband|son|daughter|mother|father|friend|partner)'s) "
    r"(?:(?:full|first|last|legal|family) |sur)?name(?: is|'s)|\bunder the name(?: of)?"
    r"|mein (?:vor|nach)?name ist|ich hei(?:ß|ss)e|je m['’]appelle"
    r"|mon nom est|me llamo|mi nombre es|meu nome é"
    r"|me chamo|chamo-me|mi chiamo|mio nome è|mijn naam is|\bik heet|nazywam się|mam na imię|jmenuji se"
    r"|jag heter|jeg he(?:dd|t)er|mitt namn är|mitt? navn er|nimeni on|\ba nevem|mă numesc|numele meu este"
    r"|benim adım|\bismim\b|nama saya(?: adalah)?|tên (?:của )?tôi là|tôi tên(?: là)?|меня зовут|мене звати"
    r"|με λένε|ονομάζομαι|όνομά μου είναι|קוראים לי|(?:^| )שמי |اسمي|(?:اسم|نام) من|मेरा नाम|(?:ผม|ฉัน)ชื่อ"
    r"|我叫|我的名字[是叫]|私の名前は|[제내] 이름은"
)
YOUR_NAME = (
    r"your (?:\w+ ){0,3}(?:sur)?name|(?:ihr|dein)(?:en)? name|wie hei(?:ß|ss)|(?:votre|ton) nom|[st]u nombre"
    r"|(?:seu|tuo|suo) nome|(?:uw|je) naam|вас зовут|adınız"
    r"|tên (?:của )?bạn|आपका नाम|[你您]的?(?:名字|姓名)|お名前|성함"
)

ADDRESS = (
    rf"ad+ress|{_START}addr\b|[\"']line_?[12]|street|(?:post(?:al)?|zip){_GAP}code"
    rf"|{_START}zip\b|\bi (?:live|reside) (?:at|on)"
    r"|(?:ship|deliver|send|mail)(?:ped|ed)?(?: it| them| this)? to\b|anschrift|stra(?:ß|ss)e\b|ich wohne"
    r"|j['’]habite|direcci[oó]n|\bvivo en|endere[cç]o|morada|\bmoro n[ao]"
    r"|indirizzo|\badres|osoite|lakcím|alamat|địa chỉ"
    r"|адрес|διεύθυνσ|כתובת|عنواني|آدرس|मेरा पता|ที่อยู่|地址|住址|我住在|住所|주소"
)

# The rest are parts of Python patterns, for what stands between a label and its value.

# `\w` would miss the vowel signs of Hindi and Thai.
LETTER = r"[^\s\d\x00-@\[-`{-\x7f。、،؟।“”„«»「」『』‘’–—]"
CAPITAL = "[{}]".format("".join(c for c in map(chr, (*range(0x530), *range(0x1E00, 0x1F00))) if c.isupper()))
CAPITALISED = rf"{CAPITAL}(?:[A-Za-zÀ-ÖØ-öø-ԯḀ-ỿ]|['’-](?={CAPITAL})){{0,30}}+"
PARTICLE = r"(?:van|von|der|den|de|del|della|di|das?|dos|du|la|le|bin|ibn|al|el)"
ASSIGNS = r"""["'`*\]]{0,3}[ \t]{0,40}+(?:=>|:=|[:=](?!=))[ \t*]{0,40}+"""
_IS = (
    r"is|was|be|to|ist|lautet|war|est|c'est|es|é|è|e|este|jest|je|är|er|on|adalah|là|la|это|це|είναι|הוא|היא"
    r"|هو|هي|है|[-–—]"
)
_IS_UNSPACED = r"[是为為はが는은]|คือ"
# "… for the server is ", "… của tôi là ", "…是"
SAYS = (
    rf"(?![A-Z][a-z]){LETTER}{{0,12}}?(?:[ '’]{LETTER}{{1,15}}+){{0,5}}?"
    rf"(?: (?i:{_IS})(?::? |:)| ?(?:{_IS_UNSPACED}):? ?|'s | ?: ?)[ *]{{0,4}}+"
)
REPLY_OPENS = re.compile(
    r"\s*(?i:(?:sure|yes|ok|okay|hi|hello)[,.!] )?(?i:it['’]s |it is |i['’]m |i am |this is )?"
)
