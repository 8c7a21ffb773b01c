"""The flags that say where Kafka is, and how to get in."""

import os
import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from models.errors import StopoutError
from stopout.flags.common import file_option, read_password

if TYPE_CHECKING:
    from stream.kafka.broker import Broker
    from stream.kafka.tokens import Tokens

DEFAULT_APP = "stopout"
DEFAULT_BROKER = "localhost:9092"
PASSWORD = "STOPOUT_SASL_PASSWORD"

App = Annotated[str, typer.Option(help="Prefixes the topics, and names the consumer group.")]
InputTopic = Annotated[str | None, typer.Option(help="Read another app's events from this topic.")]
Partitions = Annotated[
    int | None,
    typer.Option(min=1, max=1000, help="For the app's topics, if they must be created. [default: 6]"),
]


class Mechanism(StrEnum):
    PLAIN = "PLAIN"
    SCRAM_256 = "SCRAM-SHA-256"
    SCRAM_512 = "SCRAM-SHA-512"
    OAUTHBEARER = "OAUTHBEARER"
    AWS_MSK_IAM = "AWS_MSK_IAM"


@dataclass(frozen=True)
class KafkaFlags:
    broker: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Several with commas.")] = None
    tls: Annotated[
        bool | None,
        typer.Option(help="Encrypt and verify. A certificate or a login turns it on."),
    ] = None
    tls_ca: Annotated[Path | None, file_option("Trust this issuer, not the system's.")] = None
    tls_cert: Annotated[Path | None, file_option("A client certificate, for mutual TLS.")] = None
    tls_key: Annotated[Path | None, file_option("The client certificate's key.")] = None
    sasl_mechanism: Annotated[Mechanism, typer.Option(case_sensitive=False)] = Mechanism.SCRAM_512
    sasl_username: Annotated[str | None, typer.Option(help="With OAUTHBEARER, the client's id.")] = None
    sasl_password_file: Annotated[Path | None, file_option("Or set STOPOUT_SASL_PASSWORD.")] = None
    sasl_token_url: Annotated[str | None, typer.Option(metavar="URL", help="For OAUTHBEARER.")] = None
    sasl_scope: Annotated[str | None, typer.Option(help="What the token is asked for.")] = None
    sasl_extension: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Goes to the broker with the token.")
    ] = None
    aws_region: Annotated[str | None, typer.Option(help="For AWS_MSK_IAM. Or set AWS_REGION.")] = None

    def connect(self) -> Broker:
        from stream.kafka.broker import Broker

        password = read_password(self.sasl_password_file, PASSWORD)
        if bool(password) != bool(self.sasl_username):
            raise StopoutError(
                "SASL needs --sasl-username, and --sasl-password-file or STOPOUT_SASL_PASSWORD"
            )
        if self.tls_key and not self.tls_cert:
            raise StopoutError("--tls-key needs --tls-cert")
        tokens, files = self._tokens(password), (self.tls_ca, self.tls_cert, self.tls_key)
        tls = any((*files, self.sasl_username, tokens)) if self.tls is None else self.tls
        address = self.broker or DEFAULT_BROKER
        return Broker(address, tls, *files, self.sasl_mechanism.value, self.sasl_username, password, tokens)

    def _tokens(self, secret: str | None) -> Tokens | None:
        from stream.kafka.tokens import AmazonIam, ClientCredentials

        url, client, pairs = self.sasl_token_url, self.sasl_username, self.sasl_extension or []
        if self.sasl_mechanism is not Mechanism.OAUTHBEARER and (url or self.sasl_scope or pairs):
            raise StopoutError("a token's URL, scope and extensions need --sasl-mechanism OAUTHBEARER")
        if self.sasl_mechanism is Mechanism.AWS_MSK_IAM:
            region = self.aws_region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
            if not region:
                raise StopoutError("AWS_MSK_IAM needs the cluster's region, in --aws-region or AWS_REGION")
            return AmazonIam(region)
        if self.sasl_mechanism is not Mechanism.OAUTHBEARER:
            return None
        if not (url and client and secret):
            raise StopoutError(
                "OAUTHBEARER needs --sasl-token-url, the client's id in --sasl-username, and its secret"
                " in --sasl-password-file or STOPOUT_SASL_PASSWORD"
            )
        for pair in pairs:
            if not re.fullmatch(r"[A-Za-z]+=[ -~]+", pair):
                raise StopoutError(f"--sasl-extension must be NAME=VALUE in plain ASCII, not {pair!r}")
        extensions = dict(pair.split("=", 1) for pair in pairs)
        return ClientCredentials(url, client, secret, self.sasl_scope, extensions, self.tls_ca)
