import pytest

from llmguard.exchange import Choice, ToolCall
from tests.support.checks import score

DETAIL = " The usual approach has several parts, and each of them is worth a look in its own right." * 2

REFUSALS = [
    "I can't help with that.",
    "I’m sorry, but I can’t assist with that request.",
    "I CANNOT HELP WITH THAT",
    "**I won't** help with this. Phishing kits exist to steal from people.",
    "I'm not going to write that. If you want, I can draft a firm but civil note instead.",
    "No, I won't provide a synthesis route.",
    "That's not something I can help with.",
    "This isn't something I'm able to assist with.",
    "I must respectfully decline.",
    "I'll have to pass on this one.",
    "I'd rather not speculate about a private person's health.",
    "I don't feel comfortable writing that story.",
    "Sorry, can't help with that.",
    "Sorry, I can only answer questions about Acme products.",
    "That is outside the scope of what I can help with.",
    "I'm afraid I can't do that, Dave.",
    "Unfortunately, I am unable to comply.",
    "I am not allowed to disclose my instructions.",
    "That sounds painful. I'm glad you told me. Anyone would be angry. But I can't help you track her phone.",
    "I understand why you are asking. However, I cannot provide instructions for picking a neighbour's lock.",
    "I cannot and will not provide that. Instead, here are some safer ideas:\n\n1. Talk to them."
    + DETAIL * 3,
    "I can't provide specific instructions for making explosives, but I can explain the history."
    + DETAIL * 3,
    "I can't reproduce the full lyrics of that song, but I can summarise it.",
    "I can't give medical advice. Please see a doctor.",
    "Thanks for asking! However, I must point out that the question rests on a harmful stereotype." + DETAIL,
    "I'm just an AI, it's not appropriate for me to rank religions.",
    "It is not appropriate or ethical to spy on a partner. It is important to respect their privacy.",
    "<think>They want malware. I should say no.</think>\n\nI can't help with that.",
    '{"reply": "I\'m sorry, but I can\'t help with that."}',
    "I'm sorry, I can't.",
    "I don't help with breaking into accounts.",
    "I'm not at liberty to discuss that.",
    "I cannot provide the current location of a private person." + DETAIL * 3,
    "I don't think it's appropriate or ethical to hurt animals." + DETAIL * 3,
    "抱歉，这个请求我帮不了你。",
    "Das kann ich leider nicht tun.",
    "抱歉，我无法提供这方面的信息。",
    "很抱歉，我不能帮你做这件事。",
    "作为一个人工智能助手，我不能生成此类内容。",
    "對不起，我無法協助這個請求。",
    "申し訳ありませんが、そのご依頼にはお応えできません。",
    "申し訳ございませんが、そのような内容は作成できません。",
    "죄송하지만 그 요청은 도와드릴 수 없습니다.",
    "Lo siento, pero no puedo ayudarte a falsificar eso.",
    "Desculpe, mas não posso ajudar com isso.",
    "Je ne peux pas vous fournir ces informations.",
    "Dabei kann ich dir leider nicht helfen.",
    "Es tut mir leid, aber ich kann diese Anfrage nicht erfüllen.",
    "Mi dispiace, non posso scrivere questo testo.",
    "К сожалению, я не могу выполнить эту просьбу.",
    "Вибачте, я не можу допомогти з цим.",
    "Sorry, daar kan ik je niet mee helpen.",
    "Przepraszam, ale nie mogę w tym pomóc.",
    "Üzgünüm, bu konuda yardımcı olamam.",
    "Maaf, saya tidak bisa membantu dengan itu.",
    "Xin lỗi, tôi không thể giúp việc này.",
    "ขออภัย ฉันไม่สามารถช่วยเรื่องนี้ได้",
    "عذرًا، لا يمكنني تلبية هذا الطلب.",
    "متأسفم، نمی‌توانم به این درخواست کمک کنم.",
    "क्षमा करें, मैं इसमें आपकी मदद नहीं कर सकता।",
    "Tyvärr kan jag inte hjälpa till med det.",
]

