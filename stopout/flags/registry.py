"""The flags that connect the bridge to a Schema Registry."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models.errors import StopoutError
from stopout.flags.common import file_option, read_password

if TYPE_CHECKING:
    from producers.registry import Registry

_PASSWORD = "STOPOUT_REGISTRY_PASSWORD"


@dataclass(frozen=True)
class RegistryFlags:
    schema_registry: Annotated[
        str | None, typer.Option(metavar="URL", help="For Avro, Protobuf and JSON Schema records.")
    ] = None
    registry_username: Annotated[str | None, typer.Option(metavar="NAME", help="The login there.")] = None
    registry_password_file: Annotated[Path | None, file_option(f"Or set {_PASSWORD}.")] = None
    registry_tls_ca: Annotated[Path | None, file_option("Trust this issuer for the registry.")] = None
    registry_tls_cert: Annotated[Path | None, file_option("A client certificate for the registry.")] = None
    registry_tls_key: Annotated[Path | None, file_option("That certificate's key.")] = None

    def connect(self) -> Registry | None:
        settings = {
            "url": self.schema_registry,
            "ssl.ca.location": self.registry_tls_ca,
            "ssl.certificate.location": self.registry_tls_cert,
            "ssl.key.location": self.registry_tls_key,
        }
        if self.registry_username:
            password = read_password(self.registry_password_file, _PASSWORD)
            if not password:
                raise StopoutError(f"--registry-username needs --registry-password-file, or {_PASSWORD}")
            settings["basic.auth.user.info"] = f"{self.registry_username}:{password}"
        if not any(settings.values()):
            return None
        if not (self.schema_registry or "").startswith(("http://", "https://")):
            raise StopoutError("--schema-registry takes the registry's address, as in https://registry:8081")
        from producers.registry import Registry

        return Registry({name: str(value) for name, value in settings.items() if value})
