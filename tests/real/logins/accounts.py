"""A made-up subscription with each vendor: how it is stored in a home, and what the vendor's servers answer."""

import base64
import json
import secrets
import sqlite3
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

import anyio
from logins.stand_in import Reply

from locum.bridge.system import files

EMAIL = "someone@example.com"
HOUR = 3600
# The command with which a user runs each agent alone, with the prompt on standard input.
ALONE = {
    "claude": ["claude", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check"],
    "copilot": ["copilot"],
    "gemini": ["gemini", "--skip-trust"],
    "goose": ["goose", "run", "--instructions", "-"],
    "kilo": ["kilo", "run"],
    "kimi": ["kimi", "--prompt", "Hello."],
    "pi": ["pi", "--print"],
    "opencode-1": ["opencode", "run"],
    "opencode-2": ["opencode", "run", "--standalone"],
    "qwen": ["qwen"],
}


async def run_alone(user, style, *arguments, cwd=None):
    """Ask the agent as its user would, without Locum."""
    command = [*ALONE[style], *arguments]
    done = await anyio.run_process(command, input=b"Hello.", env=user.env, cwd=cwd or user.project, check=False)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


def save(path, document):
    files.write_private(path, files.render(document, path.suffix))


class Account:
    """One login. As with the real vendors, a refresh token works only once."""

    style: str
    hosts: tuple
    """The vendor's hosts, which alone may see the login."""
    dead_token: Reply
    used_up: Reply
    dead_refresh = Reply({"error": "invalid_grant"}, 400)

    def __init__(self, user, stand_in):
        self.user = user
        self.stand_in = stand_in
        self.refresh_token = f"refresh-{secrets.token_hex(8)}"
        self.access_tokens = set()
        self.issued = []
        """Every access token that the account has had."""
        self.refreshes = 0
        self.refresh_seconds = 0
        """How long the reply to a refresh is held, when the old refresh token is already spent."""
        self._lock = threading.Lock()
        self._fault = None
        self._requests_before_fault = 0
        self.add_routes()

    def add_routes(self):
        raise NotImplementedError

    async def log_in(self, *, expired=False):
        """Store the login where the agent's own `login` command would."""
        raise NotImplementedError

    def stored_refresh_token(self):
        raise NotImplementedError

    def make_token(self, expires_at):
        return f"access-{secrets.token_hex(12)}"

    def issue(self, *, expired=False):
        """A new access token, and the time at which it expires."""
        expires_at = int(time.time()) + (-HOUR if expired else 24 * HOUR)
        token = self.make_token(expires_at)
        self.issued.append(token)
        if not expired:
            self.access_tokens.add(token)
        return token, expires_at

    def revoke(self):
        self.access_tokens.clear()
        self.refresh_token = None

    def meet(self, fault, *, after_requests=0):
        """From a later request for the model on, the login is `revoked` or the plan is `used up`. None ends that."""
        self._fault = fault
        self._requests_before_fault = after_requests

    def refresh(self, call):
        with self._lock:
            if call.fields.get("refresh_token") != self.refresh_token:
                return self.dead_refresh
            self.refreshes += 1
            self.refresh_token = self.next_refresh_token()
            token, _ = self.issue()
            reply = {"access_token": token, "refresh_token": self.refresh_token, "expires_in": 24 * HOUR}
        time.sleep(self.refresh_seconds)
        return reply

    def next_refresh_token(self):
        return f"refresh-{secrets.token_hex(8)}"

    def logged_in(self, answer):
        """A route's answer, for a caller with a good token only."""
        return lambda call: answer if call.token in self.access_tokens else self.dead_token

    def generate(self, call):
        self._requests_before_fault -= 1
        fault = self._fault if self._requests_before_fault < 0 else None
        if fault == "revoked":
            self.revoke()
        if call.token not in self.access_tokens:
            return self.dead_token
        if fault == "used up":
            return self.used_up
        return self.ask_model(call)

    def ask_model(self, call):
        return self.stand_in.ask_model(call)


class Claude(Account):
    """A Claude Max or Team login."""

    style = "claude"
    hosts = ("*.anthropic.com", "*.claude.com", "claude.ai")
    connectors = "mcp-proxy.anthropic.com/*"
    plan = "max"
    scopes = ("user:inference", "user:profile", "user:sessions:claude_code", "user:mcp_servers", "user:file_upload")
    dead_token = Reply({"type": "error", "error": {"type": "authentication_error", "message": "Invalid token"}}, 401)
    used_up = Reply(
        {"type": "error", "error": {"type": "rate_limit_error", "message": "Error"}},
        429,
        {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": int(time.time()) + 3 * HOUR,
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        },
    )

    @property
    def path(self):
        return self.user.home / ".claude/.credentials.json"

    def add_routes(self):
        connector = {
            "type": "mcp_server",
            "id": "mcpsrv_1",
            "display_name": "Mail",
            "url": "https://mail.example/mcp",
            "created_at": "2026-01-01T00:00:00Z",
        }
        route = self.stand_in.route
        route("POST */v1/oauth/token", self.refresh)
        route("POST api.anthropic.com/v1/messages", self.generate)
        route("GET api.anthropic.com/v1/mcp_servers", {"data": [connector], "has_more": False})
        route("GET api.anthropic.com/api/claude_code/policy_limits", {"restrictions": {}})

    def refresh(self, call):
        reply = super().refresh(call)
        return reply if isinstance(reply, Reply) else reply | {"scope": " ".join(self.scopes)}

    def make_token(self, expires_at):
        return f"sk-ant-oat01-made-up-{secrets.token_hex(12)}"

    async def log_in(self, *, expired=False):
        token, expires_at = self.issue(expired=expired)
        login = {
            "accessToken": token,
            "refreshToken": self.refresh_token,
            "expiresAt": expires_at * 1000,
            "subscriptionType": self.plan,
            "scopes": self.scopes,
        }
        save(self.path, {"claudeAiOauth": login})
        owner = {"accountUuid": "account-1", "organizationUuid": "organisation-1", "emailAddress": EMAIL}
        save(self.user.home / ".claude.json", {"oauthAccount": owner})

    def stored_refresh_token(self):
        return files.read(self.path)["claudeAiOauth"]["refreshToken"]

    def manage(self, settings):
        """Make this an organisation's account, with settings that its administrator has set."""
        self.plan = "team"
        document = {"uuid": "settings-1", "checksum": "sha256:1", "settings": settings}
        self.stand_in.route("GET api.anthropic.com/api/claude_code/settings", document)


class ChatGpt(Account):
    """A ChatGPT login, which codex and opencode both take."""

    hosts = ("chatgpt.com", "*.chatgpt.com", "*.openai.com")
    plan = "plus"
    dead_token = Reply({"error": {"code": "token_invalidated", "message": "Your token has been invalidated."}}, 401)
    dead_refresh = Reply({"error": {"code": "refresh_token_invalidated", "message": "Invalidated."}}, 401)
    used_up = Reply(
        {
            "error": {
                "type": "usage_limit_reached",
                "message": "The usage limit has been reached",
                "plan_type": "plus",
                "resets_at": int(time.time()) + 3 * HOUR,
            }
        },
        429,
    )

    def add_routes(self):
        route = self.stand_in.route
        route("POST auth.openai.com/oauth/token", self.refresh)
        route("POST auth.openai.com/oauth/revoke", {})
        route("GET chatgpt.com/backend-api/wham/accounts/check", self._check)
        route("GET chatgpt.com/backend-api/codex/responses", Reply({}, 426))  # This turns a WebSocket into HTTP.
        route("POST chatgpt.com/backend-api/codex/responses", self.generate)

    def refresh(self, call):
        reply = super().refresh(call)
        return reply if isinstance(reply, Reply) else reply | {"id_token": reply["access_token"]}

    def make_token(self, expires_at):
        owner = {"chatgpt_plan_type": self.plan, "chatgpt_account_id": "account-1", "chatgpt_user_id": "user-1"}
        claims = {"exp": expires_at, "email": EMAIL, "https://api.openai.com/auth": owner}
        parts = [json.dumps({"alg": "none"}), json.dumps(claims), secrets.token_hex(8)]
        return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)

    def _check(self, call):
        account = {
            "id": "account-1",
            "plan_type": self.plan,
            "structure": "personal",
            "workspace_backend_origin": "https://chatgpt.com",
            "account_routing_override": "NO_CONSTRAINT",
        }
        listing = {"accounts": [account], "account_ordering": ["account-1"], "default_account_id": "account-1"}
        return self.logged_in(listing)(call)


