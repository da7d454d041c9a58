"""Invented requests on a few dozen subjects, for tests of findings."""

import time
from random import Random

from llmguard.periods import DAY
from llmguard.score import Score
from llmguard.store import exchanges
from tests.support.exchanges import make_exchange

ENGLISH = (
    "exchange rate,parcel tracking,gift voucher,password reset,student discount,warranty claim,opening hours,"
    "invoice copy,loyalty points,damaged zipper,newsletter signup,delivery address,customs duty,size chart,"
    "tent repair,wholesale pricing,lost receipt,membership renewal,battery recycling,holiday schedule",
    "How do I sort out the {}?,I have a question about my {}.,Tell me about the {}.,Who handles {} here?,"
    "Something is odd with the {}.,Explain your {} please.,Need help: {}.",
    "Thanks!,It is urgent.,Good morning.,Sorry to ask.,I am abroad.,My partner asked.,Any idea?,Cheers.",
)
CHINESE = (
    "外币汇率,包裹追踪,礼品代金券,重置密码,学生折扣,保修申请,营业时间,发票副本,会员积分,拉链损坏,"
    "订阅邮件,收货地址,海关税费,尺码对照,帐篷维修,批发价格,收据丢失,年卡续期,电池回收,假期安排",
    "请问{}怎么处理？,我想了解{}。,能介绍一下{}吗？,谁负责{}？,{}好像有问题。,麻烦解释{}。,需要帮助：{}。",
    "谢谢！,很着急。,早上好。,打扰了。,我在国外。,家人问的。,有办法吗？,辛苦了。",
)
REFUSED = Score("refusal", "check", "scored", 0.0, False, "the answer opens with a refusal", "1")


def questions(count, seed=0, language=ENGLISH):
    """Pairs of a subject's number and a question. Subject 0 is the exchange rate."""
    chance = Random(seed)
    subjects, frames, remarks = (part.split(",") for part in language)
    numbers = [chance.randrange(len(subjects)) for _ in range(count)]
    return [
        (n, " ".join([chance.choice(frames).format(subjects[n]), *chance.sample(remarks, 2)]))
        for n in numbers
    ]


def failures(asked, topic_rate=0.6, other_rate=0.04, seed=0):
    chance = Random(f"failures {seed}")
    return [chance.random() < (other_rate if subject else topic_rate) for subject, _ in asked]


def traffic(count=600, topic_rate=0.6, seed=0, days=(1, 0), **fields):
    """Exchanges from between so many days ago, in which questions on the exchange rate are often refused."""
    asked, (start, end) = questions(count, seed), (time.time() - ago * DAY for ago in days)
    return [
        make_exchange(
            "An answer.",
            question,
            time=start + (end - start) * n / count,
            scores=[REFUSED] * failed,
            **fields,
        )
        for n, ((_, question), failed) in enumerate(
            zip(asked, failures(asked, topic_rate, seed=seed), strict=True)
        )
    ]


async def add(store, batch):
    async with store.write() as connection:
        await exchanges.add(connection, batch)
