"""Recognizing this machine's addresses. No name is looked up, since the answer could change."""

import ipaddress


def is_loopback(host: str) -> bool:
    host = host.lower().removesuffix(".")
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_exemptions(host: str) -> dict[str, None]:
    """The httpx mounts that keep requests for this machine, and their keys, away from any proxy."""
    is_local = is_loopback(host) or host in ("0.0.0.0", "::") or host.endswith(".localhost")
    return dict.fromkeys(("http://", "https://", "all://") if is_local else ())
