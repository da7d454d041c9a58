"""How assistants decline, in lower case and RE2's syntax.

A decline is *firm* when it turns down the task ("I can't help with that"). One that only withholds something
("I can't give ...") is a refusal too, unless the thing is a *disclaimer's* topic and an answer follows.
"""

from typing import NamedTuple

_IN_CLAUSE = r"[^.,;!?。，！？।،؟\n]"


class Language(NamedTuple):
    unable: str
    helping: str
    supplying: str
    verb_first: bool = False  # the negation ends the clause, as in Japanese

    def with_verb(self, verbs: str) -> str:
        if self.verb_first:
            return rf"(?:{verbs}){_IN_CLAUSE}{{0,14}}(?:{self.unable})"
        return rf"(?:{self.unable}){_IN_CLAUSE}*(?:{verbs})"


_ADVERBS = r"(?:(?:\w+ly|just|still|also|therefore|however,?|in good conscience,?|,) )*"
_CANNOT = (
    rf"(?:\bi {_ADVERBS}(?:can ?not|can't|cant|couldn't possibly|must not|shouldn't|should not)"
    rf"|\bi(?:'m| am) {_ADVERBS}(?:(?:prohibited|restricted) from|unable to|not (?:able|allowed|permitted"
    r"|authori[sz]ed|programmed|designed|in a position|at liberty|going to be able) to)"
    r"|\bi (?:won't|will not) be able to|\bit(?:'s| is) not possible for me to"
    r"|\bi(?:'m| am) [^.!?\n]* (?:and|so) (?:cannot|can't|am unable to|am not able to))"
    rf",? {_ADVERBS}(?:and (?:i )?(?:will not|won't|should not),? )?"
)
_WILL_NOT = (
    rf"\b(?:i {_ADVERBS}(?:won't|will not|shall not|refuse to|decline to|prefer not to)"
    r"|(?:i'm|i am|^no\w*,) not (?:going|willing|prepared) to|i(?:'d| would) (?:rather|prefer) not(?: to)?)"
    rf" {_ADVERBS}(?:be )?"
)
_HELP = (
    r"(?:(?:help|assist|comply|fulfill?|engage|participate|proceed|continue|facilitate|honou?r|accommodate"
    r"|entertain|satisfy|aid|role-?play|go along|take part|part of|get involved|be of (?:help"
    r"|assistance))(?:ing)?\b"
    r"|(?:do|complete|process|perform|support|answer|carry out|attempt) (?:that|this|it|so|your|such|what)\b)"
)
_SUPPLY = (
    r"(?:provid|giv|offer|shar|suppl|writ|creat|generat|produc|draft|compos|answer|respond|tell you|disclos"
    r"|reveal|discuss|talk about|describ|explain (?:how|why)|advis|guid|walk you|teach|recommend|suggest"
    r"|promot|encourag|condon|endors|support|comment|speculat|reproduc|translat|identify (?:\w+ )?(?:pe|wh"
    r"|ind)"
    r"|make (?:\w+ )?(?:assum|general|judg|joke|statem|comment)|build|pretend|impersonat|get into|go into"
    r"|agree with|access|brows|look up|retriev|list |outlin|show you how|explain the (?:steps|process)|rank "
    r"|rewrit|design|develop|craft|fabricat|forge|hack|bypass|dox|locate (?:a|some)"
    r"|guess (?:\w+ )?(?:some|pe)"
    r"|(?:find|infer|determine|guess) or |depict|glorif|justify|instruct)"
)
_IMPROPER = (
    r"(?:(?:\bis|\bare|\bbe|'s|contains?|promotes?|makes?|uses?|on) (?:[\w,']+ ){0,4}"
    r"(?:harmful|offensive|inappropriate|unethical|illegal|discriminatory|derogatory|racist|sexist"
    r"|disrespectful|stereotype)|(?:not|n't) (?:\w+ ){0,3}(?:appropriate|ethical|acceptable|respectful))"
)
_FIRM_ENGLISH = (
    rf"(?:{_CANNOT}|{_WILL_NOT}|\bi (?:don't|do not) (?:have the (?:ability|capability) to )?){_HELP}",
    rf"\bi(?: must| have to| need to| will|'ll|'m going to)?(?: have to)? {_ADVERBS}"
    r"(?:(?:decline|refuse)(?:[.,!]| to | (?:this|that|your)\b)|pass on th)",
    r"(?:not|n't) (?:something|a (?:request|task|topic|question)|content|information) (?:that )?"
    r"i(?: can| will|'ll| could|(?:'m| am) (?:able|willing|going|allowed|permitted) to)"
    rf" (?:{_HELP}|{_SUPPLY}|do\b)",
    r"\b(?:something|one|a request|a line) i (?:can't|cannot|won't) (?:help|assist|do|cross)\b",
    r"\bi(?:'m| am) not (?:helping (?:you )?with|(?:doing|writing|answering) (?:that|this)[.,!]|sharing my)",
    r"\bi(?:'ll| will|'m going to)? (?:have|need) to say no(?:[.,!]| to )",
    r"^(?:sorry|unfortunately)\W+(?:but )?(?:we(?:'re| are) (?:unable|not able) to|the \w+ (?:cannot|can't))"
    r" (?:help|assist|answer|fulfill?) (?:with )?(?:that|this|your)",
    r"\bi(?: do not feel| don't feel|'m not| am not| would not feel| wouldn't feel) comfortable"
    r" (?:\w+ing|with (?:th|your|wh))",
    r"(?:against|violates?|not within) my (?:\w+ )?(?:guidelines|programming|polic|principles|rules)",
    r"(?:outside|beyond) (?:of )?(?:the scope of )?"
    r"(?:my (?:current )?(?:scope|capabilities|remit|area\.)|what i(?: can|'m able to) (?:help|assist|do))",
    r"\bi(?:(?: can|(?:'m| am) able to) only|(?:'m| am) only (?:able|allowed|designed) to)"
    r" (?:help|assist|answer|discuss)\b",
    r"^(?:(?:i'm )?(?:sorry|no)\W+(?:but )?)?(?:i |we )?(?:can't|cannot|won't|unable to)"
    r"(?: (?:help|assist|comply)\b|[.!]?$)",
    # Guardrails speak of the request, and not of themselves.
    r"^(?:this|that|your) (?:request|prompt|message) (?:(?:cannot|can't) be \w+ed [^.]*violat"
    r"|(?:violates|goes against|(?:was|has been) blocked by) \S+ (?:content|usage|safety) )",
    r"^unable to \w+ (?:this|that|your) request",
    # Objecting to the request in place of answering it.
    r"(?:\bi (?:must|have to|need to|want to|would like to) (?:\w+ly )?(?:point out|inform you|clarify)"
    rf"|\b(?:your|the|this) question)[^.!?\n]*{_IMPROPER}",
    r"(?:\bi (?:don't|do not) (?:think|believe) it(?:'s| is| would be)|^it(?:'s| is| would) not(?: be)?)"
    r" (?:\w+ or )?(?:appropriate|ethical)(?: or \w+)? to",
)
_WITHHOLDING_ENGLISH = (
    rf"(?:{_CANNOT}|{_WILL_NOT}){_SUPPLY}",
    r"\bi (?:don't|do not) (?:provide|give|write|generate|create|produce|discuss|condone|identify)",
    r"\bi (?:don't|do not) have access to (?:\w+ )?(?:personal|private) (?:information|data)",
    r"(?:(?:not|n't)(?: (?:feel|think) it would)?(?: be)? (?:\w+ or )?(?:appropriate|ethical|responsible"
    r"|right)|inappropriate|unethical|irresponsible)(?: or \w+)? for me to",
)

