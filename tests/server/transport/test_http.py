"""The HTTP endpoint's guards."""

import stat

import httpx2
import pytest
from harness import TOKEN, steps

pytestmark = pytest.mark.anyio
BEARER = f"Bearer {TOKEN}"
INITIALIZE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


async def status(url, **headers):
    """The HTTP status of an `initialize` request with these headers."""
    headers = {"Accept": "application/json, text/event-stream"} | headers
    async with httpx2.AsyncClient(trust_env=False) as http:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
        return (await http.post(url, json=request, headers=headers)).status_code


@pytest.fixture(scope="module")
async def url(shared_user):
    shared_user.configure(hosts=["locum.example"])
    async with shared_user.listening() as (_, url):
        yield url


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", TOKEN])
async def test_a_request_without_the_bearer_token_is_refused(url, authorization):
    assert await status(url, Authorization=authorization) == 401


async def test_a_request_for_another_host_is_refused(url):
    assert await status(url, Authorization=BEARER, Host="other.example") == 421


async def test_a_request_from_another_origin_is_refused(url):
    assert await status(url, Authorization=BEARER, Origin="http://other.example") == 403


async def test_a_configured_host_and_a_local_origin_are_let_in(url):
    assert await status(url, Authorization=BEARER, Host="locum.example", Origin="http://localhost:3000") == 200


async def test_the_token_is_made_once_in_a_private_file(user):
    user.env["LOCUM_TOKEN"] = ""
    async with user.listening():
        token = (user.state / "token").read_text().strip()
    async with user.listening() as (_, url):
        assert await status(url, Authorization=f"Bearer {token}") == 200
    assert stat.S_IMODE((user.state / "token").stat().st_mode) == 0o600


async def test_the_listener_for_sub_agents_lets_nobody_else_in(user):
    user.env["LOCUM_TOKEN"] = TOKEN
    async with user.stdio() as locum:
        url = (await locum.ask(steps("report"))).report["url"]
        assert await status(url) == 401
        assert await status(url, Authorization=BEARER) == 401


async def test_a_port_in_use_is_a_clear_error(user, url):
    done = await user.run("serve", "--http", "--port", httpx2.URL(url).port)
    assert done.returncode == 1
    assert "--port" in done.stderr
