"""Fixtures for the tests that run real agents."""

import pytest
from habits import EVERYONE


@pytest.fixture(params=EVERYONE, ids=lambda habits: habits.style)
def agent(request):
    return request.param


@pytest.fixture(autouse=True)
def no_other_host(user, model):
    """Whatever an agent tries to send to its maker ends at the scripted model, which is no proxy and refuses it."""
    user.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], model.url)