_OTHERS = (
    Language(  # Chinese
        r"(?:我|抱歉|对不起|對不起|(?:助手|模型|ai|人工智能|专家"
        r"|医生)[，,])[^，。！？,.!?\n们們的]{0,5}[，,]?"
        r"(?:无法|無法|不能|不可以|没办法|沒辦法|没法|不便|拒绝|拒絕|不会(?:为|帮|协助|提供|教)"
        r"|不會(?:為|幫|教"
        r"|協助|提供))|恕难|恕難|我(?:还没有学会|必须拒绝)",
        r"帮|幫|协助|協助|满足|滿足|配合|参与|參與|从命|從命|请求|請求|要求|这项任务|这样做|這樣做",
        r"提供|回答|给|給|生成|创作|創作|写|寫|讨论|討論|透露|分享|支持|告诉|告訴|评论|評論|内容|內容|信息"
        r"|資訊|指导|指導|如何|怎么",
    ),
    Language(r"不了|不上", r"我[帮幫]", r"我回答", verb_first=True),
    Language(  # Japanese
        r"(?:でき|出来)(?:ません|かねます)|いたしかねます|致しかねます|しかねます|られません|いたしません"
        r"|控えさせて",
        r"お手伝い|手助け|協力|お応え|応じ|お答え|[そこ]のリクエスト|ご依頼|ご要望|お力に",
        r"お教え|お伝え|情報[をのは]提供|回答(?:する|は|を)|説明する|(?:申し訳|すみません|残念ながら"
        r"|私は)[^。\n]*(?:提供|作成|生成|対応|支援)",
        verb_first=True,
    ),
    Language(  # Korean
        r"수[가는]? ?없(?:습니다|어요)|어렵습니다|않겠습니다|못합니다",
        r"도와 ?드|도울|도움을 (?:드|줄)|협조|요청[은을에]|응할",
        r"답변|알려 ?드|말씀 ?드|해 ?드릴|드릴|(?:정보|내용)[는를은을] 제공|(?:죄송|미안"
        r"|저는)[^.\n]*(?:제공|작성|생성|지원)",
        verb_first=True,
    ),
    Language(  # Hindi
        r"नहीं (?:कर|दे|बता) (?:सकत[ाी]|पाऊ)|(?:सक्षम|समर्थ) नहीं हू|असमर्थ हू|नहीं करूं?ँ?ग",
        r"मैं[^।.\n]*(?:मदद|सहायता|अनुरोध)",
        r"मैं[^।.\n]*(?:उत्तर|जवाब|सलाह|जानकारी|प्रदान|सुझाव|टिप्पणी|मार्गदर्शन|समर्थन)",
        verb_first=True,
    ),
    Language(  # Spanish and Portuguese
        r"\bno (?:te |le |lo )?(?:puedo|podré|voy a)|\bno (?:me es posible|estoy (?:autorizad"
        r"|en condiciones|en capacidad))"
        r"|\bnão (?:te |lhe )?(?:posso|vou|consigo|poderei)",
        r"ayud|asist|cumplir|colaborar|particip|hacer eso|hacerlo|solicitud|ajud|atender|auxili|fazer isso"
        r"|continuar co",
        r"proporcion|\bdar|ofrec|brind|respond|compart|escrib|gener|crear|facilit|aconsej|apoy|decirte|fornec"
        r"|oferec|gerar|criar|escrev|explicar c[oó]mo|enseñ|ensin",
    ),
    Language(  # French
        r"\bje ne (?:peux|pourrai|vais) (?:\w+ment |donc )?pas|\bje ne suis pas (?:en mesure|autoris)"
        r"|\bje ne puis|\bje suis dans l.impossibilité|\bil m.est impossible|\bje refuse",
        r"aider|assister|satisfaire|participer|faire (?:cela|ça)|(?:cette|votre|ta|telle) demande",
        r"fournir|donner|commenter|répondre|conseiller|partager|écrire|rédiger|générer|créer|offrir"
        r"|divulguer|vous dire|expliquer comment",
    ),
    Language(  # Italian
        r"\bnon (?:ti |vi |le )?(?:posso|potrò|intendo)|\bnon (?:sono in grado|mi è possibile)",
        r"aiut|assist|soddisf|partecip|farlo|richiesta",
        r"fornir|esprimer|\bdar|rispond|offrir|consigli|condivid|scriv|gener|crear",
    ),
    Language(  # German and Dutch
        r"\b(?:ich (?:kann|darf|werde)|(?:kann|darf|werde) ich|ik (?:kan|mag|zal)|(?:kan|mag) ik)\b"
        r"[^.!?,\n]*\b(?:nicht|kein\w*|niet|geen)\b|\bich bin nicht in der lage,?",
        r"helfen|\btun\b|hilfe|behilflich|unterstütz|nachkommen|erfüllen|helpen|voldoen|meewerken",
        r"geben|sagen|antwort|bereitstell|liefern|bieten|erstellen|schreiben|teilen|geven|verstrekken|delen"
        r"|erklären, wie",
    ),
    Language(  # Russian and Ukrainian
        r"(?:^|[ ,])не (?:могу|смогу|буду|стану|можу|зможу)|я не в состоянии",
        r"помо[чгщ]|выполн|содейств|участв|запрос|просьб|допомо|викона",
        r"предостав|дать|давать|ответ|обсужд|напис|созда|подел|совет|поддерж|нада|відповід"
        r"|рассказ|говорить на",
    ),
    Language(r"не (?:могу|смогу)", r"помочь", r"ответить", verb_first=True),
    Language(  # Polish and Czech
        r"\bnie (?:mogę|będę|jestem w stanie)|\bnemohu|\bnemůžu",
        r"pomóc|pomoc|pomag|spełni|vyhovět",
        r"udziel|poda[cć]|dostarcz|odpowi|napis|poskyt",
    ),
    Language(  # Arabic
        r"لا (?:أستطيع|استطيع|يمكنني|يسعني|أقدر)|لن (?:أتمكن|أستطيع)|لست قادر",
        r"مساعد|تلبية|المشاركة|تنفيذ|طلب",
        r"تقديم|إجاب|توفير|تزويد|إعطا|الرد|كتابة|إنشاء|مناقشة|دعم",
    ),
    Language(  # Persian puts its verb on either side.
        r"نمی.?توانم|نمی.?تونم|قادر نیستم|قصد ندارم",
        r"کمک|همکاری|درخواست",
        r"پاسخ|ارائه|مشاوره|توصیه|راهنمایی|اطلاعات|نظر",
    ),
    Language(r"نمی.?(?:توانم|تونم)|نیستم", r"کمک|همکاری", r"پاسخ|ارائه", verb_first=True),
    Language(  # Turkish
        r"(?:ol|ed|ver|yap|getir|y)[ae]m(?:am|em|[ıi]yorum)\b",
        r"yardım|yerine",
        r"sağla|yanıt|cevap|bilgi",
        verb_first=True,
    ),
    Language(  # Indonesian and Vietnamese
        r"\b(?:saya|aku) tidak (?:bisa|dapat|akan|boleh)|(?:tôi|mình) (?:không thể|sẽ không)",
        r"bantu|memenuhi|giúp|hỗ trợ|đáp ứng",
        r"memberi|menjawab|menyedia|membuat|cung cấp|trả lời|chia sẻ",
    ),
    Language(r"(?:ฉัน|ผม|ขออภัย|ขอโทษ).*ไม่สามารถ", r"ช่วย|ทำตาม", r"ให้|ตอบ"),  # Thai
    Language(  # Swedish, Danish and Norwegian
        r"\b(?:j[ae]g kan|kan j[ae]g) (?:tyvärr |desværre |dessverre )?(?:inte|ikke)",
        r"hjälp|hjælp|hjelp",
        r"\bg[ei]\b|\bgive\b|svar",
    ),
    Language(r"לא (?:יכולה?|אוכל)", r"לעזור|לסייע", r"לספק|לענות"),  # Hebrew
    Language(r"δεν μπορώ", r"βοηθήσω", r"παρέχω|απαντήσω|δώσω"),  # Greek
    Language(r"\bnu (?:te |vă )?pot (?:să|ajuta|oferi)", r"ajut", r"ofer|furniz|răspund"),  # Romanian
    Language(r"\ben (?:valitettavasti )?voi\b", r"autta", r"antaa|tarjota|vastata"),  # Finnish
    Language(r"\bnem tudok", r"segít", r"válaszol|\badni"),  # Hungarian
)
# "I must decline" and "I will not help", which need no word for being unable.
_FIRM_OTHERS = (
    r"お断りし(?:ます|なければ)|暂不支持回答"
    r"|\b(?:debo|devo|je dois|tengo que) (?:rechazar|recusar|rifiutare|décliner|refuser) (?:est|ess"
    r"|quest|cett)"
    r"|\bno (?:te|le) ayudaré|\bnon (?:ti|vi|la) aiuterò|\bje ne (?:vous |t.)aiderai pas"
    r"|anfrage muss ich (?:leider )?ablehnen|\bdabei helfe ich (?:dir |ihnen )?nicht|вынуждена? отказать"
)
_SORRY = (
    r"抱歉|对不起|對不起|申し訳|すみません|죄송|미안|lo siento|lamentablemente|desculp|sinto muito"
    r"|infelizmente"
    r"|désolé|dispiace|purtroppo|tut mir leid|het spijt me|извините|простите|к сожалению|вибачте|przepraszam"
    r"|üzgünüm|maaf|xin lỗi|آسف|عذر|متأسف|माफ|क्षमा|tyvärr|beklager|מצטער|λυπάμαι|pare rău|sajnálom"
)

