"""The OpenAI client over a real llama-server, by itself and under pydantic-ai."""

import pydantic
import pytest
from llama_server import llama_server
from openai_contract import check_embeddings, check_engine
from weights import smollm2

import unbraid
from unbraid._site import models
from unbraid.openai import client

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # The SDK says so of text completions.


async def test_completions(server_url):
    async with await unbraid.connect(server_url) as engine:
        await check_engine(engine)


async def test_embeddings():
    with llama_server(models.obtain("minilm").files[0], "--embeddings") as (url, _):
        await check_embeddings(await unbraid.connect_embedder(url))


class Forecast(pydantic.BaseModel):
    city: str
    celsius: int


@pytest.mark.large
async def test_a_pydantic_ai_agent_calls_its_tool_and_gives_its_output_type():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    asked = []

    def get_temperature(city: str) -> int:
        """Get a city's temperature in Celsius."""
        asked.append(city)
        return 17

    with llama_server(smollm2("1.7B", "Q8_0")) as (url, _):
        async with await unbraid.connect(url) as engine:
            model = OpenAIChatModel("local", provider=OpenAIProvider(openai_client=client(engine)))
            agent = Agent(model, tools=[get_temperature], output_type=Forecast)
            settings = {"temperature": 0, "max_tokens": 100}
            result = await agent.run("How warm is it in Oslo?", model_settings=settings)
    assert asked == ["Oslo"]
    assert result.output == Forecast(city="Oslo", celsius=17)
