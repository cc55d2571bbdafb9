"""What `Conversations` hands to the browser."""

import pictures
import pytest
from demo_doubles import said, saved

from unbraid import UsageError, storage


@pytest.fixture
def store(monkeypatch):
    async def put(_, request):
        return {"id": request["record"]["id"], "revision": request["record"]["revision"] + 1}

    monkeypatch.setattr(storage, "_run", put)
    return storage.Conversations()


async def test_the_state_stays_until_another_is_given(store):
    text = saved(said("Hi"))
    first = await store.save(text, state={"pinned": True})
    assert (await store.save(text, over=first)).state == {"pinned": True}
    assert (await store.save(text, over=first, state={})).state == {}
    with pytest.raises(UsageError, match="state must be a JSON object"):
        await store.save(text, state={"when": object()})


async def test_the_title_is_the_text_of_the_first_question(store):
    image = {"url": pictures.data_url(pictures.saved(pictures.corner((8, 8))))}
    parts = [{"type": "image_url", "image_url": image}, {"type": "text", "text": "What is\nit?"}]
    assert (await store.save(saved(said(parts)))).title == "What is it?"
    assert (await store.save(saved(said(parts)), title="Mine")).title == "Mine"
