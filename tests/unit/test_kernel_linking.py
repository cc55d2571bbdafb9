"""The link step, and the files that it gives a page."""

import random
import shutil
import struct

import pytest
import wasmtime
from kernel_host import stand_in

from unbraid._kernels import replacements
from unbraid._kernels.link import LinkError
from unbraid._kernels.patches import patch
from unbraid._kernels.replacements import COMPAT, USUAL
from unbraid._resources import WEB
from unbraid._site import vendored
from unbraid._site.cache import node_modules


def published(pin):
    return (node_modules(WEB) / pin.path).read_bytes()


def patched(base, steps):
    assert struct.unpack_from("<I", steps) == (len(base),)
    pieces, at = [], 4
    while at < len(steps):
        start, end, size = struct.unpack_from("<3I", steps, at)
        at += 12 + size
        pieces += [base[start:end], steps[at - size : at]]
    return b"".join(pieces)


def vendor(name):
    vendored.refresh(WEB)
    return (WEB / "vendor" / name).read_bytes()


def test_another_binary_is_refused():
    with pytest.raises(LinkError, match="move the pin"):
        replacements.modify(USUAL, published(USUAL) + b"\0\1\0", relaxed=True)


def test_another_signature_or_a_missing_function_is_refused():
    binary, imports = stand_in("i64", {"ggml_vec_swiglu_f32": (["i64"] * 4, "")})
    with pytest.raises(LinkError, match="ggml_vec_swiglu_f32 does not have the signature"):
        replacements.with_kernels(binary, "i64", imports, relaxed=True)
    binary, imports = stand_in("i64")
    with pytest.raises(LinkError, match="0 functions named ggml_barrier"):
        replacements.with_kernels(
            binary.replace(b"barrier", b"carrier"), "i64", imports, relaxed=True
        )


def test_the_stock_patch_gives_the_published_binary():
    assert patched(vendor("wllama.wasm"), vendor("stock.patch")) == published(USUAL)


def test_the_compat_binary_needs_neither_relaxed_simd_nor_memory64():
    config = wasmtime.Config()
    config.wasm_relaxed_simd = config.wasm_memory64 = config.wasm_multi_memory = False
    binary = patched(published(COMPAT), vendor("wasm32.patch"))
    assert binary != published(COMPAT)
    wasmtime.Module.validate(wasmtime.Engine(config), binary)


def test_the_notice_lists_what_is_replaced():
    notice = vendor("NOTICE").decode()
    assert "modified" in notice and all(name in notice for name in replacements.REPLACED)


@pytest.mark.parametrize("seed", range(20))
def test_a_patch_reproduces_any_edit(seed):
    chance = random.Random(seed)
    base = chance.randbytes(chance.choice([0, 10, 70_000]))
    wanted = base
    for _ in range(chance.randrange(5)):
        at = chance.randint(0, len(wanted))
        wanted = wanted[:at] + chance.randbytes(chance.randrange(50)) + wanted[at + seed :]
    steps = patch(base, wanted)
    assert patched(base, steps) == wanted and len(steps) < 1000


def test_a_checkout_is_linked_again_when_the_generator_changes(tmp_path, monkeypatch):
    links = []
    monkeypatch.setenv("UNBRAID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(vendored, "PACKAGE", tmp_path)
    monkeypatch.setattr(vendored, "node_modules", lambda web: web)
    monkeypatch.setattr("unbraid._kernels.vendor.write", lambda *paths: links.append(paths))
    shutil.copy(WEB / "package-lock.json", tmp_path)
    (tmp_path / "_kernels").mkdir()
    for source, expected in (("one", 1), ("one", 1), ("two", 2)):
        (tmp_path / "_kernels/product.py").write_text(source)
        vendored.refresh(tmp_path)
        assert len(links) == expected
