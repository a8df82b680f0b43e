"""What the installed hook answers when a session starts. It never fails, and never waits long."""

from threading import Thread
from typing import Any

EVENT = "SessionStart"
# Claude Code takes 10,000 characters, and Codex about 2,500 tokens.
PACKET_BYTES = 7900
DEADLINE_SECONDS = 5
_NOTICE_CHARACTERS = 400


def reply(
    mount: str,
    audience: str = "team",
    deadline: float = DEADLINE_SECONDS,
    select: list[str] | None = None,
) -> dict[str, Any]:
    """The hook's JSON: a packet, or one line that says why there is none."""
    answers: list[str] = []
    worker = Thread(target=lambda: answers.append(_packet(mount, audience, select)), daemon=True)
    worker.start()
    worker.join(deadline)
    text = answers[0] if answers else _notice(f"the mount did not answer in {deadline:g} seconds")
    return {"hookSpecificOutput": {"hookEventName": EVENT, "additionalContext": text}}


def _packet(mount: str, audience: str, select: list[str] | None) -> str:
    try:
        from ..commands.context import context

        return context(mount, max_bytes=PACKET_BYTES, audience=audience, select=select).text
    except Exception as error:  # Whatever went wrong, the session must start.
        return _notice(str(error))


def _notice(cause: str) -> str:
    return f"hotmem-pack has no memory packet: {' '.join(cause.split())[:_NOTICE_CHARACTERS]}"
