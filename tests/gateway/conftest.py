import httpx
import pytest

from tests.gateway.story import TOKEN
from wakeline.gateway.client import Client
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.server import serve_gateway


@pytest.fixture
async def url(log):
    async with serve_gateway(Gateway(log), TOKEN) as url:
        yield url


@pytest.fixture
async def client(url):
    async with Client.connect(url, TOKEN) as client:
        yield client


@pytest.fixture
async def http(url):
    async with httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as http:
        yield http
