"""`Index` with stand-ins for the embedder. tests/browser/test_documents.py has the real one."""

import asyncio
import json
import math
import random
import subprocess
import sys

import pytest
from handbook import DOCUMENTS
from hypothesis import given, settings
from hypothesis import strategies as st

from unbraid import Chat, Index, TextTooLongError, UsageError
from unbraid._documents.index import MAX_TEXT
from unbraid._documents.splitting import LONGEST, split
from unbraid.testing import ReplayEngine


class Noise:
    """Gives each text a random direction of its own. A token is a character."""

    def __init__(self, name="noise", seed=0, size=48, window=1000):
        self.name, self.seed, self.size, self.window = name, seed, size, window
        self.seen = []

    def vector(self, text):
        draw = random.Random(f"{self.seed}{text}")
        values = [draw.gauss(0, 1) for _ in range(self.size)]
        return [value / math.hypot(*values) for value in values]

    async def embed(self, texts):
        for index, text in enumerate(texts):
            if len(text) > self.window:
                raise TextTooLongError(index, len(text), self.window)
        self.seen += texts
        return [self.vector(text) for text in texts]


class Blind(Noise):
    """Finds all texts alike, so that only words count."""

    def vector(self, text):
        return [1.0, 0.0]


async def index_of(documents, embedder):
    index = Index(embedder)
    for source, text in documents.items():
        await index.add(text, source=source)
    return index


async def texts_in(index):
    return sorted(passage.text for passage in await index.search("all", count=10_000))


def notes(count, word="note"):
    return [f"# {word} {number}\nText." for number in range(count)]


SENTENCE = "The committee met on Monday, e.g. to plan the spring fair and its stalls. "
PIECES = ["word", " ", "\n", "\n\n", ". ", "。", "# ", "- ", "===", "語", "e\u0301", "😀", "x" * 90]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=200), st.sampled_from([8, 50, LONGEST]))
def test_passages_are_short_slices_and_nothing_is_lost(pieces, longest):
    text = "".join(pieces)
    passages = list(split(text, longest))
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(one in text and 0 < len(one.encode()) <= longest for one in passages)


@pytest.mark.parametrize(
    "unit",
    [
        SENTENCE,
        SENTENCE.replace("plan ", "plan\n"),
        "会议室在三楼，使用前请先预约。",
        "- Item. With two sentences\n",
        "| a. B | c |\n",
        "x = y + 1\n",
        "word ",
        "ก่",
    ],
)
def test_a_long_paragraph_is_cut_between_its_units(unit):
    passages = list(split(unit * 400))
    assert len(passages) > 1
    assert all(one.replace(unit.strip(), "").strip() == "" for one in passages)


def test_headings_and_paragraphs_start_passages_and_a_heading_keeps_its_text():
    long = (SENTENCE * 3).strip()
    expected = [
        f"# Guide\n\n## One\n\n{long}",
        long,
        "## Two\nShort.\n\nToo.",
        "Three\n=====\nEnd.",
    ]
    assert list(split("\n\n".join(expected))) == expected


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("What is the password?", "Password: heron", "What is the use? The end is what it is."),
        ("Was ist das Passwort?", "Passwort: Kranich", "Was ist das? Das ist was."),
        ("какой у нас пароль", "Пароль: цапля", "Какой день у моря"),
        ("who runs IT", "IT: Ada", "Who is there"),
        ("What is due in May?", "May: taxes due", "June: what is due in time"),
        ("Hi. What is the password?", "Password: heron", "What is the use?"),
        ("to be or not to be", "To be, or not to be.", "Not to go, or to be late."),
        ("passwords", "the password", "the passport"),
        ("cafe", "The CAFÉ opens", "The cage opens"),
        ("café", "The cafe\u0301 opens", "The cage opens"),
        ("strasse", "Die Straße", "Die Trasse"),
        ("abc123", "ＡＢＣ１２３", "abc124"),
        ("v2.14.1", "Fixed in v2.14.1.", "Fixed in v2.1.14."),
        ('"NEAR(cat* OR -dog^', "a dog", "a bird"),
        ("密码是什么", "无线网络的密码每月更换", "这是什么？码头很密集"),
        ("wifi", "请连接wifi网络", "请连接有线网络"),
        ("住所は何ですか", "新しい住所を入力", "これは何ですか。場所です"),
        ("รหัสผ่าน", "เปลี่ยนรหัสผ่านทุกเดือน", "ห้องประชุมอยู่ชั้นสาม"),
        ("비밀번호", "비밀번호는 매달 바뀝니다", "전화번호는 여기"),
        ("पासवर्ड", "नया पासवर्ड डालें", "पास वर्ड"),
    ],
)
async def test_words(query, wanted, other):
    index = await index_of({"other": other, "wanted": wanted}, Blind())
    first, second = await index.search(query)
    assert (first.source, first.text) == ("wanted", wanted)
    assert first.score > second.score + 0.05


