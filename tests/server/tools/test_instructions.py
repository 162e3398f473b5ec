"""The server's `instructions`."""

from hypothesis import given
from hypothesis import strategies as st

from locum.bridge.agents.config import AgentConfig
from locum.bridge.agents.configured import ConfiguredAgent
from locum.server.tools.instructions import instructions


def described(descriptions):
    return [ConfiguredAgent(f"agent{n}", AgentConfig(description=text), []) for n, text in enumerate(descriptions)]


@given(st.lists(st.text(min_size=100, max_size=200), max_size=20))
def test_they_stay_under_600_bytes(descriptions):
    assert len(instructions(described(descriptions)).encode()) < 600


def test_long_descriptions_are_cut_and_short_ones_stay_whole():
    lines = instructions(described(["a" * 200, "b" * 200, "Reviews SQL."])).splitlines()
    assert lines[1].endswith("aaa...")
    assert lines[3] == "agent2: Reviews SQL."