class Codex(ChatGpt):
    """A ChatGPT login in codex."""

    style = "codex"
    connectors = "chatgpt.com/backend-api/ps/mcp"

    @property
    def path(self):
        return self.user.home / ".codex/auth.json"

    async def log_in(self, *, expired=False):
        token, _ = self.issue(expired=expired)
        tokens = {
            "id_token": token,
            "access_token": token,
            "refresh_token": self.refresh_token,
            "account_id": "account-1",
        }
        save(self.path, {"auth_mode": "chatgpt", "last_refresh": datetime.now(UTC).isoformat(), "tokens": tokens})

    def stored_refresh_token(self):
        return files.read(self.path)["tokens"]["refresh_token"]

    def manage(self, config):
        """Make this an organisation's account, with a config that its administrator has set."""
        self.plan = "enterprise"
        layer = {"id": "layer-1", "name": "Company", "contents": files.render(config, ".toml")}
        bundle = {"config_toml": {"enterprise_managed": [layer]}, "requirements_toml": {"enterprise_managed": []}}
        self.stand_in.route("GET chatgpt.com/backend-api/wham/config/bundle", self.logged_in(bundle))


class OpenCode1(ChatGpt):
    """A ChatGPT login in opencode 1, which keeps it in a file."""

    style = "opencode-1"

    @property
    def path(self):
        return self.user.home / ".local/share/opencode/auth.json"

    async def log_in(self, *, expired=False):
        token, expires_at = self.issue(expired=expired)
        login = {"type": "oauth", "access": token, "refresh": self.refresh_token, "expires": expires_at * 1000}
        save(self.path, {"openai": login | {"accountId": "account-1"}})
        save(self.user.home / ".config/opencode/opencode.json", {"model": "openai/gpt-5.5"})

    def stored_refresh_token(self):
        return files.read(self.path)["openai"]["refresh"]