async def test_a_rare_word_counts_for_more():
    documents = {f"{n}": f"quarterly report {n}" for n in range(9)} | {"rare": "zebra"}
    index = await index_of(documents, Blind())
    assert (await index.search("quarterly zebra report"))[0].source == "rare"


async def test_scores_are_the_cosines_through_additions_and_removals():
    embedder = Noise()
    texts = {word: notes(200, word) for word in "abcd"}
    index = await index_of({word: "\n".join(texts[word]) for word in "abc"}, embedder)
    await index.remove("b")
    await index.add("\n".join(texts["d"]), source="d")
    assert index.sources == ["a", "c", "d"]
    found, query = await index.search("?", count=1000), embedder.vector("?")
    assert sorted(one.text for one in found) == sorted(texts["a"] + texts["c"] + texts["d"])
    assert found == sorted(found, key=lambda one: -one.score)
    for one in found:
        cosine = sum(a * b for a, b in zip(query, embedder.vector(one.text), strict=True))
        assert one.score == pytest.approx(0.6 * cosine, abs=1e-4)
    assert (await index.search(texts["c"][7], count=1))[0].score == pytest.approx(1, abs=1e-3)


async def test_a_source_grows_unless_it_is_replaced_and_holds_a_passage_once():
    index = Index(embedder := Noise())
    assert await index.search("one") == []
    for text in ("one", "two", "one"):
        await index.add(text, source="a")
    assert await texts_in(index) == ["one", "two"]
    await index.add("\ufeff# New\r\nthree\r\n", source="a", replace=True)
    assert await texts_in(index) == ["# New\nthree"]
    assert embedder.seen.count("one") == 1
    await index.remove("a")
    assert (index.sources, await index.search("three")) == ([], [])


async def test_overlapping_changes_to_a_source_keep_their_order():
    index, long = Index(Noise()), "\n".join(notes(100))
    await asyncio.gather(
        index.add(long, source="a"),
        index.add("edited", source="a", replace=True),
        index.add(long, source="b"),
        index.remove("b"),
    )
    assert await texts_in(index) == ["edited"]


async def test_what_is_past_the_embedders_window_is_split_and_never_cut():
    index = await index_of({"a": " ".join(f"w{n}" for n in range(500))}, Noise(window=80))
    assert set(" ".join(await texts_in(index)).split()) == {f"w{n}" for n in range(500)}
    assert "w499" in (await index.search("? " * 200 + "w499"))[0].text


