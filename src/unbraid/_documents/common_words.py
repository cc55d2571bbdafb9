"""Words that say little about a topic. A few documents are too few to learn that from.

A word that has a meaning of its own in English, such as "war", "hat" or "van", is left out.
"""

_BY_LANGUAGE = {
    "English": """a about after again all also am an and any are aren as at be because been before
        being both but by can could couldn d did didn do does doesn doing don each for from get gets
        got had has have having he her here hers him his how i if in into is isn it its just ll m
        many may me might more most much must my no nor not of on onto or our ours please re s
        shall she should so some such t tell than that the their theirs them then there these they
        this those to too until us ve very was wasn we were what when where whether which while who
        whom whose why will with within would you your yours""",
    "Dutch": """aan als bij dat de deze dit een en er hebben heeft het hoe ik je kan mijn naar niet
        om op te voor waar wanneer wat welke wie zijn""",
    "French": """à au aux avec c ce ces cette combien dans de des du elle en est et il ils j je l la
        le les ma mes mon ne nous où ou pas pourquoi qu quand que quel quelle quelles quels qui quoi
        sont sur un une vous""",
    "German": """auf aus bei das dass dem den der des die du ein eine einem einen einer er es für
        habe haben ich ihr im ist kann mein meine mit nicht oder sich sie sind und viele vom von
        wann warum welche wer wie wir wird wo zu zum zur""",
    "Italian": """che chi cosa da dei del della di dove e è gli ho il lo mia mio nel perché qual
        quale quando quanti sono su""",
    "Portuguese": "ao com como dos é em eu meu minha na não o onde os qual quantos são um uma",
    "Russian": """а в вы где да для есть за и из к как какая какие какой когда кто ли мне мой мы на
        не но о он она от по почему с сколько то у что это я""",
    "Spanish": """al cómo cuál cuándo cuántos dónde el es está hay las los mi para por qué quién se
        tengo y""",
}
COMMON_WORDS = frozenset(" ".join(_BY_LANGUAGE.values()).split())

_UNSPACED_BY_LANGUAGE = {
    "Chinese": """为什么 什么 什麼 怎么 怎麼 如何 多少 哪里 哪裡 我们 我們 请问
        的 了 是 在 吗 嗎 呢 我 你""",
    "Japanese": "ですか ますか です ます どこ いつ どう 何 は が を に の で",
    "Korean": "무엇 어디 언제 어떻게 뭐 입니까 입니다 인가요 나요",
    "Thai": "อะไร อย่างไร ที่ไหน เท่าไร คือ ของ เป็น ไหม ที่",
}
COMMON_UNSPACED_WORDS = " ".join(_UNSPACED_BY_LANGUAGE.values()).split()
"""A word comes before any that it starts with."""
