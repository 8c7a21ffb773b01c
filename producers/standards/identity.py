"""Keyed hashes stand in for everything that could name a learner."""

import hashlib
import hmac
import re

_ADDRESS = re.compile(r"(?:mailto:)?([^:/|\s]+@[^:/|\s]+)", re.IGNORECASE)
_SHA1 = re.compile(r"[0-9a-fA-F]{40}")


def keyed(key: bytes, kind: str, text: str) -> str:
    """Topics and models hold these hashes, so the recipe can never change."""
    return hmac.digest(key, f"{kind}\0{text}".encode(errors="surrogatepass"), "sha256")[:16].hex()


def learner_hash(key: bytes, identifier: str) -> str:
    """Hash an e-mail address, its `mbox_sha1sum`, an account as HOMEPAGE|NAME, or an IRI."""
    identifier = identifier.strip()
    if address := _ADDRESS.fullmatch(identifier):
        # xAPI has two ways to send one mailbox, and they must give one learner.
        mailbox = f"mailto:{address[1].lower()}".encode(errors="surrogatepass")
        identifier = hashlib.sha1(mailbox, usedforsecurity=False).hexdigest()
    elif _SHA1.fullmatch(identifier):
        identifier = identifier.lower()
    elif "|" in identifier:
        home_page, _, name = identifier.partition("|")
        identifier = f"{home_page.rstrip('/')}|{name}"
    return keyed(key, "learner", identifier)