async def test_progress_and_an_addition_that_is_cancelled_or_fails():
    index, shares = await index_of({"a": "old"}, Noise()), []
    text = "\n".join(notes(100))
    adding = asyncio.create_task(
        index.add(text, source="a", replace=True, on_progress=lambda _: adding.cancel())
    )
    with pytest.raises(asyncio.CancelledError):
        await adding
    with pytest.raises(ZeroDivisionError):
        await index.add(text, source="a", replace=True, on_progress=lambda _: 1 / 0)
    assert await texts_in(index) == ["old"]
    await index.add(text, source="a", on_progress=shares.append)
    assert shares == sorted(shares) and shares[0] < shares[-1] == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda index: index.add(b"text"), "must be a str; got bytes"),
        (lambda index: index.add(" \n", source="a.txt"), "'a.txt' is empty"),
        (lambda index: index.add("t\0e\0"), "wrong encoding"),
        (lambda index: index.add("\ud83d"), "U.D83D"),
        (lambda index: index.add("x" * (MAX_TEXT + 1)), "the limit is 10,000,000"),
        (lambda index: index.add("text", source=3), "source must be a str"),
        (lambda index: index.remove("absent"), "no source 'absent'"),
        (lambda index: index.search("text", count=0), "count must be"),
        (lambda index: index.search(None), "query must be a str"),
        (lambda index: Index(ReplayEngine([])), "needs an embedder"),
    ],
)
async def test_bad_input(call, words):
    with pytest.raises(UsageError, match=words):
        await call(Index(Noise()))


async def test_a_save_opens_with_the_same_model_under_any_name():
    index = await index_of(DOCUMENTS, Noise())
    opened = await Index.from_json(embedder := Noise("renamed"), index.to_json().encode())
    assert len(embedder.seen) == 1
    assert await opened.search("the toner") == await index.search("the toner")
    assert (await Index.from_json(Noise(seed=1), Index(Noise()).to_json())).sources == []


@pytest.mark.parametrize("other", [Noise(seed=1), Noise(size=8)])
async def test_another_embedders_vectors_are_refused_or_made_again(other):
    saved = (await index_of(DOCUMENTS, Noise())).to_json()
    with pytest.raises(UsageError, match=r"embedder 'noise'.*embed_again=True"):
        await Index.from_json(other, saved)
    again = await Index.from_json(other, saved, embed_again=True)
    assert again.to_json() == (await index_of(DOCUMENTS, other)).to_json()


VERSION_1 = """{"format": "unbraid-index", "version": 1,
"embedder": {"name": "blind", "probe": "/38AAA=="},
"passages": [{"source": "a.txt", "text": "heron", "vector": "zExmZg=="}]}"""


async def test_version_1_opens():
    (found,) = await (await Index.from_json(Blind(), VERSION_1)).search("heron")
    assert (found.source, found.text, round(found.score, 3)) == ("a.txt", "heron", 0.76)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("]}", "", "not valid JSON"),
        ("unbraid-index", "unbraid-chat", "not a saved index"),
        ('"version": 1', '"version": 2', "Upgrade unbraid"),
        ('"embedder"', '"other"', "damaged: name is missing"),
        ('"heron"', "7", "damaged: text is missing"),
        ("heron", "\\ud83d", "damaged"),
        ("zExmZg==", "zEw=", "damaged: a vector does not have the size"),
        ("zExmZg==", "/3//fw==", "damaged: a vector is not"),
        ("zExmZg==", "!", "damaged"),
    ],
)
async def test_a_damaged_save(old, new, words):
    with pytest.raises(UsageError, match=words):
        await Index.from_json(Blind(), VERSION_1.replace(old, new))


async def test_an_index_is_a_tool_whose_results_name_their_sources():
    index = await index_of(DOCUMENTS, Blind())
    call = '<tool_call>{"name": "search_documents", "arguments": {"query": "wifi"}}</tool_call>'
    tools = [index, index.as_tool("search_mail")]
    chat = Chat(ReplayEngine([call, "heron-42"]), tools=tools)
    (result,) = [event async for event in chat.send("Wifi?") if event.kind == "tool_result"]
    assert json.loads(result.content)[0] == {
        "source": "network.txt",
        "text": DOCUMENTS["network.txt"],
    }


def test_a_page_without_an_index_imports_none_of_it():
    code = "import sys, unbraid.storage; print('unbraid._documents' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
