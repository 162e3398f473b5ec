"""The HTTP endpoint's guards."""

import stat

import httpx2
import pytest
from harness import TOKEN, steps

pytestmark = pytest.mark.anyio
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


async def status(url, **headers):
    headers = {"Accept": "application/json, text/event-stream"} | headers
    async with httpx2.AsyncClient(trust_env=False) as http:
        request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}
        return (await http.post(url, json=request, headers=headers)).status_code


async def test_http_needs_the_token_and_a_local_host_and_origin(user):
    user.configure(hosts=["locum.example"])
    bearer = f"Bearer {TOKEN}"
    async with user.listening() as (_, url):
        for authorization in ("", "Bearer", "Bearer wrong", TOKEN):
            assert await status(url, Authorization=authorization) == 401
        assert await status(url, Authorization=bearer, Host="other.example") == 421
        assert await status(url, Authorization=bearer, Origin="http://other.example") == 403
        assert await status(url, Authorization=bearer, Host="locum.example", Origin="http://localhost:3000") == 200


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
        assert [await status(url), await status(url, Authorization=f"Bearer {TOKEN}")] == [401, 401]


async def test_a_port_in_use_is_a_clear_error(user):
    async with user.listening() as (_, url):
        done = await user.run("serve", "--http", "--port", httpx2.URL(url).port)
    assert (done.returncode, "--port" in done.stderr) == (1, True)
