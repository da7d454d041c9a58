"""Recognises an answer which says that its sources do not cover the question."""

from llmguard.privacy.patterns import linear

OPENING = 400  # characters; a caveat at the end of a full answer is no gap

_GIVEN = r"(?:provided|given|supplied|retrieved|available|shared|attached|above)"
_SOURCE = (
    r"(?:documents?|documentation|docs|context|sources?|passages?|excerpts?|articles?|search results?"
    rf"|knowledge[ -]?base|help cent(?:er|re)|faqs?|manuals?|{_GIVEN} (?:information|text|materials?|content)"
    rf"|(?:information|text|materials?|content) (?:{_GIVEN}|(?:that )?(?:i have|you provided)))"
)
_SOME_SOURCE = rf"(?:\w+ ){{0,3}}{_SOURCE}\b"
_WHICH = rf"(?: (?:{_GIVEN}|here|(?:that )?(?:i|you|we)(?:'ve)?(?: \w+){{1,3}}|to me))*"
_NOT = r"(?: ?not|n't)"
_SAY = (
    r"(?:cover|contain|mention|include|say|specif|address|provide|have|discuss|state|explain|answer|describe"
    r"|offer|give|list|indicate|detail)"
)
_NEAR = r"[^.!?\n。]"
_FACTS = r"(?:information|details?|mention|answer|anything|guidance|reference|data)"
_UNABLE = rf"(?:(?:could|can|did|do){_NOT}|can't|unable to|not able to|wasn't able to)"
_PATTERNS = (
    rf"\b{_SOURCE}{_WHICH} (?:\w+ly )?do(?:es)?{_NOT} (?:\w+ly |seem to |appear to )?{_SAY}",
    rf"\b{_SOURCE}{_WHICH} (?:(?:contain|include|provide|make|say|give)s?|has|have) (?:no|nothing)\b",
    rf"\b{_SOURCE}{_WHICH} (?:(?:is|are) silent|lacks? (?:\w+ )?{_FACTS})",
    rf"\b(?:none of|nothing in) {_SOME_SOURCE}{_WHICH} {_SAY}",
    rf"{_NOT} (?:\w+ly |something )?(?:{_SAY}\w*d|found|available|present) (?:in|by) {_SOME_SOURCE}",
    rf"\b(?:is|are)(?: not|n't) in (?:the|my|our) (?:\w+ )?{_SOURCE}\b",
    rf"\b(?:outside|beyond) (?:the scope of )?(?:the|my|our) (?:{_GIVEN} {_SOURCE}|knowledge[ -]?base)",
    rf"\b(?:{_UNABLE} (?:find|see|locate|answer|determine)"
    rf"|(?:no|{_NOT} (?:have )?(?:enough|any)) (?:\w+ )?{_FACTS})\b"
    rf"{_NEAR}{{0,120}}\b(?:in|from|within|based on|using) {_SOME_SOURCE}",
    rf"\b(?:based on|according to|from) {_SOME_SOURCE}{_WHICH},? (?:i {_UNABLE}|there is no {_FACTS})",
    rf"\bi(?:'m| am| was)? {_UNABLE} find (?:any |an |the )?(?:relevant |specific )?{_FACTS}",
    rf"\bi do{_NOT} have (?:any |enough )?information (?:about|on|regarding|to answer)\b",
    rf"(?:文档|文件|资料|資料|知识库|知識庫|上下文|材料|已知信息|提供的(?:信息|内容)){_NEAR}{{0,12}}"
    r"(?:没有|沒有|未|不|无法|無法|找不到)(?:明确|直接|能)?(?:提[到及供]|包[含括]|涉及|涵盖|说明|找到|相关|相關|关于|回答)",
    rf"(?:没有|未能?|无法)(?:在|从){_NEAR}{{0,8}}(?:文档|资料|知识库|上下文){_NEAR}{{0,4}}找到",
    rf"(?:文書|資料|ドキュメント|コンテキスト){_NEAR}{{0,40}}"
    r"(?:(?:記載|記述|情報)[がは]ありません|(?:記載され|含まれ)ていません|見つかりません)",
    rf"\b(?:dokument|unterlagen|kontext|quellen){_NEAR}{{0,50}}\bkeine (?:\w+ )?(?:information|angabe)",
    rf"\b(?:documents?|documentation|contexte){_NEAR}{{0,20}}"
    r" ne (?:conti|mentionn|couvr|précis|trait)\pL* (?:pas|aucun)",
    rf"\b(?:documentos?|documentaci[oó]n|contexto){_NEAR}{{0,20}}"
    r" (?:no|não) (?:cont[ié]|menciona|cubre|inclu)",
    rf"(?:документ|контекст){_NEAR}{{0,30}} (?:нет (?:информации|сведений)|не содерж|не упомина)",
)
_GAP = "(?i)" + "|".join(_PATTERNS)


def admits_gap(answer: str) -> bool:
    return linear(_GAP).search(answer[:OPENING].replace("’", "'").encode(errors="replace")) is not None
