"""How a relayed server can fail, over stdio or HTTP alike."""

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"sent a message of over {MAX_MESSAGE_BYTES // 2**20} MiB."


class ServerFailure(Exception):
    """A server could not do what was asked. The message goes on from "The server ...", and holds no secret."""


class SessionExpired(ServerFailure):
    """The server has forgotten this client, and so did not act on the request."""
