"""A question about an image, beside stock wllama with the same files."""

import json

from pictures import data_url, saved, word

from unbraid._site import models


def rows(rig):
    model = models.obtain("smolvlm_256m")
    urls = [rig.serve(file) for file in (*model.files, *model.projector)]
    # unbraid would shrink a larger image to this, where stock wllama would encode more tiles.
    photos = [data_url(saved(word(text, (512, 384)))) for text in ("HOUSE", "RIVER", "CLOUD")]
    with rig.python() as python:
        code = f"import seeing_in_page\nawait seeing_in_page.measure(*{urls!r}, {photos!r})"
        found = json.loads(python(code))
    for title, goal in (("first", "4x"), ("second", "")):
        ours, stock = found["ours"][title], found["stock"][title]
        what = f"SmolVLM 256M, {found['threads']} threads: first token of the {title} question (s)"
        yield what, ours, stock, f"{stock / ours:.1f}x", goal
