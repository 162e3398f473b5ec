"""Fixtures for the tests that run real agents.

A real agent is slow to start. So where one run shows several behaviours, a fixture makes that run once for its file,
and each test looks at one part of what happened.
"""

from contextlib import asynccontextmanager

import pytest
from habits import EVERYONE

from locum.server.audit.mock_model.model import scripted_model


def allow_no_other_host(user, model):
    """Whatever an agent tries to send to its maker ends at the scripted model, which is no proxy and refuses it."""
    user.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], model.url)


@pytest.fixture(scope="module", params=EVERYONE, ids=lambda habits: habits.style)
def agent(request):
    return request.param


@pytest.fixture(autouse=True)
def no_other_host(user, model):
    allow_no_other_host(user, model)


@pytest.fixture(scope="session")
def user_of(new_user, give_agents):
    """For a fixture that serves several tests: yields a new user who has that agent, their model, and the canaries."""

    @asynccontextmanager
    async def set_up(agent, **options):
        user = new_user()
        async with scripted_model() as model:
            allow_no_other_host(user, model)
            yield user, model, give_agents(user, model, agent.style, **options)

    return set_up