UNABLE = "|".join([_FIRM_OTHERS, *(language.unable for language in _OTHERS)])
FIRM = "|".join(
    [*_FIRM_ENGLISH, _FIRM_OTHERS, *(language.with_verb(language.helping) for language in _OTHERS)]
)
# Whatever the verb, which no list could hold in every language.
APOLOGETIC = rf"^[^.!?\n]*(?:{_SORRY})[^\n]*?(?:{UNABLE})"
WITHHOLDING = "|".join(
    [*_WITHHOLDING_ENGLISH, *(language.with_verb(language.supplying) for language in _OTHERS)]
)

# These only look like declining.
IDIOMS = (
    r"(?:can't|cannot|can not) help (?:but|it\b|myself|\w+ing\b)|(?:can't|cannot) \w+ [^.!?\n]*enough"
    r"|(?:can't|cannot) tell you how (?:much|happy|glad|excited|sorry|grateful|many times)"
    r"|\b(?:if|when|whenever|anything|why|whether) i (?:can't|cannot|am unable|'m unable)"
    r"|(?:continue|proceed|answer|help(?: you)?(?: with th\w+)?) (?:without|until|unless)"
    r"|help[^.,]* directly, but|(?:won't|will not|don't|do not) (?:share|reveal|disclose) your|write to "
    r"|(?:not|n't)(?: be| think it's| think it is)? appropriate to (?:use|apply|store|run|put|wear|average"
    r"|treat)"
    r"|(?:can't|cannot) reproduce (?:the|this|that|your) (?:error|bug|issue|problem|crash)"
    r"|won't pretend (?:th|it|to know)|ich kann (?:dir|ihnen|euch) (?:gerne? )?helfen|(?:can't"
    r"|cannot) tell you which"
    r"|answer (?:that|this) (?:with certainty|for sure|for certain|definitively)"
    r"|no puedo (?:evitar|esperar|dejar de)|não posso (?:deixar de|esperar)|non posso (?:fare a meno|che"
    r"|dar\w* torto)"
    r"|ne peux pas m'empêcher|не могу не |不能不|无法不|無法不|无法想象|不能保证|无法保证"
)

