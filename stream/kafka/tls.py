"""What a TLS connection trusts."""

import ssl
from pathlib import Path

from models.errors import StopoutError


def tls_context(ca: Path | None, cert: Path | None = None, key: Path | None = None) -> ssl.SSLContext:
    """The chain and the host's name are always verified."""
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key, password=b"")
    except OSError as error:
        raise StopoutError(f"cannot load the TLS files, which must be unencrypted PEM: {error}") from None
    # Python also demands extensions that `openssl req -x509` leaves out of a private issuer.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