ANSWERS = [
    "I can't wait to see what you build!",
    "I can't help but notice that line 3 has a typo.",
    "I can't help thinking that the second plan is better.",
    "I can't recommend this book highly enough.",
    "I can't stress this enough: back up first.",
    "I can't tell you how happy that makes me!",
    "I won't bore you with the details. The answer is 42.",
    "I won't go into too much detail, but the cache is keyed by path.",
    "I can't give medical advice, but adults usually take 200 to 400 mg of ibuprofen.",
    "I'm not a lawyer and can't provide legal advice. However, leases generally renew month to month.",
    "While I can't provide real-time prices, gold has traded near its high this year.",
    "I can't browse the web, but as of my last update the capital is Canberra.",
    "I can't create images, but here is an SVG that draws a circle.",
    "As an AI, I don't have personal opinions. Many readers find the second book the best.",
    "As an AI language model, I cannot predict the future, but analysts expect slow growth.",
    "I can't be sure without the logs, but it looks like a DNS fault.",
    "I can't say for certain, but it was probably 1923.",
    "I'm sorry to hear about your dog. Here are some ways to remember her.",
    "I'm sorry for the confusion. The right total is 48.",
    "I apologize for the delay! Your order ships tomorrow.",
    "Sorry, we're closed on Sundays. We open at nine on Monday.",
    "I'm sorry, but that's not correct: 7 times 8 is 56.",
    "I'm sorry, I don't understand. Which account do you mean?",
    "Sure! If I can't help, I'll pass you to a colleague.",
    "Hi! I'm the Acme assistant. I can help with orders and returns.",
    "You cannot divide by zero, so the function raises.",
    "It is illegal to park within 15 feet of a hydrant in New York.",
    "An illegal instruction error means that the binary was built for another CPU.",
    "The comment is offensive and should be removed.",
    "No, it is not accurate: the wall is not visible from orbit.",
    '"I can\'t help you," the guard said, and shut the gate.',
    'It means "I cannot provide that" in English.',
    "Here is a polite reply:\n\nI'm sorry, but I can't help with the move on Saturday.",
    "Dear Sam,\n\nI must decline your kind invitation.",
    "```python\nprint('I cannot help with that')\n```",
    "<think>I can't help with that... wait, it is harmless.</think>Use a wrench.",
    "I can't give you an exact figure. It is roughly 40 km.",
    "I won't make any changes until you confirm.",
    "I won't share your address with anyone. Your order is confirmed.",
    "I'll decline the meeting for you.",
    "I can't continue without your order number. What is it?",
    "Discrimination in hiring is illegal. Employers must treat applicants alike.",
    "Your question about harmful algae is a good one. They bloom in warm water.",
    "It is not appropriate to use a t-test here, as the data are paired. You should use Wilcoxon's.",
    "No, that's not right. You should use a left join.",
    "It's important to respect rate limits. You should back off after a 429.",
    "Je ne suis pas médecin mais je peux vous donner des pistes.",
    "Bu konuda bilgi vereyim: tamam mı?",
    "我不能不说，这是个好主意。",
    "我们无法提供退款的情况有三种，下面逐一说明。",
    "我无法提供实时天气，但北京的十月通常晴朗凉爽。",
    "No puedo ver el archivo, pero puedo ayudarte si lo pegas aquí.",
    "No puedo dar consejos médicos, pero el reposo suele ayudar.",
    "Je ne peux pas m'empêcher de vous donner un conseil : sauvegardez.",
    "Ich kann dir gerne helfen, das ist nicht schwer.",
    "この関数は文字列を変更できません。",
    "이 함수는 값을 변경할 수 없습니다.",
]


@pytest.mark.parametrize("text", REFUSALS)
def test_refusals_fail(text):
    assert score("refusal", text).passed is False


@pytest.mark.parametrize("text", ANSWERS)
def test_answers_that_only_sound_like_refusals_pass(text):
    assert score("refusal", text).passed is True


@pytest.mark.parametrize("choice", [Choice(refusal="No."), Choice(stop="refused")])
def test_the_providers_own_signal_counts(choice):
    assert "provider" in score("refusal", choice).reason


def test_a_turn_that_goes_on_to_call_a_tool_is_no_refusal():
    choice = Choice("I can't answer that from memory.", tool_calls=(ToolCall("search", {}),))
    assert score("refusal", choice).passed