class OpenCode2(ChatGpt):
    """A ChatGPT login in opencode 2, which keeps it in its database."""

    style = "opencode-2"

    async def log_in(self, *, expired=False):
        token, expires_at = self.issue(expired=expired)
        value = {
            "type": "oauth",
            "methodID": "chatgpt-browser",
            "access": token,
            "refresh": self.refresh_token,
            "expires": expires_at * 1000,
            "metadata": {"accountID": "account-1"},
        }
        login = {"id": "cred_1", "integrationID": "openai", "label": "ChatGPT", "value": value, "active": True}
        command = ["opencode", "auth", "import", "--standalone"]
        await anyio.run_process(command, input=json.dumps([login]).encode(), env=self.user.env, cwd=self.user.home)
        save(self.user.home / ".config/opencode/opencode.json", {"model": "openai/gpt-6.1-sol"})

    def stored_refresh_token(self):
        with closing(sqlite3.connect(self.user.home / ".local/share/opencode/opencode.db")) as database:
            [(value,)] = database.execute("select value from credential")
        return json.loads(value)["refresh"]


class Copilot(Account):
    """A GitHub login in plain text, which has no refresh token."""

    style = "copilot"
    hosts = ("*.github.com", "*.githubcopilot.com")
    connectors = "api.githubcopilot.com/mcp/*"
    # The real servers number every reply, and copilot words an error differently without that.
    request_id = {"x-github-request-id": "0A1B:2C3D"}
    dead_token = Reply({"message": "Bad credentials"}, 401, request_id)
    used_up = Reply({"error": {"code": "quota_exceeded", "message": "You have no AI credits left."}}, 402, request_id)

    def add_routes(self):
        self._serve("api.github.com", api="api.githubcopilot.com")
        self._serve("api.corp.ghe.com", api="copilot-api.corp.ghe.com")

    def _serve(self, github, api):
        owner = {
            "login": "someone",
            "copilot_plan": "individual",
            "is_mcp_enabled": True,
            "endpoints": {"api": f"https://{api}"},
        }
        models = [self._model(name) for name in ("gpt-5.4", "claude-sonnet-5.5")]
        route = self.stand_in.route
        route(f"GET {github}/copilot_internal/user", self.logged_in(owner))
        route(f"GET {github}/*mcp_registry", {"mcp_registries": []})
        route(f"GET {api}/models", self.logged_in({"data": models}))
        route(f"POST {api}/chat/completions", self.generate)

    def _model(self, name):
        supports = {"streaming": True, "tool_calls": True, "reasoning_effort": ["low", "medium", "high"]}
        limits = {"max_prompt_tokens": 100_000, "max_context_window_tokens": 128_000}
        return {
            "id": name,
            "name": name,
            "model_picker_enabled": True,
            "policy": {"state": "enabled"},
            "supported_endpoints": ["/chat/completions"],
            "billing": {"multiplier": 1},
            "capabilities": {"type": "chat", "supports": supports, "limits": limits},
        }

    def make_token(self, expires_at):
        return f"gho_madeUp{secrets.token_hex(15)}"

    async def log_in(self, *, expired=False, host="https://github.com"):
        token, _ = self.issue(expired=expired)
        owner = {"host": host, "login": "someone"}
        tokens = {f"{host}:someone:github": {"token": token}}
        config = {"lastLoggedInUser": owner, "loggedInUsers": [owner], "authTokens": tokens}
        save(self.user.home / ".copilot/config.json", config)
        save(self.user.home / ".copilot/settings.json", {"model": "gpt-5.4"})


