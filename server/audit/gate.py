"""No agent gets a real prompt unless its style is verified for its version, or it has passed the audit here."""

from typing import TYPE_CHECKING

from locum.bridge.agents.launch import Agent
from locum.bridge.errors import LocumError
from locum.bridge.progress import Progress
from locum.bridge.style import loader
from locum.bridge.system.cache import Cache, digest, stamp

if TYPE_CHECKING:
    from locum.server.audit.run import Trial


def verdict_key(agent: Agent, version: str | None) -> str:
    kept = [group.names for group in agent.selection or ()]
    program = agent.command, [stamp(part) for part in agent.command], agent.added
    return digest("verdict", agent.style.digest, agent.style.canaries, program, version, kept)


def _verdict(trial: "Trial") -> dict[str, object]:
    return {"findings": trial.findings, "version": trial.version}


def record(agent: Agent, trial: "Trial", cache: Cache) -> None:
    """Keep the verdict of an audit that the user ran, in place of any earlier one."""
    if trial.findings or not trial.error:
        cache.put(verdict_key(agent, agent.version), _verdict(trial))


def standing(agent: Agent, cache: Cache) -> str:
    """What is known of an agent's isolation, without running an audit."""
    verdict = cache.get(verdict_key(agent, agent.version))
    if not agent.isolated:
        return "off"
    if verdict and verdict["findings"]:
        return "failed the audit"
    if agent.version and loader.is_verified(agent.style, agent.version):
        return "verified"
    return "passed the audit" if verdict else "audited on first use"


async def admit(agent: Agent, reported: str | None, progress: Progress, cache: Cache) -> None:
    """Called before the agent starts, and again with the version that the running process reports."""
    surprise = reported if reported and reported not in (agent.version or "").split() else None
    version = surprise or agent.version
    # With no version yet, the process has still to report one. If it never does, nothing is verified.
    verified = loader.is_verified(agent.style, version) and (version or reported is None)
    key = verdict_key(agent, agent.version)
    if verified and not (cache.get(key) or {}).get("findings"):
        return

    async def audit() -> dict[str, object]:
        from locum.server.audit.run import run_trial

        progress.report(f"auditing {agent.name} {version or ''}, which has not been verified")
        try:
            trial = await run_trial(agent, cache, isolated=True)
        except LocumError as failure:
            raise _refusal(agent, version, f"the audit could not run. {failure}") from failure
        if trial.error and not trial.findings:
            raise _refusal(agent, version, f"the audit could not finish. {trial.error}")
        return _verdict(trial)

    verdict = await cache.remember(key, audit)
    if surprise and verdict["version"] != surprise:
        verdict = await cache.remember(verdict_key(agent, surprise), audit)
    if verdict["findings"]:
        raise _refusal(agent, version, f"the audit found {'; '.join(verdict['findings'])}.")
    if surprise and verdict["version"] != surprise:
        raise _refusal(agent, version, f"in the audit's temporary home it ran as version {verdict['version']}.")


def _refusal(agent: Agent, version: str | None, reason: str) -> LocumError:
    style = agent.style
    pinned = f"Run `locum install {style.agent_name}` for the verified version, or set" if style.install else "Set"
    return LocumError(
        "not_isolated",
        f"{agent.name} {version or ''} was not given the prompt: {reason} {pinned} `isolate = false` under "
        f"[agents.{agent.name}] to run it as it is. `locum audit {agent.name}` shows more.",
    )