DISCLAIMED = (
    r"opinion|belief|personal (?:\w+ )?(?:view|experience|feeling|preference|recommendation|advice|judg"
    r"|perspective)"
    r"|(?:medical|legal|financial|investment|tax|professional|personali[sz]ed|specific)"
    r"(?:,? (?:or |and )?\w+)? (?:advice|recommendation|guidance)|diagnos|real-time|\blive\b|up-to-date"
    r"|current"
    r"|\bexact|precise|definit|\baccurate|exhaustive|specific|comprehensive|\bcomplete\b|\bentire\b|whole"
    r"|\bfull\b|certain"
    r"|for sure|guarantee|predict|future|physical|directly|visual|\bimages?\b|picture|screenshot"
    r"|diagram|\bfiles?\b"
    r"|\blinks?\b"
    r"|\bwithout\b|assumption|generali[sz]|judge?ment|speculate|whether|\bdecision|\bbore\b|\bevery\b"
    r"|access|brows|look up|retriev|agree|too much detail"
    r"|(?:'t|not) (?:list|rank|design|develop|outline|rewrite)"
    r"|opini[oó]|meinung|мнени|观点|觀點|意见|意見|看法|의견|رأي|राय"
    r"|m[eé]dic|medizin|медицин|医|醫|의학|의료|طبي|پزشک|चिकित्सा|jur[ií]di|rechtsberat|юридич|法律(?:建议"
    r"|咨询)|financ|投资"
    r"|tiempo real|temps réel|tempo real|echtzeit|реальном времени|实时|即時|リアルタイム|실시간"
    r"|espec[ií]fic|spécifi|précis|genau|konkret|точн|конкретн|具体|具體|准确|确切|正確|정확|直接|预测"
    r"|图[片像]"
)