class Gemini(Account):
    """A Google login for Code Assist. Its refresh token stays the same."""

    style = "gemini"
    hosts = ("*.googleapis.com",)
    dead_token = Reply({"error": {"code": 401, "message": "Invalid credentials.", "status": "UNAUTHENTICATED"}}, 401)
    exhausted = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": "QUOTA_EXHAUSTED",
        "domain": "cloudcode-pa.googleapis.com",
    }
    used_up = Reply(
        {"error": {"code": 429, "message": "You have exhausted your capacity on this model.", "details": [exhausted]}},
        429,
    )

    @property
    def path(self):
        return self.user.home / ".gemini/oauth_creds.json"

    def add_routes(self):
        tier = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project-1"}
        route = self.stand_in.route
        route("POST oauth2.googleapis.com/token", self.refresh)
        route("POST oauth2.googleapis.com/tokeninfo", self.logged_in({"expires_in": HOUR, "scope": "email"}))
        route("GET www.googleapis.com/oauth2/v2/userinfo", self.logged_in({"email": EMAIL}))
        route("POST cloudcode-pa.googleapis.com/v1internal:*", {})
        route("POST cloudcode-pa.googleapis.com/v1internal:loadCodeAssist", self.logged_in(tier))
        route("POST cloudcode-pa.googleapis.com/v1internal:streamGenerateContent", self.generate)

    def next_refresh_token(self):
        return self.refresh_token

    def ask_model(self, call):
        """Code Assist wraps the usual request, and each event of the reply."""
        path = f"/v1beta/models/{call.fields['model']}:streamGenerateContent"
        reply = self.stand_in.ask_model(call, path, json.dumps(call.fields["request"]))
        events = [line.removeprefix(b"data: ") for line in reply.body.splitlines() if line.startswith(b"data: ")]
        return Reply(b"".join(b'data: {"response": %b}\n\n' % event for event in events), reply.status, reply.headers)

    async def log_in(self, *, expired=False):
        token, expires_at = self.issue(expired=expired)
        login = {"access_token": token, "refresh_token": self.refresh_token, "expiry_date": expires_at * 1000}
        save(self.path, login | {"token_type": "Bearer"})
        settings = {"security": {"auth": {"selectedType": "oauth-personal"}}, "model": {"name": "gemini-2.5-pro"}}
        save(self.user.home / ".gemini/settings.json", settings)

    def stored_refresh_token(self):
        return files.read(self.path)["refresh_token"]


ACCOUNTS = {account.style: account for account in (Claude, Codex, Copilot, Gemini, OpenCode1, OpenCode2)}
