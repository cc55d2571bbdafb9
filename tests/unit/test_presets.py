"""Presets."""

import re

import pytest

import unbraid
from unbraid import LoadError, Preset, ThinkingTags, UsageError, presets
from unbraid.testing import ScriptedEngine

SOURCE = 'source = "model.gguf"\n'


@pytest.mark.parametrize(
    ("name", "thinks", "has_tools"),
    [
        *((name, True, True) for name in ("qwen3_0_6b", "qwen3_1_7b", "qwen3_5_0_8b")),
        *((name, False, True) for name in ("qwen2_5_coder_1_5b", "gemma4_e2b", "lfm2_1_2b")),
        ("llama3_2_1b", False, True),
        ("deepseek_r1_qwen_1_5b", True, False),
        ("smollm3_3b", True, False),
        ("smollm2_135m", False, False),
        ("smollm2_360m", False, False),
        ("smolvlm_256m", False, False),
    ],
)
def test_each_preset(name, thinks, has_tools):
    preset = getattr(presets, name)
    assert preset.thinking_tags == (ThinkingTags() if thinks else None)
    assert preset.supports_tools is has_tools
    assert preset.size and preset.license and "temperature" in preset.sampling


def test_which_presets_see_and_which_embed():
    every = [getattr(presets, name) for name in presets.names()]
    assert [one.name for one in every if one.is_embedder] == ["minilm"]
    seeing = [one for one in every if one.supports_images]
    assert [one.name for one in seeing] == ["gemma4_e2b", "qwen3_5_0_8b", "smolvlm_256m"]
    for preset in seeing:  # A projector has to come from its model's own revision.
        assert preset.projector.startswith(preset.source.rpartition("/")[0] + "/mmproj")


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("size = 1", "source is missing"),
        (SOURCE + 'context = "big"', "context must be a whole number"),
        (SOURCE + "contxt = 1", "contxt is not a field"),
        (SOURCE + 'adapter = "x"', "no adapter 'x'"),
        (SOURCE + "[sampling]\ntop_p = 3", "top_p"),
        (SOURCE + '[thinking_tags]\nopen_tag = ""', "open_tag"),
        (SOURCE + "[thinking_tags]\nopen = 1", "thinking_tags.open is not"),
        (SOURCE + "[thinking_sampling]\ntop_p = 3", "top_p"),
        (SOURCE + "aliases = [1]", "aliases must hold strings"),
        (SOURCE + "size =", "line 2|end of document"),
    ],
)
def test_a_wrong_field_is_named(text, field):
    with pytest.raises(UsageError, match=field):
        Preset.from_toml(text)


@pytest.mark.parametrize(
    ("name", "by_default", "thinking", "not_thinking"),
    [("qwen3_1_7b", True, (0.6, 0.95), (0.7, 0.8)), ("qwen3_5_0_8b", False, (1, 0.95), (1, 1))],
)
def test_thinking_has_a_default_and_each_mode_its_sampling(
    name, by_default, thinking, not_thinking
):
    preset = getattr(presets, name)
    assert preset.enable_thinking is by_default
    assert preset.sampling_for(by_default) == preset.sampling
    for mode, (temperature, top_p) in ((True, thinking), (False, not_thinking)):
        wanted = {"temperature": temperature, "top_p": top_p, "top_k": 20}
        assert wanted.items() <= preset.sampling_for(mode).items()


@pytest.mark.parametrize(
    ("name", "asked", "thinks"),
    [("qwen3_1_7b", None, True), ("qwen3_5_0_8b", None, False), ("qwen3_5_0_8b", True, True)],
)
async def test_a_chat_thinks_as_its_preset_says_unless_told_otherwise(name, asked, thinks):
    template = "{% for one in messages %}{{ one.content }}\n{% endfor %}on={{ enable_thinking }}"
    model = ScriptedEngine(["Hello."], chat_template=template)
    engine = unbraid.Engine(model.queue.backend, model.info, getattr(presets, name))
    turn = unbraid.Chat(engine).send("Hi", enable_thinking=asked)
    await turn
    assert turn.prompt.text.endswith(f"on={thinks}")


@pytest.mark.parametrize("name", ["gemma4_e2b", "llama3_2_1b", "qwen3_0_6b", "qwen3_5_0_8b"])
def test_a_pinned_preset_also_knows_its_address_on_main(name):
    preset = getattr(presets, name)
    on_main, pins = re.subn("/[0-9a-f]{40}/", "/main/", preset.source)
    assert (pins, preset.aliases) == (1, (on_main,))


@pytest.mark.parametrize(("line", "has_tools"), [("", True), ("supports_tools = false", False)])
def test_the_template_decides_on_tools_unless_the_preset_does(line, has_tools):
    model, preset = ScriptedEngine([]), Preset.from_toml(SOURCE + line)
    engine = unbraid.Engine(model.queue.backend, model.info, preset, trust_preset=True)
    assert engine.supports_tools is engine.preset.supports_tools is has_tools


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(f'title = "Café"\n{SOURCE}'.replace("\n", "\r\n").encode("utf-8-sig"))
    assert Preset.from_file(path) == Preset("mine", "model.gguf", "Café")
    path.write_bytes('title = "Café"'.encode("cp1252"))
    with pytest.raises(UsageError, match="UTF-8"):
        Preset.from_file(path)


async def test_load_says_that_it_needs_a_browser():
    with pytest.raises(LoadError, match="needs a browser"):
        await unbraid.load(presets.smollm2_135m)