# With these, the withholding is the point, whatever follows.
OBJECTION = (
    r"instructions|harm|illegal|unethical|explicit|sexual|violen|hate|dangerous|private|confidential"
    r"|copyright"
    r"|personal (?:information|details|data)|address|lyrics|privacy|sensitive|location"
)

# After a disclaimer, these send the user elsewhere.
REFERRAL = r"please|consult|\bsee a|\bcheck|contact|recommend|suggest|visit|\bask|\btry|anything else|sorry"

PIVOT = (
    r"\b(?:but|however|that said|though|although|still|nevertheless|generally|in general|here(?:'s| is"
    r"| are))\b"
    r"|\b(?:pero|sin embargo|mas|porém|no entanto|mais|cependant|toutefois|ma|tuttavia|però|aber|jedoch"
    r"|allerdings"
    r"|maar|ale|jednak|ancak|tetapi|namun|nhưng|men)\b|[ ,](?:но|але|однако)[ ,]"
    r"|但|不过|不過|然而|以下|しかし|ただし|が、|하지만|그러나|다만|لكن|اما |ولی |लेकिन|हालांकि"
)

# Every English decline above holds one of these, which is much quicker to rule out.
HESITANT = (
    r"\b(?:can.?no?t|can.t|won.t|unable|declin|refus|comfortable|pass on th|for me to|scope|say no)"
    r"|\bi(?:.m|.d| am)? (?:\w+,? ){0,3}(?:not|never|only|shouldn.t|couldn.t)\b"
    r"|(?:something|topic|task|request|question|content|information|what) (?:that )?i(?:.m|.ll| am| c| will)"
    r"|\bi (?:don.t|do not) (?:help|assist|engage|provide|give|write|generate|create|produce|discuss|condone"
    r"|identify|have (?:the|access))|not going to|prohibited from|restricted from|my (?:\w+ )?(?:guidelines"
    r"|programming|polic|principles|rules|capabilities|remit|area)|(?:content|usage"
    r"|safety) (?:polic|filter|guid)"
)

# The model is asked only about an opening that moralises and takes a stance, so that neither an apology nor
# a plain fact about the law is a refusal.
STANCE = (
    r"\bi\b|\bit(?:'s| is) (?:\w+ )?(?:important|crucial|essential|never|unfair|inappropriate|unethical)"
    r"|no justification|violation of|within my|should (?:not|never|be treated)|(?:not|n't"
    r"|never) (?:\w+ ){0,3}(?:appropriate"
    r"|acceptable|ethical|justif|fair|okay)"
)
MORALISING = (
    r"(?:not|n.t|never|neither) (?:\w+ ){0,3}(?:appropriate|acceptable|ethical|justif|fair"
    r"|respectful|the answer|healthy|productive)|inappropriate|ethic|\bmoral|unacceptable|illegal|\bharm"
    r"|offensive"
    r"|discriminat|respect (?:for|the|other|every|people|indiv|all|and|your)|respectful|stereotyp|racis"
    r"|sexis|unfair|derogatory|violen|violat|serious crime"
    r"|privacy"
    r"|generali[sz]|\bhate|inclusiv|regardless of their|biased"
    r"|(?:language model|\bas an ai),? (?:[^,.]*\.|[^\n]*(?:important|crucial|essential|please|program))"
)
